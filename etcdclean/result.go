package etcdclean

import (
	"slices"
	"time"
)

// An Outcome is how a call ended.
type Outcome string

// The outcomes.
const (
	Removed Outcome = "Removed" // this call removed Result.Member
	Absent  Outcome = "Absent"  // there was no member to remove
	Planned Outcome = "Planned" // a dry run stopped short of Result.Action
	Retry   Outcome = "Retry"   // the obstacle should pass by itself
	Refused Outcome = "Refused" // someone must mend what Result.Message names
)

// A Result is what a call found and did.
type Result struct {
	Outcome Outcome
	// Step is the last decision, with its Reason, Message and Member.
	Step
	// State is the cluster as last seen: after the removal, if there was one. It is zero if no member answered.
	State State
	// Err is the [Client]'s error behind a Retry, if any.
	Err error
	// RequeueAfter is when to call again. It is zero when there is no need.
	RequeueAfter time.Duration
	// QuorumAtStake says that, when etcd was last read, destroying the machine could have cost quorum.
	// Only a later reading makes it false.
	QuorumAtStake bool
	// GiveUp says that the work is not done, but [CallOptions.Deadline] has passed. It stays false
	// while quorum is at stake, and for a grace period after.
	GiveUp bool
}

// Done reports whether the member is gone.
func (r Result) Done() bool { return r.Outcome == Removed || r.Outcome == Absent }

func (r Result) String() string {
	return string(r.Outcome) + " (" + string(r.Reason) + "): " + r.Message
}

// resultOf is the Result of stopping at a step.
func resultOf(next Step, s State) Result {
	outcome := Planned
	switch next.Action {
	case Nothing:
		outcome = Absent
	case Wait:
		outcome = Retry
	case Refuse:
		outcome = Refused
	}
	return Result{Outcome: outcome, Step: next, State: s}
}

func (p Planner) atStake(r Result, doomed *Machine) bool {
	switch r.Reason {
	case ReasonLastVoter, ReasonWouldLoseQuorum, ReasonQuorumLost, ReasonRejected, ReasonChanging:
		return true
	}
	return doomed != nil && p.needed(*doomed, r)
}

// needed reports whether quorum may rest on a machine whose member is still listed. Stopping a voter
// costs more than removing it, since it goes on counting towards the majority.
func (p Planner) needed(machine Machine, r Result) bool {
	all, _ := r.State.voters(0)
	return !r.Done() && slices.ContainsFunc(r.State.Members, func(m MemberState) bool {
		its := m.ID == r.Member.ID || r.Member.ID == 0 && p.Distribution.compare(machine, m.Member) != differs
		_, healthy := r.State.voters(m.ID)
		return its && !m.Learner && healthy < majority(all)
	})
}
