package ipam

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"maps"
	"net/netip"
	"slices"
	"sync"
	"time"
)

// ReclaimOptions say which addresses [Pool.Reclaim] may free.
type ReclaimOptions struct {
	// Scope picks the owners that are the caller's to judge, since other clusters and load
	// balancers may share the pool. It is required.
	Scope func(Owner) bool
	// Gone confirms, from an uncached read, that an owner and its machine no longer exist.
	// It is required, and may be asked about an owner more than once.
	Gone func(context.Context, Owner) (bool, error)
	// MinAge is how old a reservation must be, 10 minutes by default. Where its time is not
	// recorded, two calls of Reclaim on this Pool, at least this far apart, must find its owner gone.
	MinAge time.Duration
	// DryRun reports what would be freed, and writes nothing.
	DryRun bool
}

// Reclaimed is what a call of [Pool.Reclaim] did with the addresses whose owners are gone.
type Reclaimed struct {
	Freed   []Entry
	Waiting []Entry // too fresh to free, or seen only once
}

// Reclaim frees the addresses of owners that are gone, and corrects drifted counters.
// An owner for which Gone fails keeps its addresses; the error is returned beside the result.
// Call it on the Pool that reserves: an owner to which that gives its lease meanwhile is left alone.
func (p *Pool) Reclaim(ctx context.Context, opts ReclaimOptions) (Reclaimed, error) {
	if opts.Scope == nil || opts.Gone == nil || opts.MinAge < 0 {
		return Reclaimed{}, p.failure(fmt.Errorf("%w: Reclaim needs Scope and Gone, and a MinAge that is not negative", ErrInvalid))
	}
	r := &reclaim{pool: p, gone: opts.Gone}
	defer p.watch(r)()
	// The pool is read before the owners, so that no reservation is newer than the answer about it.
	x, err := p.read(ctx)
	if err != nil {
		return Reclaimed{}, err
	}
	start := time.Now()
	ours := slices.DeleteFunc(x.entries(), func(e Entry) bool { return !opts.Scope(e.Owner) })
	orphans, living := r.ask(ctx, ours)
	due, waiting := p.ripe(x, orphans, living, start.Add(-cmp.Or(opts.MinAge, 10*time.Minute)))
	if opts.DryRun {
		return Reclaimed{Freed: due, Waiting: waiting}, r.err()
	}
	freed := r.free(ctx, x, due)
	return Reclaimed{Freed: freed, Waiting: waiting}, r.err()
}

// nobody is the owner in whose name Reclaim writes.
const nobody = ""

// A reclaim is one call of Reclaim.
type reclaim struct {
	pool   *Pool
	gone   func(context.Context, Owner) (bool, error)
	errs   []error
	spared map[string]bool // the owners served since it began; guarded by pool.mu
}

func (r *reclaim) err() error {
	if len(r.errs) == 0 {
		return nil
	}
	return r.pool.failure(fmt.Errorf("reclaiming: %w", errors.Join(r.errs...)))
}

// ask parts entries into those whose owners are confirmed gone, and the rest.
func (r *reclaim) ask(ctx context.Context, entries []Entry) (orphans, rest []Entry) {
	ask := askOnce(r.gone)
	for _, e := range entries {
		gone, err := ask(ctx, e.Owner)
		if err != nil {
			r.errs = append(r.errs, fmt.Errorf("looking up %q, which holds %s: %w", e.Owner.Name, e.Addr, err))
		}
		if gone && err == nil {
			orphans = append(orphans, e)
		} else {
			rest = append(rest, e)
		}
	}
	return orphans, rest
}

// free releases the entries that are still as they were judged in x, and returns them.
func (r *reclaim) free(ctx context.Context, x *index, due []Entry) (freed []Entry) {
	const passes = 5
	for pass := 0; len(due) > 0 || (pass == 0 && x.drifted()); pass++ {
		if pass == passes {
			r.errs = append(r.errs, ErrConflict)
			break
		}
		var err error
		var done []Entry
		x, done, due, err = r.pass(ctx, x.version, due)
		if done = r.restoreReturned(ctx, done); err != nil {
			r.errs = append(r.errs, err)
			break
		}
		freed = append(freed, done...)
		due, _ = r.ask(ctx, due)
	}
	return freed
}

// pass makes one write. It returns the pool after it, the entries freed, and those to judge again.
// With an error, it returns those that may have been freed.
func (r *reclaim) pass(ctx context.Context, judgedAt string, due []Entry) (x *index, done, left []Entry, err error) {
	var mu sync.Mutex                // a call that gives up can return while it is being planned
	tried := map[netip.Addr]string{} // against which version
	_, err = r.pool.do(ctx, nobody, func(pl *plan) (Lease, error) {
		mu.Lock()
		defer mu.Unlock()
		// An earlier try counts only if it may have been applied.
		maps.DeleteFunc(tried, func(_ netip.Addr, version string) bool { return !r.pool.doubt.covers(version, nobody) })
		pl.force = pl.force || pl.drifted()
		for _, e := range due {
			// With no time, only the version shows that the entry was not freed and made again.
			if pl.has(e) && (!e.Since.IsZero() || pl.version == judgedAt) && r.stands(e) {
				pl.free(e.Addr)
				tried[e.Addr] = pl.version
			}
		}
		return Lease{}, nil
	})
	if err != nil && !errors.Is(err, ErrUnknownOutcome) {
		return nil, nil, nil, err
	}
	if err == nil {
		x, err = r.pool.read(ctx)
	}
	if err != nil {
		mu.Lock()
		defer mu.Unlock()
		return nil, slices.DeleteFunc(slices.Clone(due), func(e Entry) bool { return tried[e.Addr] == "" }), nil, err
	}
	for _, e := range due {
		if held := x.has(e); held && r.stands(e) {
			left = append(left, e)
		} else if !held && tried[e.Addr] != "" {
			done = append(done, e)
		}
	}
	return x, done, left, nil
}

// restoreReturned gives back what was freed from under an owner, and returns the rest. With no UID
// to stop it, a new object of the same name can inherit the entry through another Pool, without a write,
// between Gone's answer and the commit. Any later one finds the entry freed, so one more look is enough.
func (r *reclaim) restoreReturned(ctx context.Context, freed []Entry) []Entry {
	unfenced := slices.DeleteFunc(slices.Clone(freed), func(e Entry) bool { return e.Owner.UID != "" })
	_, returned := r.ask(ctx, unfenced)
	for _, e := range returned {
		_, err := r.pool.do(context.WithoutCancel(ctx), e.Owner.Name, func(pl *plan) (Lease, error) {
			if now, held := pl.held.get(e.Addr); !held {
				pl.take(e.Addr, e.Owner)
			} else if now.Owner.Name != e.Owner.Name {
				return Lease{}, fmt.Errorf("%w by %q", ErrAddressTaken, now.Owner.Name)
			}
			return Lease{}, nil
		})
		if err != nil {
			r.errs = append(r.errs, fmt.Errorf("giving %s back to %q, which may exist again: %w", e.Addr, e.Owner.Name, err))
			continue
		}
		freed = slices.DeleteFunc(freed, e.equal)
	}
	return freed
}
