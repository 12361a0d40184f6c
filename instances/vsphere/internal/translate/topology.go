package translate

import (
	"errors"
	"fmt"
	"slices"
	"strings"
)

// Categories names the tag categories that give a VM's zone and region. Either may be empty.
type Categories struct{ Zone, Region string }

// A Tag is one that is attached to an entity.
type Tag struct{ Category, Name string }

// Topology is where a VM is.
type Topology struct{ Zone, Region string }

// ErrUntagged means that a chain lacks a tag, so that the next is to be tried.
var ErrUntagged = errors.New("no chain of tags gives its topology")

// Locate reads the topology from one chain, which has to supply all of it.
//
// The walk stops once it is complete, and until then a higher tag replaces a nearer one. That is
// cloud-provider-vsphere's rule, kept so that a new Node gets the same zone as its older neighbours.
func (c Categories) Locate(chain []*Entity, tags map[Ref][]Tag) (Topology, error) {
	var zones, regions []string
	for _, e := range chain {
		if names := tagNames(tags[e.Ref], c.Zone); names != nil {
			zones = names
		}
		if names := tagNames(tags[e.Ref], c.Region); names != nil {
			regions = names
		}
		if (zones == nil && c.Zone != "") || (regions == nil && c.Region != "") {
			continue
		}
		if len(zones) > 1 || len(regions) > 1 {
			return Topology{}, fmt.Errorf("its tags give the zones %q and the regions %q; leave one of each", zones, regions)
		}
		return Topology{Zone: strings.Join(zones, ""), Region: strings.Join(regions, "")}, nil
	}
	return Topology{}, ErrUntagged
}

func tagNames(tags []Tag, category string) []string {
	var names []string
	for _, tag := range tags {
		if category != "" && tag.Category == category {
			names = append(names, tag.Name)
		}
	}
	slices.Sort(names)
	return slices.Compact(names)
}

// Wanted lists the categories that are set.
func (c Categories) Wanted() []string {
	return slices.DeleteFunc([]string{c.Zone, c.Region}, func(s string) bool { return s == "" })
}
