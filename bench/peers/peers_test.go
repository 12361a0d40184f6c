package peers

import (
	"net/netip"
	"slices"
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

const groupSize = 64

// More names than the history holds, so that no owner is simply given its old address.
var newOwners = owners("new", 4096)

// timeGroup returns the time of the next n reserves, after done of them. They are undone outside
// the time, so that the pool stays as full as it was.
func timeGroup(b *testing.B, pool allocator, done, n int) time.Duration {
	var got [groupSize]netip.Addr
	group := newOwners[done%len(newOwners):][:n]
	start := time.Now()
	for i, name := range group {
		var err error
		got[i], err = pool.reserve(name)
		check(b, err)
	}
	spent := time.Since(start)
	for i, name := range group {
		check(b, pool.release(name, got[i]))
	}
	return spent
}

// timeReserves returns the mean time of one reserve.
func timeReserves(b *testing.B, pool allocator) float64 {
	var spent time.Duration
	b.ResetTimer()
	for done := 0; done < b.N; done += groupSize {
		spent += timeGroup(b, pool, done, min(groupSize, b.N-done))
	}
	ns := float64(spent) / float64(b.N)
	b.ReportMetric(ns, "ns/op")
	return ns
}

// BenchmarkFullAgainstEmpty has the two pools take turns, and compares their median groups,
// so that a change in the machine's load falls on both. They share a heap, so the cost of
// collecting the full pool's shows only in BenchmarkReserve.
func BenchmarkFullAgainstEmpty(b *testing.B) {
	subnet := netip.MustParsePrefix("10.0.0.0/16")
	emptyPool, fullPool := openOurs(b, subnet, nil), openOurs(b, subnet, lowest(subnet, 65534*99/100))
	var empty, full []time.Duration
	for done := 0; b.Loop(); done += groupSize {
		empty = append(empty, timeGroup(b, emptyPool, done, groupSize))
		full = append(full, timeGroup(b, fullPool, done, groupSize))
	}
	median := func(groups []time.Duration) float64 {
		slices.Sort(groups)
		return float64(groups[len(groups)/2]) / groupSize
	}
	b.ReportMetric(median(full), "ns/op")
	b.ReportMetric(median(full)/median(empty), "x-empty")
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
