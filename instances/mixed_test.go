package instances_test

import (
	"context"
	"errors"
	"fmt"
	"testing"
	"time"

	"github.com/providerkit/providerkit/instances"
	"github.com/providerkit/providerkit/instances/instancestest"
)

// oneWait is the default of Options.Wait, and the few reads of a healthy platform.
const oneWait = 5*time.Second + 100*time.Millisecond

// slowLister is like PowerVS with DHCP: it can only list, and that takes long.
func slowLister(latency time.Duration) *instancestest.Fake {
	f := instancestest.NewFake(instances.Info{Scheme: "slow", AlwaysList: true})
	f.Faults().SetLatency(latency)
	return f
}

// warm reads the VM of n until the platform has answered, and then lets the answer expire.
func (w *world) warm(n instances.Node) {
	w.Helper()
	w.refresh([]instances.Node{n})
	time.Sleep(20 * time.Second)
	w.find(n)
	time.Sleep(5 * time.Minute)
}

func TestSlowPlatformThatHangsDelaysInitialisationAndDeletionByOneWait(t *testing.T) {
	for loop, visit := range map[string]func(*world, instances.Node){
		"init": func(w *world, n instances.Node) { w.refresh([]instances.Node{w.unclaimed(n)}) },
		"lifecycle": func(w *world, n instances.Node) {
			if _, err := w.inv.Gone(w.Context(), w.notReady(n)); err == nil {
				_, _ = w.lookup(n)
			}
		},
	} {
		for _, onlyLists := range []bool{true, false} {
			slow := instancestest.NewFake(instances.Info{Scheme: "slow", AlwaysList: onlyLists})
			slow.Faults().SetLatency(15 * time.Second)
			inWorld(t, withUUIDs, defaults, func(w *world) {
				var nodes []instances.Node
				for i := range 8 {
					nodes = append(nodes, w.addOn(slow, fmt.Sprint("slow-", i)))
				}
				nodes = append(nodes, w.add("quick"))
				w.warm(nodes[0])
				slow.Faults().Fail(instancestest.Hang)
				for range 50 {
					start := time.Now()
					for _, n := range nodes {
						visit(w, n)
					}
					if took := time.Since(start); took > oneWait {
						w.Fatalf("a pass of the %s loop took %v", loop, took)
					}
					time.Sleep(pass)
				}
			}, slow)
		}
	}
}

func TestPlatformThatStillHangsCostsLaterRefreshesOneWait(t *testing.T) {
	slow := slowLister(15 * time.Second)
	inWorld(t, withUUIDs, defaults, func(w *world) {
		nodes := []instances.Node{w.addOn(slow, "slow"), w.add("quick")}
		w.warm(nodes[0])
		slow.Faults().Fail(instancestest.Hang)
		w.refresh(nodes)
		for range 10 {
			time.Sleep(5 * time.Minute)
			if _, took := w.refresh(nodes); took > oneWait {
				w.Fatalf("a pass took %v", took)
			}
		}

		time.Sleep(5 * time.Minute)
		slow.Faults().Clear()
		w.warm(nodes[0])
		if failed, _ := w.refresh(nodes); failed > 0 {
			w.Errorf("%d Nodes failed after the recovery", failed)
		}
	}, slow)
}

func TestPlatformThatFailsSlowlyIsWaitedForOnce(t *testing.T) {
	h := newHooked()
	h.find = func(context.Context, instances.Query) error {
		time.Sleep(10 * time.Second)
		return errors.New("504 Gateway Timeout")
	}
	inWorld(t, withUUIDs, defaults, func(w *world) {
		n := w.notReady(w.addOn(h.Fake, "node"))
		var waited time.Duration
		for range 50 {
			_, took := w.refresh([]instances.Node{n})
			waited += took
			time.Sleep(pass)
		}
		if waited > oneWait {
			w.Errorf("callers waited %v", waited)
		}
	}, h)
}

func TestSlowPlatformBesideAnotherStillServesItsNodes(t *testing.T) {
	t.Run("a new Node whose retries are far apart", func(t *testing.T) {
		slow := slowLister(20 * time.Second)
		inWorld(t, withUUIDs, defaults, func(w *world) {
			n := w.addOn(slow, "node")
			w.warm(n)
			n = w.unclaimed(n)
			w.refresh([]instances.Node{n})
			// The lifecycle loop finding the VM is of no use to the init loop.
			time.Sleep(20 * time.Second)
			w.find(n)
			time.Sleep(5 * time.Minute)
			_, err := w.inv.Describe(w.Context(), n)
			w.must(err)
		}, slow)
	})
	t.Run("a refresh", func(t *testing.T) {
		slow := slowLister(20 * time.Second)
		inWorld(t, withUUIDs, defaults, func(w *world) {
			n := w.addOn(slow, "node")
			w.warm(n)
			w.find(n)
		}, slow)
	})
	t.Run("a deletion within a minute", func(t *testing.T) {
		slow := slowLister(12 * time.Second)
		inWorld(t, withUUIDs, defaults, func(w *world) {
			w.addOn(slow, "witness")
			n := w.addOn(slow, "node")
			w.warm(n)
			w.find(n)
			w.must(slow.DestroyVM(n.Name))
			w.wantGoneBetween(w.notReady(n), 10*time.Second, time.Minute)
		}, slow)
	})
}

// A long --node-monitor-period, or a pass over many slow endpoints, outlasts the answer that the last pass gave up on.
func TestSlowPlatformBesideAnotherServesPassesThatAreFarApart(t *testing.T) {
	for _, period := range []time.Duration{20 * time.Second, 40 * time.Second} {
		for _, onlyLists := range []bool{true, false} {
			slow := instancestest.NewFake(instances.Info{Scheme: "slow", AlwaysList: onlyLists})
			slow.Faults().SetLatency(6 * time.Second)
			inWorld(t, withUUIDs, defaults, func(w *world) {
				w.addOn(slow, "witness")
				n := w.addOn(slow, "node")
				w.warm(n)
				n = w.notReady(n)
				passes := func(what string, done func(gone bool, err error) bool) {
					// Each proof takes at most three: one gives up, one waits for the search, one finds the witness read.
					for range 6 {
						if done(w.inv.Gone(w.Context(), n)) {
							return
						}
						time.Sleep(period)
					}
					w.Errorf("six passes, %v apart, never found the VM %s (only lists: %v)", period, what, onlyLists)
				}

				w.must(slow.Update(n.Name, func(in *instances.Instance) { in.State = instances.Stopped }))
				passes("stopped", func(_ bool, err error) bool { return err == nil && w.find(n).Instance.State == instances.Stopped })
				w.must(slow.DestroyVM(n.Name))
				time.Sleep(period)
				passes("gone", func(gone bool, _ error) bool { return gone })
			}, slow)
		}
	}
}
