package ipam

import (
	"cmp"
	"maps"
	"net/netip"
	"time"
)

// A sighting is an entry with no usable time whose owner was found gone.
type sighting struct {
	owner string
	addr  netip.Addr
}

// served records that an owner is being given its address, which shows that it exists whatever Gone has said.
func (p *Pool) served(x *index, owner string) {
	p.mu.Lock()
	defer p.mu.Unlock()
	for _, a := range x.byOwner[owner] {
		delete(p.sightings, sighting{owner, a})
	}
}

// ripe updates the sightings, and parts the orphans into those that date from before cutoff and the rest.
func (p *Pool) ripe(x *index, orphans, living []Entry, cutoff time.Time) (due, waiting []Entry) {
	p.mu.Lock()
	defer p.mu.Unlock()
	maps.DeleteFunc(p.sightings, func(s sighting, _ time.Time) bool {
		e, held := x.held[s.addr]
		return !held || e.Owner.Name != s.owner
	})
	for _, e := range living {
		delete(p.sightings, sighting{e.Owner.Name, e.Addr})
	}
	for _, e := range orphans {
		since := e.Since
		// A time in the future is from a wrong clock, and says nothing of the entry's age.
		if s := (sighting{e.Owner.Name, e.Addr}); since.IsZero() || since.After(time.Now()) {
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
