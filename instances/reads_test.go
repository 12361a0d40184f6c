package instances_test

import (
	"context"
	"errors"
	"fmt"
	"strings"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"github.com/providerkit/providerkit/instances"
	"github.com/providerkit/providerkit/instances/instancestest"
)

// refresh plays upstream's pass over all Nodes, and returns how many got no answer and how long it took.
func (w *world) refresh(nodes []instances.Node) (failed int, took time.Duration) {
	start := time.Now()
	for _, n := range nodes {
		if _, err := w.inv.Describe(w.Context(), n); err != nil {
			failed++
		}
	}
	return failed, time.Since(start)
}

func TestCostFollowsTheCluster(t *testing.T) {
	for name, c := range map[string]struct{ nodes, strangers, lists, finds int }{
		"a large cluster is read in bulk":           {300, 300, 1, 0},
		"a small one is read directly":              {10, 1000, 0, 10},
		"so is a modest one in a far larger estate": {20, 2000, 0, 20},
	} {
		t.Run(name, func(t *testing.T) {
			inWorld(t, withUUIDs, defaults, func(w *world) {
				nodes := w.addMany(c.nodes)
				for i := range c.strangers {
					w.fake.Put(vm(fmt.Sprint("stranger-", i), "stranger", 1))
				}
				for range 2 {
					if failed, _ := w.refresh(nodes); failed > 0 {
						w.Errorf("%d Nodes failed", failed)
					}
				}
				w.wantReads(c.lists, c.finds)
			})
		})
	}
}

func TestOneNodeInALargeClusterCostsOneSearch(t *testing.T) {
	inWorld(t, withUUIDs, defaults, func(w *world) {
		nodes := w.addMany(300)
		joined := w.add("joiner")
		w.find(w.unclaimed(joined))
		w.find(w.put(joined))
		w.wantReads(0, 1)
		w.find(w.notReady(nodes[0]))
		w.wantReads(0, 1)
	})
}

func TestAnswersAreAtMostAMinuteOld(t *testing.T) {
	for _, size := range []int{1, 50} {
		inWorld(t, withUUIDs, defaults, func(w *world) {
			n := w.addMany(size)[0]
			w.find(n).Instance.NICs[0].Addresses[0].IP = ip(7) // must not reach the cache
			w.must(w.fake.SetIPs(n.Name, ip(99)))
			for _, step := range []struct {
				wait time.Duration
				want int
			}{{59 * time.Second, 0}, {time.Second, 99}} {
				time.Sleep(step.wait)
				if got := w.find(n).Instance.NICs[0].Addresses[0].IP; got != ip(step.want) {
					w.Errorf("got %s, want %s", got, ip(step.want))
				}
			}
		})
	}
}

func TestConcurrentCallsShareOneRead(t *testing.T) {
	inWorld(t, withUUIDs, defaults, func(w *world) {
		w.fake.Faults().SetLatency(time.Second)
		var wg sync.WaitGroup
		for _, n := range w.addMany(100) {
			wg.Go(func() {
				if _, err := w.lookup(n); err != nil {
					w.Error(err)
				}
			})
		}
		wg.Wait()
		w.wantReads(1, 0)
	})
}

func TestReadOutlivesACallerThatGivesUp(t *testing.T) {
	inWorld(t, withUUIDs, defaults, func(w *world) {
		n := w.add("node")
		w.fake.Faults().SetLatency(8 * time.Second)
		ctx, cancel := context.WithTimeout(w.Context(), time.Second)
		defer cancel()
		if _, err := w.inv.Lookup(ctx, n); !errors.Is(err, context.DeadlineExceeded) {
			w.Errorf("got %v", err)
		}
		if _, err := w.lookup(n); !errors.Is(err, instances.ErrPending) {
			w.Errorf("got %v", err)
		}
		time.Sleep(4 * time.Second)
		w.find(n)
		w.wantReads(0, 1)
	})
}

func TestSearchesStandInForAListingThatKeepsFailing(t *testing.T) {
	h := newHooked()
	h.list = func([]instances.Instance) []instances.Instance { panic("one VM that the SDK cannot decode") }
	inWorld(t, withUUIDs, defaults, func(w *world) {
		var nodes []instances.Node
		for i := range 50 {
			nodes = append(nodes, w.unclaimed(w.addOn(h.Fake, fmt.Sprint("n-", i))))
		}
		for range 4 {
			w.refresh(nodes)
			time.Sleep(3 * time.Second)
		}
		if failed, _ := w.refresh(nodes); failed > 0 {
			w.Errorf("%d Nodes still fail", failed)
		}
	}, h)
}

func TestSlowPlatformIsWaitedForOnceItHasProvedHealthy(t *testing.T) {
	inWorld(t, instances.Info{AlwaysList: true}, defaults, func(w *world) {
		nodes := w.addMany(50)
		w.fake.Faults().SetLatency(12 * time.Second)
		w.refresh(nodes)
		time.Sleep(5 * time.Minute)
		if failed, _ := w.refresh(nodes); failed > 0 {
			w.Errorf("%d Nodes missed the second refresh too", failed)
		}
	})
}

func TestHungPlatformDelaysAnotherBySecondsAtMost(t *testing.T) {
	for _, size := range []int{10, 100} {
		other := instancestest.NewFake(instances.Info{Scheme: "other", ComparableUUID: true})
		inWorld(t, withUUIDs, defaults, func(w *world) {
			nodes := w.addMany(size)
			for i := range 10 {
				nodes = append(nodes, w.unclaimed(w.addOn(other, fmt.Sprint("other-", i))))
			}
			w.fake.Faults().Fail(instancestest.Hang)
			for range 100 {
				if failed, took := w.refresh(nodes); failed != size || took > 6*time.Second {
					w.Fatalf("%d Nodes failed, want the %d of the hung platform; the pass took %v", failed, size, took)
				}
				time.Sleep(pass)
			}
			w.fake.Faults().Clear()
			time.Sleep(5 * time.Minute)
			if failed, _ := w.refresh(nodes); failed > 0 {
				w.Errorf("%d Nodes failed after the recovery", failed)
			}
		}, other)
	}
}

func TestFailingEndpointFailsAtOnceUntilItRecovers(t *testing.T) {
	inWorld(t, withUUIDs, defaults, func(w *world) {
		nodes := w.addMany(10)
		w.fake.Faults().Fail(instancestest.Unavailable)
		w.refresh(nodes)
		w.wantReads(0, 1)
		if _, err := w.lookup(nodes[9]); err == nil || !strings.Contains(err.Error(), "503") {
			w.Errorf("%v does not give the cause", err)
		}
		w.fake.Faults().Clear()
		time.Sleep(time.Second)
		if failed, _ := w.refresh(nodes); failed > 0 {
			w.Errorf("%d Nodes failed after the recovery", failed)
		}
	})
}

func TestOneBadVMDoesNotStarveTheOthers(t *testing.T) {
	for name, trouble := range map[string]func(context.Context) error{
		"error": func(context.Context) error { return errors.New("500") },
		"hang":  func(ctx context.Context) error { <-ctx.Done(); return ctx.Err() },
		"panic": func(context.Context) error { panic("nil pointer in the SDK") },
	} {
		t.Run(name, func(t *testing.T) {
			h := newHooked()
			h.find = func(ctx context.Context, q instances.Query) error {
				if q.Name == "bad" {
					return trouble(ctx)
				}
				return nil
			}
			inWorld(t, withUUIDs, defaults, func(w *world) {
				bad, good := w.notReady(w.addOn(h.Fake, "bad")), w.notReady(w.addOn(h.Fake, "good"))
				w.wantKept(bad, time.Minute)
				for range 50 {
					w.wantKept(bad, 0)
					w.find(good)
					time.Sleep(pass)
				}
			}, h)
		})
	}
}

func TestCloseEndsReadsUnderWay(t *testing.T) {
	inWorld(t, withUUIDs, defaults, func(w *world) {
		n := w.add("node")
		w.fake.Faults().Fail(instancestest.Hang)
		w.refresh([]instances.Node{n})
		start := time.Now()
		w.must(w.inv.Close(w.Context()))
		if _, err := w.lookup(n); !errors.Is(err, instances.ErrClosed) || time.Since(start) > 0 {
			w.Errorf("got %v after %v", err, time.Since(start))
		}
	})
}

func TestCallerJoinsAListingBegunWhileItChoseARead(t *testing.T) {
	var meanwhile atomic.Pointer[func()]
	opts := instances.Options{Select: func(_ instances.Driver, n instances.Node) bool {
		if n.Name == "node-1" {
			if f := meanwhile.Swap(nil); f != nil {
				(*f)()
			}
		}
		return true
	}}
	inWorld(t, withUUIDs, opts, func(w *world) {
		nodes := w.addMany(50)
		other := func() { w.find(nodes[2]) }
		meanwhile.Store(&other)
		w.find(nodes[0])
		w.wantReads(1, 0)
	})
}

func TestReadsOfAHungPlatformDoNotPileUp(t *testing.T) {
	inWorld(t, withUUIDs, defaults, func(w *world) {
		w.fake.Faults().Fail(instancestest.Hang)
		w.wantKept(w.notReady(w.add("node")), 5*time.Minute)
		// One for each Timeout and the backoff after it.
		if reads := w.fake.Faults().Traffic().Requests; reads > 9 {
			w.Errorf("%d reads in five minutes", reads)
		}
	})
}

type closer struct {
	*instancestest.Fake
	err error
}

func (c closer) Close(context.Context) error { return c.err }

func TestCloseLogsOutOfEveryDriver(t *testing.T) {
	first, second := errors.New("first"), errors.New("second")
	inv, err := instances.NewInventory([]instances.Driver{
		closer{instancestest.NewFake(instances.Info{Name: "a"}), first},
		closer{instancestest.NewFake(instances.Info{Name: "b"}), second},
	}, defaults)
	if err != nil {
		t.Fatal(err)
	}
	if err := inv.Close(t.Context()); !errors.Is(err, first) || !errors.Is(err, second) {
		t.Errorf("got %v, want what each driver's Close said", err)
	}
}
