package instances

import (
	"slices"
	"strings"
)

// An index finds, among the VMs of one read, those that are worth weighing for a query.
type index struct {
	vms    []Instance
	byTerm map[string][]int32
}

func newIndex(info *Info, vms []Instance) *index {
	x := &index{byTerm: make(map[string][]int32, 4*len(vms))}
	refs := make(map[string]bool, len(vms))
	for _, in := range vms {
		// Searches overlap, and pages shift, so one VM can arrive twice.
		if in.Ref != "" && refs[in.Ref] {
			continue
		}
		refs[in.Ref] = true
		terms := slices.Concat(info.keys(&in), in.names(), []string{in.Ref})
		for _, u := range in.SystemUUIDs {
			terms = append(terms, u.String())
		}
		at := int32(len(x.vms))
		for _, term := range terms {
			term = strings.ToLower(term)
			if have := x.byTerm[term]; term != "" && (len(have) == 0 || have[len(have)-1] != at) {
				x.byTerm[term] = append(have, at)
			}
		}
		x.vms = append(x.vms, in)
	}
	return x
}

func (x *index) candidates(q Query) []*Instance {
	var found []int32
	for _, term := range []string{q.Key, q.Name, q.Ref, q.SystemUUID.String(), q.SystemUUID.Swapped().String()} {
		found = append(found, x.byTerm[strings.ToLower(term)]...)
	}
	slices.Sort(found)
	var vms []*Instance
	for _, i := range slices.Compact(found) {
		vms = append(vms, &x.vms[i])
	}
	return vms
}
