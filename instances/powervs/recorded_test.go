package powervs_test

import (
	"errors"
	"fmt"
	"net/http"
	"testing"

	"github.com/providerkit/providerkit/instances"
	"github.com/providerkit/providerkit/internal/testenv"
)

func TestRecordedReplies(t *testing.T) {
	testenv.Replies(t, func(t *testing.T, recorded bool, read func(string) string) {
		count, id, want := 1, "11111111-0000-4000-8000-000000000001", "worker-1 running s1022 fa:16:3e:00:00:01=192.0.2.10"
		if recorded {
			count, id = 6, "9317b826-3660-4cf9-aa93-6d42a4643ba9"
			want = "test-instance-rhcos-s922-shared-tier3 running s922 fa:16:3e:fd:c2:38=192.0.2.171 fa:16:3e:c9:9f:58=192.0.2.8"
		}
		platform := replies(map[string]string{"/pvm-instances": read("powervs/pvm-instances.json"), "/services/dhcp": "[]"})
		listed, err := newDriver(t, platform.config()).List(t.Context())
		if err != nil || len(listed) != count {
			t.Fatalf("listed %d VMs, %v; want %d", len(listed), err, count)
		}
		vm := listed[0]
		got := fmt.Sprint(vm.Name, " ", vm.State, " ", vm.Type)
		for _, nic := range vm.NICs {
			for _, a := range nic.Addresses {
				got += fmt.Sprint(" ", nic.MAC, "=", a.IP)
			}
		}
		if got != want || vm.ProviderID.String() != home+id {
			t.Errorf("got %s as %s; want %s", got, vm.ProviderID, want)
		}

		// Well-formed replies about something else say nothing of a VM.
		for name, other := range map[string]script{
			"another kind's 404":     always(http.StatusNotFound, read("powervs/image-404.json")),
			"another kind's listing": always(http.StatusOK, read("powervs/networks.json")),
		} {
			inv := newInventory(t, platform.but("/pvm-instances", other).config())
			if _, err := inv.Lookup(t.Context(), instances.Node{ProviderID: home + id}); err == nil || errors.Is(err, instances.ErrAbsent) {
				t.Errorf("%s: got %v; want it unknown", name, err)
			}
		}
	})
}
