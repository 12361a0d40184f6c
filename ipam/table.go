package ipam

import "net/netip"

// A table holds entries by address, with neighbours side by side. Addresses are given out in runs,
// and a plain map would scatter a run, so that in a large pool each step missed the CPU's cache.
type table struct {
	pages map[number]*page
	len   int
}

type page struct {
	slots [64]*Entry
	len   int
}

func (t *table) get(a netip.Addr) (Entry, bool) {
	word, bit := numberOf(a).split()
	if p := t.pages[word]; p != nil && p.slots[bit] != nil {
		return *p.slots[bit], true
	}
	return Entry{}, false
}

func (t *table) set(e Entry) {
	if t.pages == nil {
		t.pages = map[number]*page{}
	}
	word, bit := numberOf(e.Addr).split()
	p := t.pages[word]
	if p == nil {
		p = &page{}
		t.pages[word] = p
	}
	if p.slots[bit] == nil {
		p.len++
		t.len++
	}
	p.slots[bit] = &e
}

func (t *table) remove(a netip.Addr) {
	word, bit := numberOf(a).split()
	p := t.pages[word]
	if p == nil || p.slots[bit] == nil {
		return
	}
	p.slots[bit] = nil
	t.len--
	if p.len--; p.len == 0 {
		delete(t.pages, word)
	}
}

// all yields the entries in no order.
func (t *table) all(yield func(Entry) bool) {
	for _, p := range t.pages {
		for _, e := range &p.slots {
			if e != nil && !yield(*e) {
				return
			}
		}
	}
}
