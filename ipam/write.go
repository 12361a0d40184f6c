package ipam

import (
	"context"
	"errors"
	"math/rand/v2"
	"time"

	"github.com/go-logr/logr"
)

// How often one call may lose to another writer, and how often its write may fail otherwise.
const (
	maxConflicts = 100
	maxFailures  = 3
)

// A doubt is the writes of unknown outcome against one version. Until the store has left that
// version they may yet be applied, so no read can answer for their owners.
type doubt struct {
	version string
	owners  map[string]bool
}

func (d *doubt) add(version, owner string) {
	if d.version != version {
		*d = doubt{version, map[string]bool{}}
	}
	d.owners[owner] = true
}

// covers holds for every owner after a write by Reclaim, which may free anyone's address.
func (d *doubt) covers(version, owner string) bool {
	return d.version == version && (d.owners[owner] || d.owners[nobody])
}

// write tries to answer a batch with one commit, and returns the calls to try again.
func (p *Pool) write(ctx context.Context, batch []*call, shed shedding) []*call {
	// The index is given back only when it is known to match the store.
	x := p.index
	p.index = nil

	var pl *plan
	if x != nil {
		// A commit proves that the index was current, so a write needs no read.
		pl, batch = p.decide(x, batch)
	}
	fresh := pl == nil || !pl.writes()
	if len(batch) > 0 && fresh {
		var err error
		if x, err = p.refresh(ctx, x); err != nil {
			return failAll(batch, err)
		}
		pl, batch = p.decide(x, batch)
	}
	if len(batch) > 0 && pl.writes() {
		history := x.history.Len()
		pl.trim(p.opts.History, shed)
		switch err := p.commit(ctx, pl, batch); {
		case errors.Is(err, ErrStoreFull) && !fresh:
			// Another writer may have made room since.
			return p.write(ctx, batch, shed)
		case errors.Is(err, ErrStoreFull) && shed < shedAll && history > 0:
			return p.write(ctx, batch, shed+1)
		case errors.Is(err, ErrStoreFull):
			return p.writeApart(ctx, batch, err)
		case err != nil:
			return p.retry(ctx, batch, err)
		}
	}
	p.index = x
	for _, c := range batch {
		close(c.done)
	}
	return nil
}

func (p *plan) writes() bool { return p.force || len(p.touched) > 0 }

// refresh returns x if it is current, or else a new index.
func (p *Pool) refresh(ctx context.Context, x *index) (*index, error) {
	have := ""
	// What makes a pool unusable may be an entry that a commit has since removed.
	if x != nil && x.unusable == nil {
		have = x.version
	}
	state, err := p.store.Load(ctx, have)
	if err != nil {
		return nil, err
	}
	if have != "" && state.Version == have {
		return x, nil
	}
	return newIndex(state), nil
}

// decide plans the calls whose callers still wait, and returns those.
func (p *Pool) decide(x *index, batch []*call) (*plan, []*call) {
	pl := p.newPlan(x)
	waiting := batch[:0]
	for _, c := range batch {
		// Set first: a caller who gives up from here on is too late to be left out of the write.
		sent := c.sent.Swap(true)
		if c.ctx.Err() != nil {
			c.sent.Store(sent)
			continue
		}
		touched, added := len(pl.touched), pl.added
		c.lease, c.err = c.decide(pl)
		c.wrote, c.grew = len(pl.touched) > touched, pl.added > added
		c.sent.Store(sent || c.wrote)
		pl.force = pl.force || p.doubt.covers(x.version, c.owner)
		waiting = append(waiting, c)
	}
	return pl, waiting
}

func (p *Pool) commit(ctx context.Context, pl *plan, batch []*call) error {
	for _, c := range batch {
		c.sent.Store(true)
	}
	version, err := p.store.Commit(ctx, pl.version, pl.change())
	if err == nil {
		pl.version = version
		return nil
	}
	unknown := !errors.Is(err, ErrConflict) && !definite(err)
	for _, c := range batch {
		if unknown && c.wrote {
			p.doubt.add(pl.version, c.owner)
		}
		c.sent.Store(unknown || c.failures > 0 || p.doubt.covers(pl.version, c.owner))
	}
	return err
}

// definite reports whether a commit wrote nothing, and would fare no better a second time.
func definite(err error) bool {
	return errors.Is(err, ErrRefused) || errors.Is(err, ErrStoreFull) || errors.Is(err, ErrPoolNotFound)
}

// writeApart serves a batch that does not fit: first the calls that add nothing, then the rest one by one.
func (p *Pool) writeApart(ctx context.Context, batch []*call, full error) (again []*call) {
	var growing, rest []*call
	for _, c := range batch {
		if c.grew {
			growing = append(growing, c)
		} else {
			rest = append(rest, c)
		}
	}
	if len(batch) == 1 || len(growing) == 0 {
		return failAll(batch, full)
	}
	if len(rest) > 0 {
		again = p.write(ctx, rest, shedNone)
	}
	for _, c := range growing {
		again = append(again, p.write(ctx, []*call{c}, shedAll)...)
	}
	return again
}

// retry fails the calls that have had their tries, and returns the rest after a pause.
func (p *Pool) retry(ctx context.Context, batch []*call, err error) (again []*call) {
	if definite(err) {
		return failAll(batch, err)
	}
	tries := 0
	for _, c := range batch {
		if errors.Is(err, ErrConflict) {
			c.conflicts++
		} else {
			c.failures++
		}
		if c.conflicts == maxConflicts || c.failures == maxFailures || ctx.Err() != nil {
			c.fail(errors.Join(err, c.ctx.Err()))
			continue
		}
		again, tries = append(again, c), max(tries, c.conflicts+c.failures)
	}
	logr.FromContextOrDiscard(ctx).V(2).Info("A write to an IP pool failed", "pool", p.info.Name, "retrying", len(again), "err", err)
	// A first conflict only says that the index was old. After that, rivals must fall out of step.
	if tries > 1 {
		select {
		case <-time.After(rand.N(time.Millisecond << min(tries, 8))):
		case <-ctx.Done():
		}
	}
	return again
}

func failAll(batch []*call, err error) []*call {
	for _, c := range batch {
		if c.ctx.Err() == nil {
			c.fail(err)
		}
	}
	return nil
}
