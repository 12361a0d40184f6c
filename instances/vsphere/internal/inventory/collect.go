package inventory

import (
	"context"
	"errors"
	"fmt"
	"slices"

	"github.com/go-logr/logr"
	"github.com/vmware/govmomi/vim25"
	"github.com/vmware/govmomi/vim25/types"

	"github.com/providerkit/providerkit/instances/vsphere/internal/connect"
	"github.com/providerkit/providerkit/instances/vsphere/internal/translate"
)

// collect adds the whole result of specs to tree.
func collect(ctx context.Context, c *vim25.Client, tree translate.Tree, specs ...types.PropertyFilterSpec) error {
	return connect.Retrieve(ctx, c, specs, tree.Add)
}

// readVMs adds VMs and all that is above them to tree. It leaves out those that vCenter says are deleted.
func readVMs(ctx context.Context, c *vim25.Client, tree translate.Tree, refs []translate.Ref) error {
	refs = slices.DeleteFunc(slices.Clone(refs), func(ref translate.Ref) bool { return tree[ref] != nil })
	for len(refs) > 0 {
		err := collect(ctx, c, tree, filters(refs, translate.VMProperties, upward())...)
		if fault, ok := connect.AsFault[*types.ManagedObjectNotFound](err); ok {
			if i := slices.Index(refs, translate.Key(fault.Obj)); i >= 0 {
				refs = slices.Delete(refs, i, i+1)
				continue
			}
		}
		if err != nil {
			return fmt.Errorf("reading %v: %w", refs, err)
		}
		if i := slices.IndexFunc(refs, func(ref translate.Ref) bool { return tree[ref] == nil }); i >= 0 {
			return fmt.Errorf("reading %v: the reply leaves it out", refs[i])
		}
		break
	}
	return nil
}

// readMetadata adds cloud-init's metadata to the VMs whose choice of address it could change.
func readMetadata(ctx context.Context, c *vim25.Client, tree translate.Tree, vms []*translate.Entity) error {
	var objects []types.ObjectSpec
	for _, vm := range vms {
		if vm.HasRivalAddresses() {
			objects = append(objects, types.ObjectSpec{Obj: vm.Ref})
		}
	}
	if len(objects) == 0 {
		return nil
	}
	read := func(paths ...string) error {
		return collect(ctx, c, tree, types.PropertyFilterSpec{
			ObjectSet: objects, PropSet: []types.PropertySpec{{Type: translate.TypeVM, PathSet: paths}},
			ReportMissingObjectsInResults: types.New(true),
		})
	}
	err := read(translate.MetadataProperties...)
	if connect.HasFault[*types.InvalidProperty](err) {
		err = read("config.extraConfig")
	}
	if err != nil {
		return fmt.Errorf("reading guestinfo: %w", err)
	}
	return nil
}

// readDevices adds the NICs and networks of the VMs whose guests do not say which network each is on.
func readDevices(ctx context.Context, c *vim25.Client, tree translate.Tree, vms []*translate.Entity) error {
	spec := types.PropertyFilterSpec{
		PropSet: []types.PropertySpec{
			{Type: translate.TypeVM, PathSet: []string{translate.DevicesProperty, "network"}},
			{Type: "Network", PathSet: []string{"name", "summary"}},
		},
		ReportMissingObjectsInResults: types.New(true),
	}
	for _, vm := range vms {
		if vm.HasUnnamedNetwork() {
			spec.ObjectSet = append(spec.ObjectSet, types.ObjectSpec{
				Obj: vm.Ref, Skip: types.New(false), SelectSet: []types.BaseSelectionSpec{step("", translate.TypeVM, "network")},
			})
		}
	}
	if len(spec.ObjectSet) == 0 {
		return nil
	}
	if err := collect(ctx, c, tree, spec); err != nil {
		return fmt.Errorf("reading the VMs' devices: %w", err)
	}
	return nil
}

var errNoDatacenter = errors.New("missing datacenter")

// datacenters returns the configured datacenters, or all. One that cannot be seen is an
// errNoDatacenter, which comes with the others.
func (r *Reader) datacenters(ctx context.Context, c *vim25.Client) ([]translate.Datacenter, error) {
	tree := translate.Tree{}
	folders := []types.BaseSelectionSpec{step("children", translate.TypeFolder, "childEntity", "children")}
	if err := collect(ctx, c, tree, filters([]translate.Ref{c.ServiceContent.RootFolder}, nil, folders)...); err != nil {
		return nil, fmt.Errorf("listing datacenters: %w", err)
	}
	var chosen []translate.Datacenter
	var seen []string
	for _, e := range tree.All(translate.TypeDatacenter) {
		dc, ok := tree.Datacenter(e.Ref)
		if seen = append(seen, dc.Path); ok && r.covers(dc) {
			chosen = append(chosen, dc)
		}
	}
	for _, name := range r.opts.Datacenters {
		if !slices.ContainsFunc(chosen, func(dc translate.Datacenter) bool { return dc.Is(name) }) {
			return chosen, fmt.Errorf("%w: %q does not exist, or the account may see only %q", errNoDatacenter, name, seen)
		}
	}
	if len(chosen) == 0 {
		return nil, fmt.Errorf("%w: the account sees none; check its permissions", errNoDatacenter)
	}
	return chosen, nil
}

func (r *Reader) covers(dc translate.Datacenter) bool {
	return len(r.opts.Datacenters) == 0 || slices.ContainsFunc(r.opts.Datacenters, dc.Is)
}

// readAll reads some properties of every VM in the configured datacenters, and takes further steps from each.
// It makes no view, so it leaves nothing behind in the session.
//
// If only some of the datacenters can be read, it returns their tree beside the error.
func (r *Reader) readAll(ctx context.Context, c *vim25.Client, properties []string, further []types.BaseSelectionSpec) (translate.Tree, error) {
	datacenters, gap := r.datacenters(ctx, c)
	if len(datacenters) == 0 {
		return nil, gap
	}
	var roots []translate.Ref
	for _, dc := range datacenters {
		roots = append(roots, dc.Ref)
	}
	tree := translate.Tree{}
	if err := collect(ctx, c, tree, filters(roots, properties, downward(further))...); err != nil {
		return nil, fmt.Errorf("listing VMs: %w", err)
	}
	folders, open := tree.All(translate.TypeFolder), 0
	for _, dc := range datacenters {
		if slices.ContainsFunc(folders, func(f *translate.Entity) bool { return f.Parent == dc.Ref }) {
			open++
		} else if gap == nil {
			gap = fmt.Errorf("listing VMs: the account cannot see into datacenter %q", dc.Path)
		}
	}
	if open == 0 {
		return nil, gap
	}
	return tree, gap
}

// readVisible is readAll for a read that proves no absence, and so can pass over a datacenter.
func (r *Reader) readVisible(ctx context.Context, c *vim25.Client, properties []string, further []types.BaseSelectionSpec) (translate.Tree, error) {
	tree, gap := r.readAll(ctx, c, properties, further)
	if tree == nil {
		return nil, gap
	}
	if known := r.hasGap.Swap(gap != nil); gap != nil && !known {
		logr.FromContextOrDiscard(ctx).Error(gap, "Passing over a datacenter; no Node is deleted until that is mended", "driver", r.opts.Info.Name)
	}
	return tree, nil
}
