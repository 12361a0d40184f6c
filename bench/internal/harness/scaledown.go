package harness

import (
	"context"
	"runtime"
	"slices"
	"syscall"
	"testing"
	"time"

	"github.com/providerkit/providerkit/instances"
	"github.com/providerkit/providerkit/instances/instancestest"
)

// Work is a Cost, with what the whole process spent on it, simulator included.
type Work struct {
	Cost
	CPU       time.Duration
	Allocated uint64 // bytes
}

// Measure returns what step takes.
func Measure(tb testing.TB, p instancestest.Platform, step func()) Work {
	spent := func() (time.Duration, uint64) {
		var usage syscall.Rusage
		var stats runtime.MemStats
		must(tb, syscall.Getrusage(syscall.RUSAGE_SELF, &usage))
		runtime.ReadMemStats(&stats)
		return time.Duration(usage.Utime.Nano() + usage.Stime.Nano()), stats.TotalAlloc
	}
	runtime.GC()
	cpu, allocated := spent()
	cost := (&Run{platform: p}).measure(step)
	cpuAfter, allocatedAfter := spent()
	return Work{cost, cpuAfter - cpu, allocatedAfter - allocated}
}

// ScaleDown destroys the VMs of the first gone Nodes, and measures how a restarted controller releases
// them. It asks as upstream does: about one at a time, with that period between passes.
func ScaleDown(tb testing.TB, p instancestest.Platform, nodes []instances.Node, gone int, opts instances.Options, period time.Duration) Work {
	tb.Helper()
	nodes = slices.Clone(nodes)
	opts.Nodes = func() []instances.Node { return nodes }
	open := func(opts instances.Options) *instances.Inventory {
		driver, err := p.NewDriver()
		must(tb, err)
		inv, err := instances.NewInventory([]instances.Driver{driver}, opts)
		must(tb, err)
		return inv
	}
	first := open(instances.Options{Nodes: opts.Nodes, Wait: patience, MaxAge: time.Hour})
	for i, n := range nodes {
		m, err := first.Lookup(tb.Context(), n)
		must(tb, err)
		nodes[i].Annotations = map[string]string{instances.LastSeenAnnotation: m.LastSeen()}
	}
	must(tb, first.Close(context.Background()))
	for i, n := range nodes {
		if nodes[i].Ready = i >= gone; i < gone {
			must(tb, p.DestroyVM(n.Name))
		}
	}

	inv, left := open(opts), slices.Clone(nodes[:gone])
	defer func() { must(tb, inv.Close(context.Background())) }()
	return Measure(tb, p, func() {
		for start := time.Now(); ; time.Sleep(period) {
			var err error
			left = slices.DeleteFunc(left, func(n instances.Node) (released bool) {
				released, err = inv.Gone(tb.Context(), n)
				return released
			})
			if len(left) == 0 {
				return
			}
			if time.Since(start) > patience {
				tb.Fatalf("%d of %d Nodes were not released: %v", len(left), gone, err)
			}
		}
	})
}
