package etcdclean_test

import (
	"context"
	"testing"
	"time"

	"github.com/providerkit/providerkit/etcdclean"
	"github.com/providerkit/providerkit/etcdclean/etcdcleantest"
)

func TestNobodyGivesUpOnAMachineThatQuorumNeeds(t *testing.T) {
	stuckLeader := func(w *world) {
		w.moveLeader = func(context.Context, etcdclean.Member, etcdclean.ID) error { return errLost }
	}
	crash := func(w *world) { w.SetHealth(id(3), etcdcleantest.Crashed) }
	crashWhenAsked := func(w *world) {
		w.remove = func(context.Context, etcdclean.Member, etcdclean.ID) error {
			crash(w)
			return errLost
		}
	}
	misaddressed := etcdclean.Machine{NodeName: "cp-2", Addresses: []string{"198.51.100.2"}}
	for name, c := range map[string]struct {
		size    int
		arrange func(*world)
		machine etcdclean.Machine
		reason  etcdclean.Reason
		giveUp  bool
	}{
		"a stuck leader of two":          {2, stuckLeader, machines[0], etcdclean.ReasonMoveFailed, false},
		"a stuck leader of three":        {3, stuckLeader, machines[0], etcdclean.ReasonMoveFailed, true},
		"a crash during the removal":     {3, crashWhenAsked, machines[1], etcdclean.ReasonUnconfirmed, false},
		"a conflict beside a dead voter": {3, crash, misaddressed, etcdclean.ReasonConflict, false},
		"a conflict with voters to lose": {5, crash, misaddressed, etcdclean.ReasonConflict, true},
	} {
		t.Run(name, func(t *testing.T) {
			inWorld(t, c.size, func(w *world) {
				c.arrange(w)
				r := w.must(w.cleaner.Remove(w.t.Context(), c.machine, etcdclean.CallOptions{Deadline: time.Now()}))
				if r.Reason != c.reason || r.GiveUp != c.giveUp {
					w.t.Errorf("got %s with GiveUp %t; want %s with %t", r, r.GiveUp, c.reason, c.giveUp)
				}
			})
		})
	}
}

func TestARefusalStandsUntilAReadingLiftsIt(t *testing.T) {
	inWorld(t, 3, func(w *world) {
		opts := etcdclean.CallOptions{Deadline: time.Now()}
		blindly := func(want bool) (r etcdclean.Result) {
			w.t.Helper()
			w.members = func(context.Context) ([]etcdclean.Member, error) { return nil, errLost }
			for range 2 {
				time.Sleep(time.Hour)
				r = w.must(w.cleaner.Remove(w.t.Context(), machines[1], opts))
			}
			if w.members = w.Members; r.GiveUp != want || r.QuorumAtStake == want {
				w.t.Fatalf("got %s with GiveUp %t and QuorumAtStake %t", r, r.GiveUp, r.QuorumAtStake)
			}
			return r
		}
		w.SetHealth(id(3), etcdcleantest.Crashed)
		w.expect(w.removeMachine(2), etcdclean.Refused, etcdclean.ReasonWouldLoseQuorum)
		blindly(false)

		// That another machine could go says nothing for this one.
		w.must(w.cleaner.Remove(w.t.Context(), machines[2], etcdclean.CallOptions{DryRun: true}))
		blindly(false)

		w.SetHealth(id(3), etcdcleantest.Healthy)
		w.must(w.cleaner.Remove(w.t.Context(), machines[1], etcdclean.CallOptions{DryRun: true}))
		blindly(true)

		opts.QuorumAtStake = true // as after a restart
		blindly(false)
	})
}
