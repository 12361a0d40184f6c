package instances

import (
	"context"
	"fmt"
	"time"
)

// A caller is one call to the Inventory, as far as its waiting goes.
type caller struct {
	asked time.Time // when it began to wait
	// hurried keeps the wait from stretching past Options.Wait.
	hurried bool
	// gaveUp, if set, is when an earlier call ran out of time. A read begun since then gets its full
	// wait, or a Node whose retries are far apart would find each answer expired.
	gaveUp time.Time
}

// caller is hurried if another endpoint's Nodes could be queued behind n, and upstream will soon ask
// about n again. Its refresh of Ready Nodes will not, so that has to sit out a slow read.
func (inv *Inventory) caller(n Node) caller {
	return caller{asked: time.Now(), hurried: len(inv.endpoints) > 1 && (n.Initializing || !n.Ready)}
}

// deadline is when c stops waiting for r.
func (c caller) deadline(r *read, opts *Options) time.Time {
	if c.hurried && (c.gaveUp.IsZero() || r.began.Before(c.gaveUp)) {
		return earlier(c.asked, r.busySince).Add(min(r.wait, opts.Wait))
	}
	return earlier(c.asked, r.began).Add(r.wait)
}

func earlier(a, b time.Time) time.Time {
	if b.Before(a) {
		return b
	}
	return a
}

// waitFor says how long callers wait for a read: twice what the last of its kind took, within bounds.
func (e *endpoint) waitFor(key readKey, now time.Time) time.Duration {
	switch last := e.breaker.byKey[key]; {
	case last.slow && last.recent(now):
		return 0
	case last.slow:
		return e.opts.Wait
	}
	took, timed := e.took[key.method]
	if !timed && key.method == methodList {
		// Giving up on a healthy listing fails every Node at once, and upstream retries only
		// ten a second. So expect the first to be slow, the more so the more VMs were counted.
		took = e.opts.Wait * time.Duration(min(1+e.size/500, 3))
	}
	return min(max(e.opts.Wait, 2*took), 6*e.opts.Wait)
}

func (r *read) await(ctx context.Context, deadline time.Time) error {
	select {
	case <-r.done:
		return r.err
	default:
	}
	timer := time.NewTimer(time.Until(deadline))
	defer timer.Stop()
	select {
	case <-r.done:
		return r.err
	case <-timer.C:
		return pending(r, time.Now())
	case <-ctx.Done():
		return ctx.Err()
	}
}

func pending(r *read, now time.Time) error {
	return fmt.Errorf("%w: %s began %v ago", ErrPending, r.key.method, now.Sub(r.began).Round(time.Second))
}
