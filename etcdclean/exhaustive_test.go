package etcdclean_test

import (
	"fmt"
	"iter"
	"slices"
	"testing"
	"time"

	"github.com/providerkit/providerkit/etcdclean"
)

// A kind is all that a member can be.
type kind struct {
	learner, nameless, healthy bool
	overdue, orphan            bool // for sweeps: past its grace period; without a machine
}

var memberKinds = []kind{
	{healthy: true}, {}, {nameless: true},
	{learner: true, healthy: true}, {learner: true}, {learner: true, nameless: true},
}

// clusters yields every choice of one to five kinds; in every order, or in one.
func clusters(kinds []kind, everyOrder bool) iter.Seq[[]kind] {
	return func(yield func([]kind) bool) {
		var grow func(have []kind, from int) bool
		grow = func(have []kind, from int) bool {
			if len(have) > 0 && !yield(have) {
				return false
			}
			if everyOrder {
				from = 0
			}
			for i := from; i < len(kinds) && len(have) < 5; i++ {
				if !grow(append(slices.Clip(have), kinds[i]), i) {
					return false
				}
			}
			return true
		}
		grow(nil, 0)
	}
}

// states yields a cluster under each possible leader, and none. Member i has the ID id(i+1).
func states(kinds []kind) iter.Seq[etcdclean.State] {
	var s etcdclean.State
	leaders := []etcdclean.ID{0}
	for i, k := range kinds {
		m := voter(i+1, fmt.Sprintf("cp-%d", i+1))
		m.Learner, m.Healthy = k.learner, k.healthy
		if k.nameless {
			m.Name = ""
		}
		if k.overdue {
			m.FailingFor = time.Hour
		}
		s.Members = append(s.Members, m)
		if !k.learner && !k.nameless && !slices.Contains(kinds[:i], k) {
			leaders = append(leaders, m.ID)
		}
	}
	return func(yield func(etcdclean.State) bool) {
		for _, s.Leader = range leaders {
			if !yield(s) {
				return
			}
		}
	}
}

// survivable is the promise, counted without the planner's arithmetic: the healthy outnumber the rest.
func survivable(kinds []kind, target int) bool {
	lead := 0
	for i, k := range kinds {
		switch {
		case i == target || k.learner:
		case k.healthy:
			lead++
		default:
			lead--
		}
	}
	return lead > 0
}

func TestRemoveKeepsQuorumInEveryStateOfUpToFiveMembers(t *testing.T) {
	t.Parallel()
	seen := map[etcdclean.Action]int{}
	for kinds := range clusters(memberKinds, true) {
		for s := range states(kinds) {
			for target, k := range kinds {
				got, err := kubeadm.Remove(s, machines[target])
				if err != nil {
					t.Fatal(err)
				}
				seen[got.Action]++

				want, leads := etcdclean.RemoveMember, s.Leader == id(target+1)
				switch {
				case !survivable(kinds, target):
					want = etcdclean.Refuse
				case s.Leader == 0, leads && !k.healthy:
					want = etcdclean.Wait
				case leads:
					want = etcdclean.MoveLeader
				}
				ok := got.Action == want && got.Message != "" && (want == etcdclean.Refuse || got.Member.ID == id(target+1))
				if ok && want == etcdclean.MoveLeader {
					heir := kinds[got.To-id(1)]
					ok = got.To != s.Leader && heir.healthy && !heir.learner
				}
				if !ok {
					t.Fatalf("%+v led by %s, removing %s: got %s, want %s", kinds, s.Leader, id(target+1), got, want)
				}
			}
		}
	}
	if len(seen) != 4 {
		t.Errorf("the states led only to %v", seen)
	}
	t.Log(seen)
}

func TestSweepTakesOnlyStaleMembersInEveryStateOfUpToFiveMembers(t *testing.T) {
	t.Parallel()
	var sweepKinds []kind
	for _, k := range memberKinds {
		for _, k.orphan = range []bool{false, true} {
			// A member's own machine comes with the worse case.
			for _, k.overdue = range []bool{true, false} {
				if k.overdue || k.orphan && !k.healthy {
					sweepKinds = append(sweepKinds, k)
				}
			}
		}
	}
	seen := map[etcdclean.Action]int{}
	for kinds := range clusters(sweepKinds, false) {
		var list []etcdclean.Machine
		for i, k := range kinds {
			if !k.orphan {
				list = append(list, machines[i])
			}
		}
		recognised := slices.ContainsFunc(kinds, func(k kind) bool { return k.healthy && !k.orphan })
		for s := range states(kinds) {
			for _, provisioning := range []bool{false, true} {
				if len(list) > 0 {
					list[0].Provisioning = provisioning
				}
				var removable []etcdclean.ID
				for i, k := range kinds {
					stale := k.orphan && !k.healthy && k.overdue && s.Leader != id(i+1) && (!k.nameless || !provisioning)
					if stale && recognised && s.Leader != 0 && survivable(kinds, i) {
						removable = append(removable, id(i+1))
					}
				}
				got, err := kubeadm.Sweep(s, list)
				if err != nil {
					t.Fatal(err)
				}
				seen[got.Action]++
				removes := got.Action == etcdclean.RemoveMember
				if removes != (len(removable) > 0) || removes && !slices.Contains(removable, got.Member.ID) ||
					got.Action == etcdclean.MoveLeader || len(list) == 0 && got.Action != etcdclean.Refuse {
					t.Fatalf("%+v led by %s, provisioning %t: got %s; removable are %v", kinds, s.Leader, provisioning, got, removable)
				}
			}
		}
	}
	if len(seen) != 4 {
		t.Errorf("the states led only to %v", seen)
	}
	t.Log(seen)
}
