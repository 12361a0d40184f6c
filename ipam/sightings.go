package ipam

import (
	"cmp"
	"maps"
	"net/netip"
	"slices"
	"time"
)

// A sighting is an entry with no time whose owner was found gone.
type sighting struct {
	owner string
	addr  netip.Addr
}

// served records that an owner is being given its address, which shows that it exists whatever Gone
// has said. Such an answer writes nothing, so the store cannot tell Reclaim of it.
func (p *Pool) served(x *index, owner string) {
	p.mu.Lock()
	defer p.mu.Unlock()
	for _, r := range p.reclaims {
		r.spared[owner] = true
	}
	if len(p.sightings) > 0 {
		for _, a := range x.byOwner[owner] {
			delete(p.sightings, sighting{owner, a})
		}
	}
}

// watch has r told of each owner that is served, until stop is called.
func (p *Pool) watch(r *reclaim) (stop func()) {
	p.mu.Lock()
	defer p.mu.Unlock()
	r.spared, p.reclaims = map[string]bool{}, append(p.reclaims, r)
	return func() {
		p.mu.Lock()
		defer p.mu.Unlock()
		p.reclaims = slices.DeleteFunc(p.reclaims, func(other *reclaim) bool { return other == r })
	}
}

// stands reports whether nothing has shown e's owner to exist since r found it gone.
func (r *reclaim) stands(e Entry) bool {
	r.pool.mu.Lock()
	defer r.pool.mu.Unlock()
	_, seen := r.pool.sightings[sighting{e.Owner.Name, e.Addr}]
	return !r.spared[e.Owner.Name] && (seen || !e.Since.IsZero())
}

// ripe updates the sightings, and parts the orphans into those that date from before cutoff and the rest.
func (p *Pool) ripe(x *index, orphans, living []Entry, cutoff time.Time) (due, waiting []Entry) {
	p.mu.Lock()
	defer p.mu.Unlock()
	maps.DeleteFunc(p.sightings, func(s sighting, _ time.Time) bool {
		e, held := x.held.get(s.addr)
		return !held || e.Owner.Name != s.owner
	})
	for _, e := range living {
		delete(p.sightings, sighting{e.Owner.Name, e.Addr})
	}
	for _, e := range orphans {
		since := e.Since
		if s := (sighting{e.Owner.Name, e.Addr}); since.IsZero() {
			since = cmp.Or(p.sightings[s], time.Now())
			p.sightings[s] = since
		}
		if since.After(cutoff) {
			waiting = append(waiting, e)
		} else {
			due = append(due, e)
		}
	}
	return due, waiting
}
