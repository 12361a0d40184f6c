package instances

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"sync"
	"time"

	"github.com/providerkit/providerkit/providerid"
)

// An Inventory answers questions about Nodes from one or more drivers. It is safe for concurrent use,
// and reads a platform only when asked.
type Inventory struct {
	opts      Options
	endpoints []*endpoint
	router    providerid.Router[*endpoint]
	memory    memory
}

// NewInventory returns an Inventory over drivers. It does no I/O.
func NewInventory(drivers []Driver, opts Options) (*Inventory, error) {
	opts, err := opts.withDefaults()
	if err != nil {
		return nil, err
	}
	if len(drivers) == 0 {
		return nil, errors.New("an Inventory needs at least one driver")
	}
	inv := &Inventory{opts: opts}
	for i, d := range drivers {
		if d == nil {
			return nil, fmt.Errorf("driver %d is nil", i)
		}
		info, err := d.Info().withDefaults()
		if err != nil {
			return nil, fmt.Errorf("driver %d (%s): %w", i, info.Name, err)
		}
		if inv.endpoint(info.Name) != nil {
			return nil, fmt.Errorf("two drivers are named %q; is an endpoint listed twice?", info.Name)
		}
		e := newEndpoint(d, info, &inv.opts)
		inv.endpoints = append(inv.endpoints, e)
		inv.router.Add(e, info.Scheme)
	}
	return inv, nil
}

func (inv *Inventory) endpoint(name string) *endpoint {
	for _, e := range inv.endpoints {
		if e.info.Name == name {
			return e
		}
	}
	return nil
}

// Close ends the reads under way, and closes each driver that is a [Closer].
func (inv *Inventory) Close(ctx context.Context) error {
	errs := make([]error, len(inv.endpoints))
	var wg sync.WaitGroup
	for i, e := range inv.endpoints {
		wg.Go(func() { errs[i] = e.close(ctx) })
	}
	wg.Wait()
	return errors.Join(errs...)
}

// Lookup finds the VM of n: by providerID, else by system UUID, else, if n is unclaimed, by name.
//
// The error is [ErrAbsent] if this very call proved that there is none, [ErrNotManaged] for a
// foreign Node, and wraps [providerid.ErrMalformed] for a broken ID. Any other error means unknown.
func (inv *Inventory) Lookup(ctx context.Context, n Node) (Match, error) {
	return inv.lookup(ctx, n, inv.caller(n))
}

func (inv *Inventory) lookup(ctx context.Context, n Node, c caller) (Match, error) {
	m, _, err := inv.ask(ctx, n, inv.opts.within(c, inv.opts.maxAge(n)))
	if n.ProviderID == "" || !errors.Is(err, ErrNoMatch) {
		return m, err
	}
	// A listing can be older than the VM, or skip it between pages.
	direct := inv.opts.within(c, inv.opts.retryAge())
	direct.proof = true
	m, began, err := inv.ask(ctx, n, direct)
	if errors.Is(err, ErrNoMatch) && !began.Before(c.asked) {
		err = ErrAbsent
	}
	return m, err
}

// A demand says which reads may answer a question.
type demand struct {
	caller
	notBefore time.Time // no read that began earlier
	orEnded   time.Time // if set: unless it ended later than this
	proof     bool      // no read that could have skipped a VM
}

// within demands a read of at most that age. One that took longer would be stale on arrival, and be
// repeated for each Node, so it serves for a while after its end.
func (o *Options) within(c caller, age time.Duration) demand {
	return demand{caller: c, notBefore: c.asked.Add(-age), orEnded: c.asked.Add(-min(age, o.MaxAge/4))}
}

// ask puts one question to every endpoint that could hold the VM of n, and remembers the outcome.
// It also returns when the oldest of the reads began.
func (inv *Inventory) ask(ctx context.Context, n Node, d demand) (Match, time.Time, error) {
	targets, err := inv.route(n)
	if err != nil {
		return Match{}, time.Time{}, err
	}
	inv.memory.prune(d.asked, inv.opts.Nodes)
	replies, began := inv.gather(ctx, n, targets, d)

	// A driver may have learned its scopes only from that read.
	if _, err := inv.route(n); err != nil {
		return Match{}, time.Time{}, err
	}
	m, err := decide(n, replies)
	switch {
	case err == nil:
		inv.memory.found(n, m, began)
	case d.proof && errors.Is(err, ErrNoMatch):
		inv.memory.update(n, func(r *record) { r.missing = true })
	}
	return m, began, err
}

// gather gets the replies of one or more targets at once, and says when the oldest of their reads began.
func (inv *Inventory) gather(ctx context.Context, n Node, targets []target, d demand) ([]reply, time.Time) {
	last := inv.memory.get(n).place
	replies, began := make([]reply, len(targets)), make([]time.Time, len(targets))
	answer := func(i int) {
		t := targets[i]
		if t.info.Name == last.driver {
			t.query.Ref = last.ref
		}
		replies[i], began[i] = inv.answer(ctx, t, n, d)
	}
	var wg sync.WaitGroup
	for i := 1; i < len(targets); i++ {
		wg.Go(func() { answer(i) })
	}
	answer(0)
	wg.Wait()
	return replies, slices.MinFunc(began, time.Time.Compare)
}
