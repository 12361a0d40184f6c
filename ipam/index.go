package ipam

import (
	"cmp"
	"container/list"
	"net/netip"
	"slices"
	"strings"

	"go4.org/netipx"
)

// An index is a State arranged so that no step of a reservation grows with the pool.
type index struct {
	version  string
	spec     Spec
	unusable error
	v4, v6   space

	held    map[netip.Addr]Entry
	marks   map[netip.Addr]string // on the held addresses that a Reclaim is about to free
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
		held:        make(map[netip.Addr]Entry, len(s.Held)),
		marks:       map[netip.Addr]string{},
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
		var mark string
		e.Owner.Name, mark = cutMark(e.Owner.Name)
		if x.hold(e); mark != "" {
			x.marks[e.Addr] = mark
		}
	}
	for _, e := range slices.SortedFunc(slices.Values(s.Freed), x.compareFreed) {
		if _, held := x.held[e.Addr]; held {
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

// claimed returns the addresses that the pool gives out, and those that it still holds outside its ranges.
func (x *index) claimed() ranges {
	var all ranges
	for _, s := range slices.Concat(x.v4.spans, x.v6.spans) {
		all = append(all, s.IPRange)
	}
	if int64(len(x.held)) > x.v4.used+x.v6.used {
		for a := range x.held {
			if !x.offers(a) {
				all = append(all, netipx.IPRangeFrom(a, a))
			}
		}
	}
	return all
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

// has reports whether e is held just as it is.
func (x *index) has(e Entry) bool { return x.held[e.Addr].equal(e) }

func (x *index) hold(e Entry) {
	x.forget(e.Addr)
	x.busy.add(numberOf(e.Addr))
	x.held[e.Addr] = e
	x.byOwner[e.Owner.Name] = append(x.byOwner[e.Owner.Name], e.Addr)
	if x.offers(e.Addr) {
		x.spaceOf(e.Addr).used++
	}
}

func (x *index) remember(e Entry) {
	x.forget(e.Addr)
	x.busy.add(numberOf(e.Addr))
	// A writer whose clock is ahead may have left later entries.
	el := x.history.PushBack(e)
	for el.Prev() != nil && el.Prev().Value.(Entry).Since.After(e.Since) {
		x.history.MoveBefore(el, el.Prev())
	}
	x.freed[e.Addr] = el
	x.byLastOwner[e.Owner.Name] = append(x.byLastOwner[e.Owner.Name], e.Addr)
	if x.offers(e.Addr) {
		x.spaceOf(e.Addr).remembered++
	}
}

// forget leaves a neither held nor in the history.
func (x *index) forget(a netip.Addr) {
	var count *int64
	if e, ok := x.held[a]; ok {
		delete(x.held, a)
		delete(x.marks, a)
		unlist(x.byOwner, e)
		count = &x.spaceOf(a).used
	} else if el, ok := x.freed[a]; ok {
		delete(x.freed, a)
		unlist(x.byLastOwner, x.history.Remove(el).(Entry))
		count = &x.spaceOf(a).remembered
	} else {
		return
	}
	x.busy.remove(numberOf(a))
	if x.offers(a) {
		*count--
	}
}

func unlist(m map[string][]netip.Addr, e Entry) {
	if rest := slices.DeleteFunc(m[e.Owner.Name], func(a netip.Addr) bool { return a == e.Addr }); len(rest) > 0 {
		m[e.Owner.Name] = rest
	} else {
		delete(m, e.Owner.Name)
	}
}

// unused returns the next address after the cursor that is not held, in the history or barred.
func (x *index) unused(sp *space, barred ranges) (netip.Addr, bool) {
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
		for s.Contains(from) {
			a := x.busy.gap(numberOf(from)).addr()
			if !s.Contains(a) {
				break
			}
			r := barred.around(a)
			if !r.IsValid() {
				return a, true
			}
			from = r.To().Next()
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
