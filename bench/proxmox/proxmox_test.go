// Package proxmox measures what 200 Nodes cost a Proxmox cluster of 1,000 VMs.
package proxmox

import (
	"net/netip"
	"testing"
	"time"

	"github.com/providerkit/providerkit/bench/internal/harness"
	"github.com/providerkit/providerkit/instances"
	"github.com/providerkit/providerkit/instances/proxmox/proxmoxtest"
)

const nodes, vms = 200, 1000

var modes = map[string]proxmoxtest.Options{
	"kubelet": {NoAgent: true},
	"agent":   {},
	"capmox":  {CAPMOX: true},
}

func newCluster(tb testing.TB, opts proxmoxtest.Options) (*proxmoxtest.Server, []instances.Node) {
	tb.Helper()
	s, err := proxmoxtest.NewServer(opts)
	if err != nil {
		tb.Fatal(err)
	}
	tb.Cleanup(s.Close)
	cluster := harness.AddVMs(tb, s, vms)[:nodes]
	s.Age(time.Hour)
	for i := range cluster {
		if opts.NoAgent {
			cluster[i].NodeIPs = []netip.Addr{harness.IP(i)}
		}
	}
	return s, cluster
}

func TestRefreshCostsAtMost5RequestsAndOneForEachAgent(t *testing.T) {
	for name, opts := range modes {
		t.Run(name, func(t *testing.T) {
			s, cluster := newCluster(t, opts)
			run := harness.New(t, s, cluster)
			first := run.Initialize()
			limit, shown := 5+nodes, harness.IP(vms)
			if opts.NoAgent {
				limit, shown = 5, harness.IP(7)
			}
			refresh := run.Refresh("node-7", shown)
			t.Logf("initialisation: %d requests, %d kB; refresh: %d requests, %d kB", first.Requests, first.Bytes/1000, refresh.Requests, refresh.Bytes/1000)
			if refresh.Requests == 0 || refresh.Requests > limit {
				t.Errorf("want a refresh of 1 to %d requests", limit)
			}
		})
	}
}

// Every request takes 20 ms.
func BenchmarkInitialize200Nodes(b *testing.B) {
	for name, opts := range modes {
		b.Run(name, func(b *testing.B) {
			for range b.N {
				s, cluster := newCluster(b, opts)
				s.Faults().SetLatency(20 * time.Millisecond)
				run := harness.New(b, s, cluster)
				run.Initialize().Report(b)
				run.Close()
			}
		})
	}
}
