package vsphereprovision

import (
	"context"
	"fmt"
	"slices"
	"strings"

	"github.com/vmware/govmomi/vim25/types"

	"github.com/providerkit/providerkit/instances/provision"
	"github.com/providerkit/providerkit/instances/vsphere/internal/translate"
)

// A catalog has the names of one datacenter's objects. It takes one request, where govmomi's finder takes
// several for each name and reads the name as a pattern.
type catalog struct {
	tree       translate.Tree
	datacenter translate.Datacenter
}

// A kind is what a field of the Spec can name.
type kind struct {
	noun, reason string
	types        []string
}

var (
	kindTemplate  = kind{"template", ReasonTemplateNotFound, []string{typeVM}}
	kindFolder    = kind{"VM folder", ReasonFolderNotFound, []string{translate.TypeFolder}}
	kindPool      = kind{"resource pool", ReasonResourcePoolNotFound, []string{"ResourcePool", "ComputeResource", "ClusterComputeResource"}}
	kindDatastore = kind{"datastore", ReasonDatastoreNotFound, []string{"Datastore"}}
	kindNetwork   = kind{"network", ReasonNetworkNotFound, []string{"Network", "DistributedVirtualPortgroup", "OpaqueNetwork"}}
)

// readCatalog reads the datacenters, their folders, and the objects of some more types.
func (c call) readCatalog(ctx context.Context, more ...string) (catalog, error) {
	var properties []types.PropertySpec
	for _, kind := range append(more, translate.TypeFolder, translate.TypeDatacenter) {
		properties = append(properties, types.PropertySpec{Type: kind, PathSet: translate.EntityProperties})
	}
	tops := []string{"vmFolder"}
	if len(more) > 0 {
		tops = append(tops, "hostFolder", "datastoreFolder", "networkFolder")
	}
	steps := []types.BaseSelectionSpec{
		follow("children", translate.TypeFolder, "childEntity", append(tops, "children", "rootPool")...),
		follow("rootPool", "ComputeResource", "resourcePool", "pools"),
		follow("pools", "ResourcePool", "resourcePool", "pools"),
	}
	for _, top := range tops {
		steps = append(steps, follow(top, translate.TypeDatacenter, top, "children"))
	}
	tree, err := c.browse(ctx, c.client.ServiceContent.RootFolder, properties, steps...)
	if err != nil {
		return catalog{}, err
	}
	cat := catalog{tree: tree}
	cat.datacenter, err = chooseDatacenter(cat.tree, c.reader.Options().Datacenters, c.spec.Datacenter)
	return cat, err
}

// chooseDatacenter keeps to the driver's, since it would not find a VM in any other.
func chooseDatacenter(tree translate.Tree, drivers []string, wanted string) (translate.Datacenter, error) {
	var chosen []translate.Datacenter
	var known []string
	for _, e := range tree.All(translate.TypeDatacenter) {
		if dc, ok := tree.Datacenter(e.Ref); ok && (len(drivers) == 0 || slices.ContainsFunc(drivers, dc.Is)) {
			if known = append(known, dc.Path); wanted == "" || wanted == dc.Name || strings.Trim(wanted, "/") == dc.Path {
				chosen = append(chosen, dc)
			}
		}
	}
	switch len(chosen) {
	case 0:
		return translate.Datacenter{}, problem(ReasonDatacenterNotFound, "datacenter %q is not among the driver's, which are %s", wanted, list(known))
	case 1:
		return chosen[0], nil
	}
	return translate.Datacenter{}, problem(provision.ReasonInvalidSpec, "the spec must choose one of the datacenters %s", list(known))
}

// path returns an inventory path, such as "/dc1/vm/templates/ubuntu".
func (c catalog) path(r ref) (path string) {
	for _, e := range c.tree.Chain(r) {
		if e.Parent.Value != "" {
			path = "/" + e.Name + path
		}
	}
	return path
}

func (c catalog) vmFolderPath() string { return "/" + c.datacenter.Path + "/vm" }

// all returns the datacenter's objects of a kind.
func (c catalog) all(k kind) (refs []ref) {
	for _, t := range k.types {
		for _, e := range c.tree.All(t) {
			dc, _ := c.tree.Datacenter(e.Ref)
			if dc.Ref == c.datacenter.Ref && (t != translate.TypeFolder || strings.HasPrefix(c.path(e.Ref)+"/", c.vmFolderPath()+"/")) {
				refs = append(refs, e.Ref)
			}
		}
	}
	return refs
}

func (c catalog) find(k kind, name string) (ref, error) {
	wanted := strings.TrimSuffix(name, "/")
	return c.one(k, name, slices.DeleteFunc(c.all(k), func(r ref) bool {
		path := c.path(r)
		return path != wanted && !strings.HasSuffix(path, "/"+wanted)
	}))
}

func (c catalog) one(k kind, name string, matches []ref) (ref, error) {
	switch len(matches) {
	case 0:
		return ref{}, problem(k.reason, "%s %q does not exist in datacenter %q, or the account may not see it", k.noun, name, c.datacenter.Path)
	case 1:
		return matches[0], nil
	}
	return ref{}, problem(provision.ReasonInvalidSpec, "%s %q could be any of %s; give its path", k.noun, name, c.describe(matches))
}

func (c catalog) folder(name string) (ref, error) {
	if name == "" {
		name = c.vmFolderPath()
	}
	return c.find(kindFolder, name)
}

func (c catalog) pool(name string) (found ref, err error) {
	if name != "" {
		if found, err = c.find(kindPool, name); err != nil || found.Type == "ResourcePool" {
			return found, err
		}
	}
	roots := slices.DeleteFunc(c.all(kindPool), func(r ref) bool {
		parent := c.tree[r].Parent
		return r.Type != "ResourcePool" || !strings.HasSuffix(parent.Type, "ComputeResource") || (name != "" && parent != found)
	})
	if len(roots) > 1 {
		return ref{}, problem(provision.ReasonInvalidSpec, "the spec must choose a resource pool, such as one of %s", c.describe(roots))
	}
	return c.one(kindPool, name, roots)
}

func (c catalog) describe(refs []ref) string {
	names := make([]string, len(refs))
	for i, r := range refs {
		if names[i] = c.path(r); names[i] == "" {
			names[i] = r.Value
		}
	}
	return list(names)
}

func list(names []string) string {
	const most = 10
	if slices.Sort(names); len(names) > most {
		return fmt.Sprintf("%q and %d more", names[:most], len(names)-most)
	}
	return fmt.Sprintf("%q", names)
}
