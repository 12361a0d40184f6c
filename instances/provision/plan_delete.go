package provision

import (
	"slices"
	"strings"
)

// A removal is what one pass of Delete reports and does.
type removal struct {
	reason, message string
	step            Step
	vm              VM
	pace            pace
}

// planDelete is pure.
func planDelete(f facts) removal {
	c := f.census()
	next := slices.IndexFunc(c.ours, func(vm VM) bool { return !vm.Deleting })
	twins := slices.DeleteFunc(slices.Clone(c.ours), func(vm VM) bool { return !f.identifies(vm) })
	switch {
	case len(twins) > 1:
		return removal{reason: ReasonAmbiguous, message: ambiguity(twins), pace: paceRetry}
	case f.running(StepCreate):
		return removal{reason: ReasonInProgress, message: "waiting for the VM's creation to end"}
	case next >= 0:
		return remove(f, StepDestroy, "destroying "+describe(c.ours[next]), c.ours[next])
	case len(c.ours) > 0 && c.ours[0].Unclaimed:
		// Someone else has deleted it, and soon nothing will tell what came with it.
		return remove(f, StepClaim, "marking the parts of "+describe(c.ours[0]), c.ours[0])
	case len(c.ours) > 0:
		return removal{reason: ReasonInProgress, message: "waiting for " + describe(c.ours...) + " to go"}
	case len(c.disputed) > 0:
		return removal{reason: ReasonOwnedByOther, message: f.disputeOver(c.disputed[0]), pace: paceRetry}
	case len(c.unreadable) > 0:
		return removal{reason: ReasonUnreadable, message: cannotRead(c.unreadable), pace: paceRetry}
	case f.seen.Unseen != nil:
		return removal{reason: f.seen.Unseen.Reason, message: f.seen.Unseen.Message, pace: paceRetry}
	case len(f.seen.Leftovers) > 0:
		return remove(f, StepCleanUp, "removing "+strings.Join(slices.Sorted(slices.Values(f.seen.Leftovers)), ", "), VM{})
	}
	return removal{reason: ReasonDeleted, message: "nothing is left of the VM"}
}

func remove(f facts, step Step, doing string, vm VM) removal {
	start, reason, message := f.attempt(step, doing)
	r := removal{reason: reason, message: message, vm: vm}
	if start {
		r.step = step
	} else if reason == ReasonTaskFailed {
		r.pace = paceRetry
	}
	return r
}
