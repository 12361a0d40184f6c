package nutanix

import (
	"context"
	"errors"
	"fmt"
	"maps"
	"strings"

	"github.com/providerkit/providerkit/instances"
	"github.com/providerkit/providerkit/version"
)

const (
	// vmsPerSearch is how many VMs can be listed twice for less than one search's filters cost.
	vmsPerSearch = 200
	// censusLimit keeps both listings well within a scan's timeout, at two reads a second.
	censusLimit = 3000
)

// A census is the listings that the searches of one round share. The zero value has none.
type census struct {
	version  version.Version
	main, v3 listing
	tooMany  bool
}

// A listing finds VMs by any of their identities.
type listing struct {
	byTerm map[string][]vm
	// whole says that no VM was skipped between pages. A skip takes a change in the list,
	// after which a second reading differs from the first, or a VM shows twice.
	whole bool
}

// Scan implements [instances.Scanner]. Each search still asks both APIs for its VM by ID. The rest,
// by name, BIOS UUID and attribute, comes from listings if those are cheaper and known to be whole.
func (d *Driver) Scan(ctx context.Context, searches int) (instances.FindFunc, error) {
	worthwhile := min(searches*vmsPerSearch, censusLimit)
	shared, err := withGeneration(ctx, d, func(g generation) (c census, err error) {
		c.version = g.version
		c.main, err = readListing(ctx, g.main, max(worthwhile, scanLimit), worthwhile)
		if c.tooMany = errors.Is(err, errTooMany); c.tooMany {
			return c, nil
		}
		if c.main.whole && g.hasV4() {
			// If this fails, each search asks v3 itself, and says why.
			c.v3, _ = readListing(ctx, v3VMs{d.client}, worthwhile, worthwhile)
		}
		return c, err
	})
	if err != nil {
		return nil, fmt.Errorf("listing VMs: %w", err)
	}
	return func(ctx context.Context, q instances.Query) ([]instances.Instance, error) {
		return d.find(ctx, q, shared)
	}, nil
}

// readListing reads at most so many VMs, and reads them again if they are no more than twice.
func readListing(ctx context.Context, api vmAPI, most, twice int) (listing, error) {
	vms, err := api.list(ctx, "", most)
	if err != nil {
		return listing{}, err
	}
	l := listing{byTerm: map[string][]vm{}}
	if len(vms) <= twice {
		again, err := api.list(ctx, "", most)
		if err != nil {
			return listing{}, err
		}
		ids := extIDs(vms)
		l.whole = len(ids) == len(vms) && len(again) == len(vms) && maps.Equal(ids, extIDs(again))
	}
	for _, v := range vms {
		terms := []string{v.extID, v.id(), v.name}
		for _, u := range v.systemUUIDs() {
			terms = append(terms, u.String())
		}
		for _, term := range terms {
			l.byTerm[strings.ToLower(term)] = append(l.byTerm[strings.ToLower(term)], v)
		}
	}
	delete(l.byTerm, "")
	return l, nil
}

func extIDs(vms []vm) map[string]bool {
	ids := make(map[string]bool, len(vms))
	for _, v := range vms {
		ids[v.extID] = true
	}
	return ids
}

func (l listing) near(q instances.Query) (vms []vm) {
	for _, term := range []string{q.Key, q.Ref, q.Name, q.LastName, q.SystemUUID.String(), q.SystemUUID.Swapped().String()} {
		vms = append(vms, l.byTerm[strings.ToLower(term)]...)
	}
	return vms
}
