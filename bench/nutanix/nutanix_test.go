package nutanix

import (
	"fmt"
	"testing"

	"github.com/providerkit/providerkit/bench/internal/harness"
	"github.com/providerkit/providerkit/instances/nutanix/nutanixtest"
)

const maxRequests = 40

type scenario struct {
	profile    nutanixtest.Profile
	nodes, vms int
}

func (s scenario) String() string {
	return fmt.Sprintf("%s/%d nodes among %d VMs", s.profile, s.nodes, s.vms)
}

// The newest generation, the oldest, and those on which a VM is hardest to find.
func scenarios() (all []scenario) {
	for _, p := range []nutanixtest.Profile{nutanixtest.PC76, nutanixtest.V3Only, nutanixtest.OtherBIOSUUID, nutanixtest.HiddenFromV4} {
		all = append(all, scenario{p, 1000, 1000}, scenario{p, 10, 10_000})
	}
	return all
}

func (s scenario) initialize(tb testing.TB) (cost harness.Cost, throttled int) {
	server, err := nutanixtest.NewServer(nutanixtest.Options{Profile: s.profile, VMReadsPerSecond: 2})
	if err != nil {
		tb.Fatal(err)
	}
	defer server.Close()
	run := harness.New(tb, server, harness.AddVMs(tb, server, s.vms)[s.vms-s.nodes:])
	defer run.Close()
	cost = run.Initialize()
	return cost, server.Throttled()
}

func TestInitializationTakesFewRequestsAndNo429(t *testing.T) {
	for _, s := range scenarios() {
		t.Run(s.String(), func(t *testing.T) {
			t.Parallel()
			cost, throttled := s.initialize(t)
			t.Logf("%d requests", cost.Requests)
			if cost.Requests > maxRequests || throttled > 0 {
				t.Errorf("got %d requests, %d of them throttled; want at most %d, and none", cost.Requests, throttled, maxRequests)
			}
		})
	}
}

func BenchmarkInitialize(b *testing.B) {
	for _, s := range scenarios() {
		b.Run(s.String(), func(b *testing.B) {
			var cost harness.Cost
			for b.Loop() {
				cost, _ = s.initialize(b)
			}
			cost.Report(b)
		})
	}
}
