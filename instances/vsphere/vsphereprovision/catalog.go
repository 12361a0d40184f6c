package vsphereprovision

import (
	"context"
	"fmt"
	"slices"
	"strings"

	"github.com/vmware/govmomi/find"
	"github.com/vmware/govmomi/vim25/types"

	"github.com/providerkit/providerkit/instances/provision"
	"github.com/providerkit/providerkit/instances/vsphere/internal/translate"
)

// A catalog has the names of one datacenter's objects. It takes one request, where govmomi's finder takes
// several for each name. The finder is asked only about what is no name, path or ID here.
type catalog struct {
	tree       translate.Tree
	datacenter translate.Datacenter
}

// A kind is what a field of the Spec can name.
type kind struct {
	noun, reason string
	types        []string
	// unsupported are the types that a user could well name in that field, and that cannot be used.
	unsupported []string
	// search asks govmomi's finder.
	search func(context.Context, *find.Finder, string) ([]ref, error)
}

const typePod = "StoragePod" // a datastore cluster

var (
	kindTemplate = kind{"template", ReasonTemplateNotFound, []string{typeVM}, nil, listing((*find.Finder).VirtualMachineList)}
	kindFolder   = kind{"VM folder", ReasonFolderNotFound, []string{translate.TypeFolder}, []string{typeVApp}, listing((*find.Finder).FolderList)}
	kindPool     = kind{
		"resource pool", ReasonResourcePoolNotFound, []string{typePool, typeVApp, "ComputeResource", "ClusterComputeResource"}, []string{"HostSystem"},
		either(listing((*find.Finder).ResourcePoolList), listing((*find.Finder).ComputeResourceList)),
	}
	kindDatastore = kind{
		"datastore", ReasonDatastoreNotFound, []string{typeDatastore, typePod}, nil,
		either(listing((*find.Finder).DatastoreList), listing((*find.Finder).DatastoreClusterList)),
	}
	kindNetwork = kind{
		"network", ReasonNetworkNotFound, []string{"Network", "DistributedVirtualPortgroup", "OpaqueNetwork"},
		[]string{"DistributedVirtualSwitch", "VmwareDistributedVirtualSwitch"}, listing((*find.Finder).NetworkList),
	}
)

const typePool, typeVApp, typeDatastore = "ResourcePool", "VirtualApp", "Datastore"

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
		follow("children", translate.TypeFolder, "childEntity", append(tops, "children", "rootPool", "hosts")...),
		follow("hosts", "ComputeResource", "host"),
		follow("rootPool", "ComputeResource", "resourcePool", "pools"),
		follow("pools", "ResourcePool", "resourcePool", "pools"),
	}
	for _, top := range tops {
		steps = append(steps, follow(top, translate.TypeDatacenter, top, "children"))
	}
	contents, err := c.browse(ctx, c.client.ServiceContent.RootFolder, properties, steps...)
	if err != nil {
		return catalog{}, err
	}
	cat := catalog{tree: treeOf(contents)}
	cat.datacenter, err = c.chooseDatacenter(cat.tree)
	return cat, err
}

func (c call) covers(dc translate.Datacenter) bool {
	drivers := c.reader.Options().Datacenters
	return len(drivers) == 0 || slices.ContainsFunc(drivers, dc.Is)
}

// chooseDatacenter keeps to the driver's, since it would not find a VM in any other.
func (c call) chooseDatacenter(tree translate.Tree) (translate.Datacenter, error) {
	var chosen []translate.Datacenter
	var known []string
	wanted := c.spec.Datacenter
	for _, e := range tree.All(translate.TypeDatacenter) {
		if dc, ok := tree.Datacenter(e.Ref); ok && c.covers(dc) {
			if known = append(known, dc.Path); wanted == "" || dc.Is(wanted) {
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

// all returns the datacenter's objects of some types.
func (c catalog) all(kinds []string) (refs []ref) {
	for _, t := range kinds {
		for _, e := range c.tree.All(t) {
			dc, _ := c.tree.Datacenter(e.Ref)
			if dc.Ref == c.datacenter.Ref && (t != translate.TypeFolder || strings.HasPrefix(c.path(e.Ref)+"/", c.vmFolderPath()+"/")) {
				refs = append(refs, e.Ref)
			}
		}
	}
	return refs
}

// named returns the objects that have a name, the end of a path, or a managed object ID.
func (c catalog) named(kinds []string, name string) []ref {
	wanted := strings.TrimSuffix(name, "/")
	return slices.DeleteFunc(c.all(kinds), func(r ref) bool {
		path := c.path(r)
		return path != wanted && !strings.HasSuffix(path, "/"+wanted) && name != r.String() && name != r.Value
	})
}

func (c catalog) one(k kind, name string, matches []ref) (ref, error) {
	switch len(matches) {
	case 0:
		return ref{}, problem(k.reason, "%s %q does not exist in datacenter %q, or the account may not see it", k.noun, name, c.datacenter.Path)
	case 1:
		return matches[0], nil
	}
	return ref{}, problem(provision.ReasonInvalidSpec, "%s %q could be any of %s; give one of those IDs, or a path that only one has", k.noun, name, c.describe(matches))
}

// describe gives IDs too, since NSX lets two port groups have one path.
func (c catalog) describe(refs []ref) string {
	names := make([]string, len(refs))
	for i, r := range refs {
		names[i] = strings.TrimSpace(c.path(r) + " (" + translate.Key(r).String() + ")")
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
