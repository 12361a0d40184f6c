package inventory

import (
	"runtime/debug"
	"slices"
	"testing"
	"time"

	"github.com/providerkit/providerkit/bench/internal/harness"
	"github.com/providerkit/providerkit/instances"
	"github.com/providerkit/providerkit/instances/instancestest"
	"github.com/providerkit/providerkit/providerid"
)

var steps = map[string]func(testing.TB, int) harness.Work{"a tenth gone": scaleDown, "initialise by name": initializeByName}

func scaleDown(tb testing.TB, size int) harness.Work {
	f := instancestest.NewFake(instances.Info{})
	const pause = 50 * time.Millisecond
	return harness.ScaleDown(tb, f, harness.AddVMs(tb, f, size), size/10, instances.Options{ProofInterval: pause}, pause)
}

func initializeByName(tb testing.TB, size int) harness.Work {
	f := instancestest.NewFake(instances.Info{})
	nodes := harness.AddVMs(tb, f, size)
	for i := range nodes {
		nodes[i].ProviderID, nodes[i].SystemUUID, nodes[i].Ready, nodes[i].Initializing = "", providerid.UUID{}, true, true
	}
	inv, err := instances.NewInventory([]instances.Driver{f}, instances.Options{Nodes: func() []instances.Node { return nodes }})
	if err != nil {
		tb.Fatal(err)
	}
	return harness.Measure(tb, f, func() {
		for i, n := range nodes {
			d, err := inv.Describe(tb.Context(), n)
			if err != nil || d.Evidence != instances.ByName {
				tb.Fatalf("got %s, %v", d.Match, err)
			}
			nodes[i].ProviderID, nodes[i].Initializing = d.Instance.ProviderID.String(), false
		}
	})
}

func TestTenTimesTheNodesAllocateAtMostTwelveTimes(t *testing.T) {
	for name, step := range steps {
		small, large := step(t, 500), step(t, 5000)
		ratio := float64(large.Allocated) / float64(small.Allocated)
		if t.Logf("%s: %.1f times", name, ratio); ratio > 12 {
			t.Error("that is over 12")
		}
	}
}

// BenchmarkGrowth compares 5,000 Nodes with 500, by the median of nine runs. The collector is off,
// since the small run would end before its first cycle; the test above bounds its work.
func BenchmarkGrowth(b *testing.B) {
	defer debug.SetGCPercent(debug.SetGCPercent(-1))
	for name, step := range steps {
		b.Run(name, func(b *testing.B) {
			var small, large []time.Duration
			for range 9 {
				small, large = append(small, step(b, 500).CPU), append(large, step(b, 5000).CPU)
			}
			slices.Sort(small)
			slices.Sort(large)
			b.ReportMetric(float64(large[4]), "ns/op")
			b.ReportMetric(float64(large[4])/float64(small[4]), "times-the-CPU")
		})
	}
}
