package ipam

import (
	"context"
	"errors"
	"fmt"
	"slices"
)

// A Chain is an ordered list of pools that acts as one [Allocator].
//
// No write spans two pools, so make one owner's calls one at a time, as a controller does.
// Two at once could leave it an address in each of two pools, until it is released.
type Chain []*Pool

// pools has one that fails in place of each nil, such as a miss in the caller's map of pools.
func (c Chain) pools() []*Pool {
	pools := slices.Clone(c)
	for i, p := range pools {
		if p == nil {
			pools[i] = NewPool(nil, Options{})
		}
	}
	return pools
}

// Reserve looks for the owner in every pool, and only then takes an address from the first that
// has one. It passes over a pool that is exhausted, whose store is full, or that does not match the
// request; any other error stops it, as do two matching pools that overlap, or one that would give
// out an address still held in another. Lease.Pool says which was used.
func (c Chain) Reserve(ctx context.Context, req Request) (Lease, error) {
	if len(c) == 0 {
		return Lease{}, fmt.Errorf("%w: the list of pools is empty", ErrInvalid)
	}
	var unread error
	var matching []Report
	for _, p := range c.pools() {
		seen := Report{Pool: p.Name()}
		lease, err := p.request(ctx, req, func(pl *plan, req Request) (Lease, error) {
			seen.Spec, seen.Held = pl.spec, pl.strays()
			return pl.find(req)
		})
		switch {
		case err != nil:
			// The owner may yet turn up in a later pool.
			unread = errors.Join(unread, err)
		case lease.Address.IsValid():
			return lease, nil
		case sameNetwork(req.Network, seen.Spec.Network):
			matching = append(matching, seen)
		}
	}
	if unread != nil {
		return Lease{}, unread
	}
	markOverlaps(matching)
	for _, r := range matching {
		if len(r.Findings) > 0 {
			return Lease{}, fmt.Errorf("pool %s: %w: %s", r.Pool, ErrInvalid, r.Findings[0].Message)
		}
	}

	var exhausted, unmatched error
	for _, p := range c {
		switch lease, err := p.Reserve(ctx, req); {
		case errors.Is(err, ErrUnknownOutcome):
			return Lease{}, err
		case errors.Is(err, ErrExhausted), errors.Is(err, ErrStoreFull):
			exhausted = errors.Join(exhausted, err)
		case errors.Is(err, ErrNoMatch):
			unmatched = errors.Join(unmatched, err)
		default:
			return lease, err
		}
	}
	if exhausted != nil {
		return Lease{}, fmt.Errorf("all configured IP pools exhausted: %w", exhausted)
	}
	return Lease{}, unmatched
}

// Release frees the owner's addresses in every pool, even if some pools fail.
func (c Chain) Release(ctx context.Context, owner Owner) error {
	var errs error
	for _, p := range c.pools() {
		errs = errors.Join(errs, p.Release(ctx, owner))
	}
	return errs
}

// Audit returns a report on each pool, in order, with the overlaps between them added.
// A pool that cannot be read has one finding, [Missing] or [Unreadable].
func (c Chain) Audit(ctx context.Context, opts AuditOptions) []Report {
	reports := make([]Report, len(c))
	for i, p := range c.pools() {
		r, err := p.Audit(ctx, opts)
		if err != nil {
			r = Report{Pool: p.Name(), Findings: []Finding{{Kind: Unreadable, Message: err.Error()}}}
			if errors.Is(err, ErrPoolNotFound) {
				r.Findings[0].Kind = Missing
			}
		}
		reports[i] = r
	}
	markOverlaps(reports)
	return reports
}

func markOverlaps(reports []Report) {
	for i := range reports {
		for j := range i {
			a, b := &reports[j], &reports[i]
			shared := a.Spec.Overlap(b.Spec)
			for _, pair := range [][2]*Report{{a, b}, {b, a}} {
				if len(shared) > 0 {
					pair[0].add(Finding{Kind: Overlap, Addr: shared[0].Start}, "%s is also in pool %s; exclude it from one, or give them different networks", describe(shared), pair[1].Pool)
				} else {
					pair[0].markHeldIn(pair[1])
				}
			}
		}
	}
}

// markHeldIn finds the addresses that moved to r's pool while other's owners held them.
func (r *Report) markHeldIn(other *Report) {
	if len(other.Held) == 0 || !sameNetwork(r.Spec.Network, other.Spec.Network) {
		return
	}
	spans, _ := r.Spec.spans()
	for _, e := range other.Held {
		if slices.ContainsFunc(spans, func(s span) bool { return s.Contains(e.Addr) }) {
			r.add(Finding{Kind: Overlap, Addr: e.Addr}, "%s is still held by %q in pool %s; exclude it here until that releases it", e.Addr, e.Owner.Name, other.Pool)
		}
	}
}

func describe(ranges []Range) string {
	text := ranges[0].bounds().String()
	if len(ranges) > 1 {
		text += fmt.Sprintf(" (with %d more)", len(ranges)-1)
	}
	return text
}

// Overlap returns the parts of s that other gives out too. Pools that name different networks
// do not overlap, and an invalid Spec gives out nothing.
func (s Spec) Overlap(other Spec) []Range {
	if !sameNetwork(s.Network, other.Network) {
		return nil
	}
	ours, _ := s.Flatten()
	theirs, _ := other.Flatten()
	var shared []Range
	for _, a := range ours {
		for _, b := range theirs {
			if !a.bounds().Overlaps(b.bounds()) {
				continue
			}
			part := a
			if part.Start.Less(b.Start) {
				part.Start = b.Start
			}
			if b.End.Less(part.End) {
				part.End = b.End
			}
			shared = append(shared, part)
		}
	}
	return shared
}
