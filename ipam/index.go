package ipam

import (
	"cmp"
	"container/list"
	"net/netip"
	"slices"
	"strings"
)

// An index is a State arranged so that no step of a reservation grows with the pool.
type index struct {
	version  string
	spec     Spec
	unusable error
	v4, v6   space

	held    table
	byOwner map[string][]netip.Addr

	history     list.List // of Entry, the longest free first
	freed       map[netip.Addr]*list.Element
	byLastOwner map[string][]netip.Addr // the latest last

	busy bitmap // held or in the history

	stored *Counters
	// stale lists held addresses that another program left in the history too.
	stale []netip.Addr
}

// A space is one family's part of a pool.
type space struct {
	spans []span
	// Of the total, used are held and remembered are in the history.
	total, used, remembered int64
	last                    netip.Addr
}

func newIndex(s State) *index {
	x := &index{
		version:     s.Version,
		spec:        s.Spec,
		stored:      s.Counters,
		byOwner:     make(map[string][]netip.Addr, len(s.Held)),
		freed:       make(map[netip.Addr]*list.Element, len(s.Freed)),
		byLastOwner: make(map[string][]netip.Addr, len(s.Freed)),
	}
	spans, err := s.Spec.spans()
	x.unusable = cmp.Or(s.Unusable, err)
	for _, part := range spans {
		sp := x.spaceOf(part.From())
		sp.spans, sp.total = append(sp.spans, part), cappedSum(sp.total, size(part.IPRange))
	}
	for _, a := range s.Last {
		x.spaceOf(a).last = a
	}
	for _, e := range s.Held {
		x.hold(e)
	}
	for _, e := range slices.SortedFunc(slices.Values(s.Freed), x.compareFreed) {
		if _, held := x.held.get(e.Addr); held {
			x.stale = append(x.stale, e.Addr)
		} else {
			x.remember(e)
		}
	}
	return x
}

// compareFreed puts the longest free first. Without times, round-robin order is the best guess.
func (x *index) compareFreed(a, b Entry) int {
	lap := func(e Entry) int {
		if x.spaceOf(e.Addr).last.Less(e.Addr) {
			return 0
		}
		return 1
	}
	return cmp.Or(a.Since.Compare(b.Since), cmp.Compare(lap(a), lap(b)), a.Addr.Compare(b.Addr))
}

func (x *index) space(f Family) *space {
	if f == IPv4 {
		return &x.v4
	}
	return &x.v6
}

func (x *index) spaceOf(a netip.Addr) *space { return x.space(familyOf(a)) }

// offers reports whether a is one of the addresses that the pool gives out.
func (x *index) offers(a netip.Addr) bool {
	return slices.ContainsFunc(x.spaceOf(a).spans, func(s span) bool { return s.Contains(a) })
}

// rangeOf is [Spec.rangeOf], without working out the defaults again for an address that the pool offers.
func (x *index) rangeOf(a netip.Addr) (Range, bool) {
	for _, s := range x.spaceOf(a).spans {
		if s.Contains(a) {
			return s.of, true
		}
	}
	return x.spec.rangeOf(a)
}

// strays returns the entries whose addresses the pool no longer offers.
func (x *index) strays() []Entry {
	if int64(x.held.len) == x.v4.used+x.v6.used {
		return nil
	}
	var strays []Entry
	for e := range x.held.all {
		if !x.offers(e.Addr) {
			strays = append(strays, e)
		}
	}
	return slices.SortedFunc(slices.Values(strays), compareAddrs)
}

func (x *index) hasFamily(f Family) bool {
	return slices.ContainsFunc(x.spec.Ranges, func(r Range) bool { return familyOf(r.Subnet.Addr()) == f })
}

func (x *index) counters() Counters {
	total := cappedSum(x.v4.total, x.v6.total)
	return Counters{Total: total, Available: total - x.v4.used - x.v6.used}
}

func (x *index) drifted() bool {
	return x.unusable == nil && x.stored != nil && *x.stored != x.counters()
}

// holder returns the owner of a, or the zero Owner.
func (x *index) holder(a netip.Addr) Owner {
	e, _ := x.held.get(a)
	return e.Owner
}

// has reports whether e is held just as it is.
func (x *index) has(e Entry) bool {
	now, held := x.held.get(e.Addr)
	return held && now.equal(e)
}

func (x *index) hold(e Entry) {
	x.occupy(e.Addr)
	x.held.set(e)
	x.byOwner[e.Owner.Name] = append(x.byOwner[e.Owner.Name], e.Addr)
	if x.offers(e.Addr) {
		x.spaceOf(e.Addr).used++
	}
}

func (x *index) remember(e Entry) {
	x.occupy(e.Addr)
	x.freed[e.Addr] = x.history.PushBack(e)
	x.byLastOwner[e.Owner.Name] = append(x.byLastOwner[e.Owner.Name], e.Addr)
	if x.offers(e.Addr) {
		x.spaceOf(e.Addr).remembered++
	}
}

// occupy readies a for a new entry.
func (x *index) occupy(a netip.Addr) {
	if !x.dropEntry(a) {
		x.busy.add(numberOf(a))
	}
}

// forget leaves a neither held nor in the history.
func (x *index) forget(a netip.Addr) {
	if x.dropEntry(a) {
		x.busy.remove(numberOf(a))
	}
}

// dropEntry reports whether a had an entry. It leaves a busy.
func (x *index) dropEntry(a netip.Addr) bool {
	if e, ok := x.held.get(a); ok {
		x.held.remove(a)
		unlist(x.byOwner, e)
		if x.offers(e.Addr) {
			x.spaceOf(e.Addr).used--
		}
		return true
	}
	el, ok := x.freed[a]
	if ok {
		delete(x.freed, a)
		unlist(x.byLastOwner, x.history.Remove(el).(Entry))
		if x.offers(a) {
			x.spaceOf(a).remembered--
		}
	}
	return ok
}

func unlist(m map[string][]netip.Addr, e Entry) {
	if rest := slices.DeleteFunc(m[e.Owner.Name], func(a netip.Addr) bool { return a == e.Addr }); len(rest) > 0 {
		m[e.Owner.Name] = rest
	} else {
		delete(m, e.Owner.Name)
	}
}

// unused returns the next address after the cursor that is neither held nor in the history.
func (x *index) unused(sp *space) (netip.Addr, bool) {
	if sp.used+sp.remembered == sp.total {
		return netip.Addr{}, false
	}
	first, from := sp.resume()
	// The first span comes up twice: from the cursor, and at the end from its start.
	for i := range len(sp.spans) + 1 {
		s := sp.spans[(first+i)%len(sp.spans)]
		if i > 0 || !s.Contains(from) {
			from = s.From()
		}
		if a := x.busy.gap(numberOf(from)).addr(); s.Contains(a) {
			return a, true
		}
	}
	return netip.Addr{}, false
}

// resume returns the span at which round robin goes on, and the address after the cursor.
func (sp *space) resume() (first int, from netip.Addr) {
	for i, s := range sp.spans {
		if !s.of.bounds().Contains(sp.last) {
			continue
		}
		if sp.last.Less(s.To()) {
			return i, sp.last.Next()
		}
		first = i + 1
	}
	return first, netip.Addr{}
}

// rangeSet spells a family's ranges as Harvester's errors do.
func (x *index) rangeSet(f Family) string {
	var parts []string
	for _, r := range x.spec.Ranges {
		if r = r.withDefaults(); familyOf(r.Start) == f {
			parts = append(parts, r.bounds().String())
		}
	}
	return strings.Join(parts, ",")
}
