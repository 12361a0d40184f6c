package proxmox_test

import (
	"context"
	"encoding/json"
	"fmt"
	"net/http"
	"net/http/httptest"
	"slices"
	"strings"
	"testing"

	"github.com/providerkit/providerkit/instances"
	"github.com/providerkit/providerkit/instances/proxmox"
	"github.com/providerkit/providerkit/internal/testenv"
)

func TestReplies(t *testing.T) {
	testenv.Replies(t, func(t *testing.T, recorded bool, read func(string) string) {
		var replies map[string]struct{ Data json.RawMessage }
		must(t, json.Unmarshal([]byte(read("proxmox/replies.json")), &replies))
		// The recording is of the whole listing, and lacks the calls that say nothing of VMs.
		var listing []map[string]json.RawMessage
		must(t, json.Unmarshal(replies["/cluster/resources"].Data, &listing))
		guests, err := json.Marshal(slices.DeleteFunc(listing, func(e map[string]json.RawMessage) bool { return e["vmid"] == nil }))
		must(t, err)
		extra := map[string][]byte{"/cluster/resources": guests, "/version": []byte("{}"), "/cluster/ha/groups": []byte("[]")}
		server := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
			path := strings.TrimPrefix(r.URL.Path, "/api2/json")
			data, ok := extra[path]
			if !ok {
				data = replies[path].Data
			}
			_, _ = fmt.Fprintf(w, `{"data":%s}`, data)
		}))
		defer server.Close()
		config := proxmox.Config{
			URL: server.URL, Region: "r", Agent: proxmox.Agent{Enabled: true},
			Credentials: func(context.Context) (proxmox.Credentials, error) { return proxmox.Credentials{TokenID: "t"}, nil },
		}

		want := []string{"web proxmox://r/100 running 2VCPU-3GB one I:203.0.113.4"}
		if recorded {
			want = []string{
				"vmpvevm1 proxmox://r/100 running 4VCPU-2GB vmpvetest I:192.0.2.253",
				"vmpvevm3 proxmox://r/101 stopped 2VCPU-1GB vmpvetest2 ",
				"vmpvevm2 proxmox://r/104 running 2VCPU-4GB vmpvetest I:192.0.2.78",
				"win2025 proxmox://r/105 stopped 2VCPU-4GB vmpvetest2 ",
				"win2025-full proxmox://r/106 stopped 2VCPU-4GB vmpvetest2 ",
				"vmpvevm11 proxmox://r/110 stopped 2VCPU-1GB vmpvetest ",
			}
		}
		vms, err := newDrivers(t, config)[0].List(t.Context())
		must(t, err)
		var got []string
		for _, vm := range vms {
			d, _ := newInventory(t, nil, config).Describe(t.Context(), instances.Node{Name: "node", SystemUUID: vm.SystemUUIDs[0]})
			in := d.Instance
			got = append(got, fmt.Sprint(in.Name, " ", in.ProviderID, " ", in.State, " ", in.Type, " ", in.Zone, " ", addressesOf(d)))
		}
		if !slices.Equal(got, want) {
			t.Errorf("got\n%s\nwant\n%s", strings.Join(got, "\n"), strings.Join(want, "\n"))
		}
	})
}
