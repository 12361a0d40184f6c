// Package powervs measures what a cluster costs a PowerVS workspace.
package powervs

import (
	"testing"
	"time"

	"github.com/providerkit/providerkit/bench/internal/harness"
	"github.com/providerkit/providerkit/instances/powervs/powervstest"
)

const nodes = 200

var workspaces = []struct {
	name string
	opts powervstest.Options
}{
	{"fixed", powervstest.Options{}},
	{"by name with DHCP", powervstest.Options{ByName: true, DHCP: true}},
}

func initialize(tb testing.TB, opts powervstest.Options, latency time.Duration) harness.Cost {
	tb.Helper()
	s, err := powervstest.NewServer(opts)
	if err != nil {
		tb.Fatal(err)
	}
	defer s.Close()
	s.Faults().SetLatency(latency)
	run := harness.New(tb, s, harness.AddVMs(tb, s, nodes))
	defer run.Close()
	return run.Initialize()
}

func Test200NodesInitializeInAtMost10Requests(t *testing.T) {
	for _, w := range workspaces {
		t.Run(w.name, func(t *testing.T) {
			got := initialize(t, w.opts, 0).Requests
			if t.Logf("%d requests", got); got > 10 {
				t.Error("want at most 10")
			}
		})
	}
}

// Every request takes 4 s, as one to PowerVS does.
func BenchmarkInitialize200Nodes(b *testing.B) {
	for _, w := range workspaces {
		b.Run(w.name, func(b *testing.B) {
			for range b.N {
				initialize(b, w.opts, 4*time.Second).Report(b)
			}
		})
	}
}
