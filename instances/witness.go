package instances

import (
	"cmp"
	"context"
	"errors"
	"slices"
	"time"

	"github.com/providerkit/providerkit/instances/internal/judge"
	"github.com/providerkit/providerkit/internal/order"
)

// witnessTries bounds the Nodes tried as witness of one site in one round.
const witnessTries = 4

// corroborate adds to each miss what says whether it can be believed.
func (inv *Inventory) corroborate(ctx context.Context, targets []target, missed []*suspect) {
	now := time.Now()
	var searched, missing time.Time
	for _, s := range missed {
		searched, missing = later(searched, s.seen.Began), later(missing, cmp.Or(s.missing, s.seen.Began))
	}
	// A witness is read after the searches, unless one listing is both.
	fresh := demand{notBefore: searched, proof: true}
	if slices.ContainsFunc(targets, func(t target) bool { return !t.info.AlwaysList }) {
		fresh.notBefore = now
	}
	recent := now.Add(-inv.opts.MaxAge)
	neighbours := inv.neighbours(targets)
	hold := inv.checkReady(ctx, neighbours, parallel(targets), demand{notBefore: missing, began: recent, ended: recent}, fresh)

	visible, tried := map[judge.Site]bool{}, map[judge.Site]error{}
	for _, s := range missed {
		last := inv.memory.get(s.Node).place
		s.seen.Visible, s.cause = visible, hold
		if s.ProviderID != "" {
			s.homes = homes(last, s.targets)
		}
		for _, home := range s.homes {
			if s.cause != nil {
				break
			}
			if _, ok := tried[home]; !ok {
				tried[home] = inv.findWitness(ctx, neighbours, home, fresh, visible)
			}
			if s.cause = tried[home]; !visible[home] && !errors.As(s.cause, new(*HeldError)) {
				// A neighbour that cannot be read, as when its VM is hidden, does not outweigh the platform's word.
				if err := inv.askPlatform(ctx, s, home, last); err != nil || slices.Contains(s.seen.Vouched, home) {
					s.cause = err
				}
			}
		}
		if s.seen.ReadyMissing = errors.As(s.cause, new(*HeldError)); s.cause != nil && !s.seen.ReadyMissing {
			s.seen.Result = judge.Failed
		}
	}
}

// homes returns the sites that must be in sight: where the VM was last seen, or else all of every target.
func homes(last Place, targets []target) (sites []judge.Site) {
	if last.Driver != "" {
		return []judge.Site{{Driver: last.Driver, Scope: last.Scope, API: last.API}}
	}
	for _, t := range targets {
		sites = append(sites, judge.Site{Driver: t.info.Name})
	}
	return sites
}

// shows returns the sites that a VM seen at p shows to be in sight.
func (inv *Inventory) shows(p Place) []judge.Site {
	sites := homes(p, nil)
	if e := inv.endpoint(p.Driver); e != nil && e.info.OneScope {
		sites = append(sites, judge.Site{Driver: p.Driver, API: p.API})
	}
	return sites
}

// neighbours lists the claimed Nodes of the targets, the Ready ones first and then by name.
func (inv *Inventory) neighbours(targets []target) []Node {
	neighbours := slices.DeleteFunc(slices.Clone(inv.opts.Nodes()), func(n Node) bool {
		return n.ProviderID == "" || !slices.ContainsFunc(targets, func(t target) bool { return inv.routesTo(n, t.endpoint) })
	})
	slices.SortFunc(neighbours, func(a, b Node) int { return cmp.Or(order.TrueFirst(a.Ready, b.Ready), cmp.Compare(a.Name, b.Name)) })
	return neighbours
}

// checkReady looks for the VMs of the Ready neighbours. A Ready Node has a VM, so one that the platform
// cannot find shows that the account sees only some.
func (inv *Inventory) checkReady(ctx context.Context, neighbours []Node, limit int, recent, fresh demand) error {
	ready := slices.DeleteFunc(slices.Clone(neighbours), func(n Node) bool { return !n.Ready })
	confirm := func(n Node) error {
		_, err := inv.ask(ctx, n, fresh)
		return judgeNeighbour(n, err)
	}
	for _, n := range ready {
		if inv.memory.get(n).missing {
			if err := confirm(n); err != nil {
				return err
			}
		}
	}
	// The sample brings a listing or, where the platform is too large for one, has to do.
	sample := ready[:min(len(ready), directLimit)]
	each(sample, limit, func(n Node) { _, _ = inv.ask(ctx, n, recent) })
	for i, n := range ready {
		recent.peek = i >= len(sample)
		_, err := inv.ask(ctx, n, recent)
		if errors.Is(err, ErrNoMatch) {
			err = confirm(n)
		}
		if err = judgeNeighbour(n, err); err != nil && !errors.Is(err, errUnread) {
			return err
		}
	}
	return nil
}

// findWitness marks home as visible if it finds a neighbour's VM there.
func (inv *Inventory) findWitness(ctx context.Context, neighbours []Node, home judge.Site, fresh demand, visible map[judge.Site]bool) (unread error) {
	var likely, unplaced []Node
	for _, n := range neighbours {
		switch r := inv.memory.get(n); {
		case r.missing:
		case r.place.Driver == "":
			unplaced = append(unplaced, n)
		case slices.Contains(inv.shows(r.place), home):
			likely = append(likely, n)
		}
	}
	likely = append(likely, unplaced...)
	for _, n := range likely[:min(len(likely), witnessTries)] {
		a, err := inv.ask(ctx, n, fresh)
		if err == nil && !a.Instance.ProviderID.IsZero() {
			for _, site := range inv.shows(a.place()) {
				visible[site] = true
			}
		}
		if err = judgeNeighbour(n, err); visible[home] || (err != nil && n.Ready) {
			return err
		}
		unread = cmp.Or(unread, err)
	}
	return unread
}

// askPlatform takes the platform's own word for home, where its driver can give one.
func (inv *Inventory) askPlatform(ctx context.Context, s *suspect, home judge.Site, last Place) error {
	for _, t := range s.targets {
		if witness, ok := t.driver.(Witness); ok && t.info.Name == home.Driver {
			last.Key = t.query.Key
			r := t.do(ctx, readKey{methodSees, s.key()}, func(ctx context.Context) (o outcome) {
				o.sees, o.err = witness.Sees(ctx, last)
				return o
			})
			if r.err == nil && r.sees {
				s.seen.Vouched = append(s.seen.Vouched, home)
			}
			return r.err
		}
	}
	return nil
}

// judgeNeighbour returns what the outcome of a neighbour's lookup means for the round.
func judgeNeighbour(n Node, err error) error {
	switch result := resultOf(err); {
	case result == judge.Missed && n.Ready:
		return held(HoldReadyNodeMissing, "its VM was not found, but neither was that of the Ready Node %q; check the account's permissions and the configured scopes", n.Name)
	case result == judge.Failed && !errors.Is(err, ErrNotManaged):
		return err
	}
	return nil
}
