package peers

import (
	"net/netip"
	"testing"
	"time"
)

// The comparison is fair only if each library really starts with the taken addresses held.
func TestEveryLibraryDoesTheSameWork(t *testing.T) {
	subnet := netip.MustParsePrefix("10.0.0.0/24")
	want := lowest(subnet, 102)
	for _, lib := range libraries {
		pool := lib.open(t, subnet, want[:100])
		for i, owner := range owners("new", 2) {
			if got, err := pool.reserve(owner); err != nil || got != want[100+i] {
				t.Errorf("%s gave %v, %v; want %v", lib.name, got, err, want[100+i])
			}
		}
	}
}

// timeReserves returns the time of one reserve. Each is undone outside the time, in groups,
// so that the pool stays as full as it was.
func timeReserves(b *testing.B, pool allocator) float64 {
	// More names than the history holds, so that no owner is simply given its old address.
	names, got := owners("new", 4096), make([]netip.Addr, 64)
	var spent time.Duration
	b.ResetTimer()
	for done := 0; done < b.N; done += len(got) {
		group := names[done%len(names):][:min(len(got), b.N-done)]
		start := time.Now()
		for i, name := range group {
			var err error
			got[i], err = pool.reserve(name)
			check(b, err)
		}
		spent += time.Since(start)
		for i, name := range group {
			check(b, pool.release(name, got[i]))
		}
	}
	ns := float64(spent) / float64(b.N)
	b.ReportMetric(ns, "ns/op")
	return ns
}

func BenchmarkReserve(b *testing.B) {
	var empty float64
	for _, c := range []struct {
		name, subnet string
		taken        int
	}{
		{"empty-16", "10.0.0.0/16", 0},
		{"full99-16", "10.0.0.0/16", 65534 * 99 / 100},
		{"empty-24", "10.0.0.0/24", 0},
		{"empty-v6-64", "2001:db8::/64", 0},
	} {
		subnet := netip.MustParsePrefix(c.subnet)
		var ours float64
		for i, lib := range libraries {
			// Opened once, since a benchmark's function runs several times.
			var pool allocator
			parent := b
			b.Run(c.name+"/"+lib.name, func(b *testing.B) {
				if pool.reserve == nil {
					pool = lib.open(parent, subnet, lowest(subnet, c.taken))
				}
				ns := timeReserves(b, pool)
				if i > 0 {
					reportRatio(b, ns, ours, "x-providerkit")
					return
				}
				if ours = ns; c.name == "empty-16" {
					empty = ns
				}
				reportRatio(b, ns, empty, "x-empty")
			})
		}
	}
}

func BenchmarkFill20(b *testing.B) {
	subnet, names := netip.MustParsePrefix("10.0.0.0/20"), owners("new", 4093)
	var ours float64
	for i, lib := range libraries {
		b.Run(lib.name, func(b *testing.B) {
			if lib.name == "host-local" && testing.Short() {
				b.Skip("takes minutes")
			}
			for b.Loop() {
				pool := lib.open(b, subnet, nil)
				for _, name := range names {
					_, err := pool.reserve(name)
					check(b, err)
				}
			}
			if ns := float64(b.Elapsed()) / float64(b.N); i == 0 {
				ours = ns
			} else {
				reportRatio(b, ns, ours, "x-providerkit")
			}
		})
	}
}

// reportRatio does nothing if -bench left the base out.
func reportRatio(b *testing.B, ns, base float64, unit string) {
	if base > 0 {
		b.ReportMetric(ns/base, unit)
	}
}
