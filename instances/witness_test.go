package instances_test

import (
	"context"
	"errors"
	"strings"
	"testing"
	"time"

	"github.com/providerkit/providerkit/instances"
	"github.com/providerkit/providerkit/instances/instancestest"
)

func TestVMAtAnEndpointThatTheSelectorLeavesOutKeepsItsNode(t *testing.T) {
	west := instancestest.NewFake(instances.Info{Name: "west", ComparableUUID: true})
	opts := instances.Options{Select: func(d instances.Driver, _ instances.Node) bool { return d.Info().Name != "west" }}
	inWorld(t, withUUIDs, opts, func(w *world) {
		n := w.addMany(2)[0]
		west.Put(w.find(n).Instance)
		n = w.kill(n)
		if gone, _, err := w.watch(n, time.Hour); gone || !errors.Is(err, instances.ErrInconclusive) || !strings.Contains(err.Error(), "west") {
			w.Fatalf("after a migration, gone is %v, %v", gone, err)
		}
		west.Faults().Fail(instancestest.Unavailable)
		w.wantKept(n, time.Hour)

		west.Faults().Clear()
		w.must(west.DestroyVM(n.Name))
		w.wantGoneBetween(n, 10*time.Second, time.Minute)
	}, west)
}

func TestWitnessThatCannotBeReadGivesWayToTheNext(t *testing.T) {
	h := newHooked()
	h.find = failFor("bad")
	inWorld(t, withUUIDs, defaults, func(w *world) {
		w.notReady(w.addOn(h.Fake, "bad"))
		n := w.notReady(w.addOn(h.Fake, "node"))
		w.must(h.DestroyVM(n.Name))
		w.wantKept(n, time.Hour)

		w.notReady(w.addOn(h.Fake, "good"))
		w.wantGoneBetween(n, 10*time.Second, time.Minute)
	}, h)
}

func TestReadyNodeThatCannotBeReadHoldsDeletions(t *testing.T) {
	h := newHooked()
	h.find = failFor("zz-bad")
	inWorld(t, withUUIDs, defaults, func(w *world) {
		w.addOn(h.Fake, "witness")
		w.addOn(h.Fake, "zz-bad")
		n := w.notReady(w.addOn(h.Fake, "node"))
		w.must(h.DestroyVM(n.Name))
		w.wantKept(n, time.Hour)
	}, h)
}

func TestReadyNodeThatALaterListingLacksHoldsTheSecondProof(t *testing.T) {
	inWorld(t, instances.Info{AlwaysList: true}, defaults, func(w *world) {
		nodes := w.addMany(3)
		n := w.kill(nodes[0])
		w.wantHeld(n, 0, instances.HoldConfirming)
		w.must(w.fake.DestroyVM(nodes[2].Name))
		w.wantHeld(n, time.Minute, instances.HoldReadyNodeMissing)
	})
}

func TestOneWitnessedProofIsNotEnough(t *testing.T) {
	inWorld(t, withUUIDs, defaults, func(w *world) {
		n := w.kill(w.add("node"))
		w.wantHeld(n, time.Minute, instances.HoldNoWitness)
		w.add("witness")
		time.Sleep(2 * pass)
		w.wantGoneBetween(n, 10*time.Second, time.Minute)
	})
}

func TestVMWithNoIdentityIsNoWitness(t *testing.T) {
	inWorld(t, withUUIDs, defaults, func(w *world) {
		nodes := w.addMany(2)
		w.fake.Put(instances.Instance{Name: "/vmfs/volumes/lost", Ref: w.find(nodes[1]).Instance.Ref})
		w.wantHeld(w.kill(nodes[0]), 20*time.Minute, instances.HoldNoWitness)
	})
}

func TestReadyNodeIsNeverGone(t *testing.T) {
	inWorld(t, withUUIDs, defaults, func(w *world) {
		n := w.addMany(2)[0]
		w.must(w.fake.DestroyVM(n.Name))
		w.wantKept(n, time.Hour)
	})
}

func TestWitnessAtAnotherEndpointDoesNotCount(t *testing.T) {
	second := instancestest.NewFake(instances.Info{Name: "second"})
	inWorld(t, withUUIDs, defaults, func(w *world) {
		n := w.add("node")
		w.find(n)
		w.addOn(second, "there")
		w.wantHeld(w.kill(n), 20*time.Minute, instances.HoldNoWitness)
	}, second)
}

func TestShortUnwitnessedDelayStillTakesTwoProofs(t *testing.T) {
	inWorld(t, withUUIDs, instances.Options{UnwitnessedDelay: time.Second}, func(w *world) {
		nodes := w.addMany(2)
		n := w.kill(nodes[0])
		w.must(w.fake.DestroyVM(nodes[1].Name))
		w.wantHeld(n, 0, instances.HoldReadyNodeMissing)
		w.notReady(nodes[1])
		time.Sleep(3 * pass)
		w.wantGoneBetween(n, 10*time.Second, time.Minute)
	})
}

func TestVerdictThatNobodyCollectedExpires(t *testing.T) {
	h := newHooked()
	inWorld(t, withUUIDs, defaults, func(w *world) {
		w.addOn(h.Fake, "witness")
		n := w.notReady(w.addOn(h.Fake, "node"))
		vms, err := h.Find(w.Context(), instances.Query{Name: n.Name})
		w.must(errors.Join(err, h.DestroyVM(n.Name)))
		w.wantHeld(n, 0, instances.HoldConfirming)

		time.Sleep(3 * pass)
		h.Faults().SetLatency(3 * time.Second)
		w.wantHeld(n, 0, instances.HoldConfirming)
		h.Put(vms[0])
		time.Sleep(2 * time.Minute)
		w.wantKept(n, time.Minute)
	}, h)
}

func TestVMSeenWhileTheLastProofWaitsForItsWitnessKeepsItsNode(t *testing.T) {
	h := newHooked()
	inWorld(t, withUUIDs, defaults, func(w *world) {
		w.addOn(h.Fake, "witness")
		n := w.notReady(w.addOn(h.Fake, "node"))
		vms, err := h.Find(w.Context(), instances.Query{Name: n.Name})
		w.must(errors.Join(err, h.DestroyVM(n.Name)))
		w.wantHeld(n, 0, instances.HoldConfirming)

		time.Sleep(3 * pass)
		h.find = func(_ context.Context, q instances.Query) error {
			if q.Name != "witness" {
				return nil
			}
			// The refresh loop comes by, late enough not to be given the search that missed.
			time.Sleep(4 * time.Second)
			h.Put(vms[0])
			_, err := w.lookup(n)
			return err
		}
		if gone, err := w.inv.Gone(w.Context(), n); gone || err != nil {
			w.Errorf("gone is %v, %v", gone, err)
		}
	}, h)
}

func TestLastReferenceIsSearchedWhereTheSelectorNoLongerLooks(t *testing.T) {
	west := instancestest.NewFake(instances.Info{Name: "west", ComparableUUID: true})
	opts := instances.Options{Select: func(d instances.Driver, n instances.Node) bool {
		return (d.Info().Name == "west") == (n.Labels["site"] == "west")
	}}
	inWorld(t, withUUIDs, opts, func(w *world) {
		n := w.addOn(west, "node")
		n.Labels = map[string]string{"site": "west"}
		west.Put(instances.Instance{Name: "/vmfs/volumes/lost", Ref: w.find(n).Instance.Ref})
		n.Labels = nil
		w.wantKept(w.notReady(n), time.Hour)
	}, west)
}
