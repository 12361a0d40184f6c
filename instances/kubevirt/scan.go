package kubevirt

import (
	"context"
	"errors"
	"slices"
	"strings"

	"github.com/providerkit/providerkit/instances"
)

// Scan implements [instances.Scanner]. The searches share one reading of the namespace.
func (d *Driver) Scan(ctx context.Context, _ int) (instances.FindFunc, error) {
	all, err := d.snapshot(ctx)
	if errors.Is(err, errNeverUsed) {
		// A query can show that it was, and an empty namespace is cheap to read again.
		return d.Find, nil
	}
	if err != nil {
		return nil, err
	}
	byTerm := map[string][]int{}
	for i, m := range all {
		for _, term := range m.terms() {
			byTerm[strings.ToLower(term)] = append(byTerm[strings.ToLower(term)], i)
		}
	}
	delete(byTerm, "")
	return func(ctx context.Context, q instances.Query) ([]instances.Instance, error) {
		if q.Key == "" || (d.cfg.harvester() && !isUID(q.Key)) {
			// These searches ask the guests too.
			return d.Find(ctx, q)
		}
		var at []int
		for _, term := range []string{q.Key, q.Ref, q.Name, q.SystemUUID.String()} {
			at = append(at, byTerm[strings.ToLower(term)]...)
		}
		slices.Sort(at)
		var near []*machine
		for _, i := range slices.Compact(at) {
			m := *all[i] // a search writes to its machines
			m.instance.NodeNames = slices.Clone(m.instance.NodeNames)
			near = append(near, &m)
		}
		return d.findClaimed(ctx, near, q)
	}, nil
}

// terms returns all that findClaimed could know m by.
func (m *machine) terms() []string {
	terms := append([]string{m.Name(), m.instance.ProviderID.Path(), string(m.Predecessor)}, m.instance.NodeNames...)
	if u := m.FirmwareUUID(); !u.IsZero() {
		terms = append(terms, u.String(), u.Swapped().String())
	}
	if m.VMI != nil {
		terms = append(terms, string(m.VMI.UID))
	}
	return terms
}
