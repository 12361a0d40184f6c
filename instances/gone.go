package instances

import (
	"context"
	"errors"
	"fmt"
	"time"

	"github.com/providerkit/providerkit/providerid"
)

// roundLife is how long the reads of one proof may take together.
const roundLife = time.Minute

// A streak is an unbroken run of proofs that one Node's VM is absent.
type streak struct {
	notReadySince time.Time // the Node's, when the streak began
	since         time.Time // when the first search began
	round         time.Time // when the proof under way began; zero between proofs
	missed        time.Time // when the search of that proof, or of the last, was seen to have missed
	gaveUp        time.Time // when the last call ran out of time, if it did
	proofs        int       // in a row
	witnessed     int       // in a row, with a witness
	verdict       error     // the hold that stands until the next proof
}

// Gone reports whether n may be deleted. Call it again and again while n is not Ready: it never sleeps,
// and says true only on a second proof of absence, [Options.ProofInterval] after the first.
//
// With false, a nil error means that the VM exists or that n is not ours to judge, a [*HeldError] that
// the VM is missing but n must stay for now, and any other error that the answer is unknown.
//
// On true, read the Node again before deleting it, and keep it if it has changed. Package ccm does.
func (inv *Inventory) Gone(ctx context.Context, n Node) (bool, error) {
	_, err := inv.route(n)
	if errors.Is(err, providerid.ErrMalformed) {
		return false, held(HoldMalformedID, "%v; a providerID cannot change, so register the Node anew", err)
	}
	if err != nil || (n.ProviderID == "" && inv.opts.DeleteUnclaimedAfter == 0) {
		return false, nil
	}

	before := inv.memory.get(n)
	s := before.streak
	if !s.notReadySince.Equal(n.ReadyChanged) {
		s = streak{}
	}
	if n.Ready {
		s = streak{}
	} else {
		c := inv.caller(n)
		if c.asked.Sub(s.gaveUp) > inv.opts.maxAge(n) {
			// Passes this far apart would find each answer expired.
			c.gaveUp = s.gaveUp
		}
		s, err = inv.advance(ctx, n, s, c)
	}
	s.notReadySince, s.gaveUp = n.ReadyChanged, time.Time{}
	if errors.Is(err, ErrPending) {
		s.gaveUp = time.Now()
	}
	inv.memory.update(n, func(r *record) {
		// Another loop may have found the VM while this call waited for a witness.
		if r.sightings != before.sightings {
			s, err = streak{}, nil
		}
		r.streak = s
	})

	if errors.Is(err, errGone) {
		return true, nil
	}
	if errors.Is(err, ErrNotManaged) {
		return false, nil
	}
	return false, err
}

// errGone is the verdict that lets a Node be deleted.
var errGone = errors.New("gone")

// advance takes the streak one step further. A nil error means that the VM exists.
func (inv *Inventory) advance(ctx context.Context, n Node, s streak, c caller) (streak, error) {
	if s.round.IsZero() && !s.missed.IsZero() && c.asked.Sub(s.missed) < inv.opts.ProofInterval {
		return s, s.verdict
	}
	if s.round.IsZero() || c.asked.Sub(s.round) > roundLife {
		s.round = c.asked
	}
	if s.since.IsZero() {
		switch _, _, err := inv.ask(ctx, n, inv.opts.within(c, inv.opts.maxAge(n))); {
		case errors.Is(err, ErrPending):
			// The round stays open, so that this read can be its search.
			return s, err
		case !errors.Is(err, ErrNoMatch):
			return streak{}, err
		}
		s.since = s.round
	}

	fresh := demand{caller: c, notBefore: s.round, proof: true}
	isNew := c.asked.Sub(n.Created) < inv.opts.MinNodeAge
	if isNew {
		// This miss counts for nothing, so new Nodes can share one listing.
		fresh.orEnded = c.asked.Add(-inv.opts.retryAge())
	}
	_, searched, err := inv.ask(ctx, n, fresh)
	if errors.Is(err, ErrNoMatch) && isNew {
		return streak{}, held(HoldNewNode, "its VM was not found, but the Node is under %v old", inv.opts.MinNodeAge)
	}
	if errors.Is(err, ErrNoMatch) {
		err = inv.searchUnselected(ctx, n, fresh)
	}
	var witnessed bool
	if errors.Is(err, ErrNoMatch) {
		if s.missed.Before(s.round) {
			s.missed = time.Now()
		}
		since := s.since
		if s.proofs == 0 {
			// The first proof deletes nothing, so Nodes that go together can share one listing.
			since = since.Add(-inv.opts.maxAge(n))
		}
		witnessed, err = inv.corroborate(ctx, n, c, since, searched)
	} else if err == nil {
		return streak{}, nil
	}

	isHold := errors.As(err, new(*HeldError))
	switch {
	case errors.Is(err, ErrPending):
		return s, err
	case isHold:
		return streak{since: c.asked, missed: s.missed, verdict: err}, err
	case err != nil:
		return streak{}, err
	}
	return s.prove(&inv.opts, n.ProviderID != "", witnessed)
}

// searchUnselected returns ErrNoMatch unless the VM may be at an endpoint that its providerID allows
// and the selector does not. A label does not follow a VM that migrates, so it is no proof.
func (inv *Inventory) searchUnselected(ctx context.Context, n Node, d demand) error {
	if n.ProviderID == "" || inv.opts.Select == nil {
		return ErrNoMatch
	}
	targets, _ := inv.routeAmong(n, func(d Driver, n Node) bool { return !inv.opts.Select(d, n) })
	if len(targets) == 0 {
		return ErrNoMatch
	}
	replies, _ := inv.gather(ctx, n, targets, d)
	m, err := decide(n, replies)
	if err == nil {
		return fmt.Errorf("%w: %s is where the selector does not look; correct the Node's labels", ErrInconclusive, m)
	}
	return err
}

// prove ends a round in which the VM was missing and nothing spoke against believing it.
func (s streak) prove(opts *Options, claimed, witnessed bool) (streak, error) {
	lasted := s.round.Sub(s.since)
	s.round, s.proofs, s.witnessed = time.Time{}, s.proofs+1, s.witnessed+1
	if !witnessed {
		s.witnessed = 0
	}
	s.verdict = held(HoldConfirming, "its VM was not found; a second search will follow in %v", opts.ProofInterval)
	switch {
	case !claimed && lasted < opts.DeleteUnclaimedAfter:
		s.verdict = held(HoldUnclaimed, "it has no providerID and matches no VM; it will be deleted if that lasts %v", opts.DeleteUnclaimedAfter)
	case claimed && !witnessed && lasted < opts.UnwitnessedDelay:
		until := "unless that lasts " + opts.UnwitnessedDelay.String()
		if opts.UnwitnessedDelay == forever {
			until = "until it is deleted by hand"
		}
		s.verdict = held(HoldNoWitness, "its VM was not found, but no other Node's VM shows that the platform can still see that scope; it stays %s", until)
	case s.witnessed >= 2, s.proofs >= 2 && (!claimed || lasted >= opts.UnwitnessedDelay):
		// Each "yes" rests on a proof made for it, so the verdict that stands is still a hold.
		return s, errGone
	}
	return s, s.verdict
}
