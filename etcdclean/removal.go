package etcdclean

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"time"

	"github.com/go-logr/logr"
)

// maxAsked is how many voters one call asks to remove a member.
const maxAsked = 2

// A removal is one call's attempt on one member. Every change that it sends follows fresh probes and a fresh plan.
type removal struct {
	*Cleaner
	plan   func(State) Step
	target Member

	moved   bool
	moveErr error
	asked   map[ID]bool
	sent    Step  // the last removal sent
	lost    error // why that got no answer
}

func (r *removal) run(ctx context.Context, s State) (Result, error) {
	for {
		var err error
		if s, err = r.recheck(ctx, s); err != nil {
			return Result{}, err
		}
		next := r.plan(s)
		if result, stop := r.conclude(s, next); stop {
			return result, nil
		}
		if next.Action == MoveLeader {
			r.moveLeader(ctx, next)
			continue
		}

		via, _ := r.via(s)
		switch err := r.send(ctx, via, next); {
		case err == nil:
			return r.removed(ctx, s), nil
		case errors.Is(err, ErrMemberNotFound):
			return resultOf(step(Nothing, ReasonNoMember, r.target, "member %s is already gone", r.target), s.without(r.target.ID)), nil
		case errors.Is(err, ErrRejected) && r.lost == nil:
			return failed(ReasonRejected, r.target, s, err), nil
		default:
			r.lost = err
			r.history.leaving, r.history.asked = r.target.ID, time.Now()
		}
	}
}

// conclude ends the call, unless next is a change that is still to be tried.
func (r *removal) conclude(s State, next Step) (Result, bool) {
	_, listed := s.member(r.target.ID)
	_, canAsk := r.via(s)
	same := next.Member.ID == r.target.ID
	switch {
	case same && next.Action == RemoveMember && canAsk, same && next.Action == MoveLeader && !r.moved:
		return Result{}, false
	case r.lost != nil && !listed && s.hasQuorum():
		return Result{Outcome: Removed, Step: r.sent, State: s}, true
	case r.lost != nil:
		return failed(ReasonUnconfirmed, r.target, s, fmt.Errorf("%w; the removal may yet commit", r.lost)), true
	case !next.acts():
		return resultOf(next, s), true
	case same && r.moveErr != nil:
		return failed(ReasonMoveFailed, r.target, s, r.moveErr), true
	}
	return resultOf(step(Wait, ReasonChanging, r.target, "the cluster changed while member %s was being removed", r.target), s), true
}

// via picks a healthy voter to ask. The leader comes first, because a follower would only pass the request on.
func (r *removal) via(s State) (Member, bool) {
	var via Member
	for _, m := range s.Members {
		if m.healthyVoter() && m.ID != r.target.ID && !r.asked[m.ID] && (via.ID == 0 || m.ID == s.Leader) {
			via = m.Member
		}
	}
	return via, via.ID != 0 && len(r.asked) < maxAsked
}

func (r *removal) moveLeader(ctx context.Context, next Step) {
	logr.FromContextOrDiscard(ctx).Info("Moving etcd leadership", "from", next.Member.ID, "to", next.To)
	ctx, cancel := context.WithTimeout(ctx, r.timeout)
	defer cancel()
	r.moved = true
	if err := r.client.MoveLeader(ctx, next.Member, next.To); err != nil {
		r.moveErr = fmt.Errorf("moving leadership from member %s to %s: %w", next.Member, next.To, err)
	}
}

func (r *removal) send(ctx context.Context, via Member, next Step) error {
	logr.FromContextOrDiscard(ctx).Info("Removing etcd member", "id", r.target.ID, "name", r.target.Name, "why", next.Message)
	ctx, cancel := context.WithTimeout(ctx, r.timeout)
	defer cancel()
	r.asked[via.ID], r.sent = true, next
	if err := r.client.Remove(ctx, via, r.target.ID); err != nil {
		return fmt.Errorf("removing member %s through %s: %w", r.target, via, err)
	}
	return nil
}

// removed checks what is left. The member is gone whatever that shows.
func (r *removal) removed(ctx context.Context, s State) Result {
	result := Result{Outcome: Removed, Step: r.sent, State: s.without(r.target.ID)}
	if after, err := r.recheck(ctx, result.State); err == nil {
		result.State = after
		if !after.hasQuorum() {
			result.Message += "; after the removal no voter passed a quorum read; " + failures(after, 0)
		}
	}
	return result
}

func (s State) without(id ID) State {
	s.Members = slices.DeleteFunc(slices.Clone(s.Members), func(m MemberState) bool { return m.ID == id })
	return s
}
