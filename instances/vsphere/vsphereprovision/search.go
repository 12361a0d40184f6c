package vsphereprovision

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"

	"github.com/vmware/govmomi/vim25/methods"
	"github.com/vmware/govmomi/vim25/types"

	"github.com/providerkit/providerkit/instances"
	"github.com/providerkit/providerkit/instances/provision"
	"github.com/providerkit/providerkit/instances/vsphere/internal/translate"
	"github.com/providerkit/providerkit/providerid"
)

// identified returns the VMs with the providerID or the mark's instance UUID, and any that cannot be ruled out.
func (c call) identified(ctx context.Context, key string) (found []sighting, err error) {
	if key != "" {
		if found, err = c.search(ctx, key, found); err != nil {
			return nil, err
		}
	}
	return c.marked(ctx, key, found)
}

// everywhere reads the marked VMs afresh, and adds those that hold, or may have held, the machine's name.
// unseen says why the machine's VM could be missing from them and yet exist.
func (c call) everywhere(ctx context.Context, key string, earlier []sighting) (found []sighting, unseen *provision.Problem, err error) {
	if found, err = c.marked(ctx, key, nil); err != nil {
		return nil, nil, err
	}
	for _, s := range earlier {
		// With no key, all came from the mark, and one that is missing now went with a failed clone.
		if key != "" && !has(found, s.Instance.Ref) {
			found = append(found, s)
		}
	}

	cat, err := c.readCatalog(ctx)
	var folder ref
	if err == nil {
		folder, err = c.folder(ctx, cat)
	}
	var unresolved *provision.Problem
	switch {
	case err == nil:
		found, err = c.namesake(ctx, key, found, folder)
	case errors.As(err, &unresolved):
		err = nil
	}
	if err != nil || slices.ContainsFunc(found, func(s sighting) bool { return c.isOurs(s) || s.HasProviderID || s.Instance.ProviderID.IsZero() }) {
		return found, nil, err
	}

	switch {
	case key != "":
		if found, err = c.lastSeen(ctx, key, found); err == nil {
			found, err = c.inaccessible(ctx, key, found, cat, c.client.ServiceContent.RootFolder)
		}
	case unresolved == nil:
		found, err = c.inaccessible(ctx, key, found, cat, folder)
	default:
		// vCenter's index leaves out an inaccessible VM, and there is no folder to look in. A search for
		// a BIOS UUID that no VM has makes the driver check every VM's name.
		found, err = c.search(ctx, instanceUUID(c.machine.Owner), found)
	}
	if err == nil {
		unseen, err = c.unseen(ctx, cat, folder, unresolved)
	}
	return found, unseen, err
}

// unseen is nil if the account can see into the spec's folder. vCenter leaves what it may not see out of
// every search with no error, so a misspelt folder cannot be told from a hidden one.
func (c call) unseen(ctx context.Context, cat catalog, folder ref, unresolved *provision.Problem) (*provision.Problem, error) {
	const doubt = ", so the VM may be out of sight and not gone; restore the account's rights"
	switch {
	case unresolved == nil:
	case unresolved.Reason == provision.ReasonInvalidSpec: // an ambiguous name is in sight
		return nil, nil
	default:
		return &provision.Problem{Reason: unresolved.Reason, Message: unresolved.Message + doubt + " or, if there is no such thing, make it or name one that exists"}, nil
	}
	if sees, err := c.reader.Sees(ctx, folder.String()); err != nil || sees {
		return nil, err
	}
	return &provision.Problem{Reason: ReasonFolderNotFound, Message: fmt.Sprintf("the account has no role on the folder %q%s", cat.path(folder), doubt)}, nil
}

// lastSeen adds the VM at the machine's Ref. Asked for one VM, vCenter says whether it was deleted or is forbidden.
func (c call) lastSeen(ctx context.Context, key string, found []sighting) ([]sighting, error) {
	if c.machine.Ref == "" {
		return found, nil
	}
	found, err := c.add(ctx, key, found, ref{Type: typeVM, Value: c.machine.Ref}, nil)
	if err != nil {
		return nil, fmt.Errorf("the VM may be out of sight and not gone; see that the account has a role on it: %w", err)
	}
	return found, nil
}

func (c call) namesake(ctx context.Context, key string, found []sighting, folder ref) ([]sighting, error) {
	res, err := methods.FindChild(ctx, c.client, &types.FindChild{This: *c.client.ServiceContent.SearchIndex, Entity: folder, Name: c.machine.Name})
	if err != nil {
		return nil, fmt.Errorf("searching for the name %q: %w", c.machine.Name, err)
	}
	if res.Returnval == nil || res.Returnval.Type != typeVM {
		return found, nil
	}
	return c.add(ctx, key, found, *res.Returnval, nil)
}

const vmxProperty = "summary.config.vmPathName"

// inaccessible adds the VMs under root that have lost their files and could be the machine's. Such a VM
// has no UUID, and its host may call it by its .vmx file, or "Unknown". The latter could be anybody's,
// so it stops no new machine. One that an operator renamed still has the machine's name in its path.
func (c call) inaccessible(ctx context.Context, key string, found []sighting, cat catalog, root ref) ([]sighting, error) {
	properties := []types.PropertySpec{{Type: typeVM, PathSet: slices.Concat(translate.IdentityProperties, []string{"parent", vmxProperty})}}
	contents, err := c.browse(ctx, root, properties, follow("vApp", "VirtualApp", "vm"),
		follow("children", translate.TypeFolder, "childEntity", "children", "vmFolder", "vApp"), follow("vmFolder", translate.TypeDatacenter, "vmFolder", "children"))
	tree := treeOf(contents)
	for i := 0; i < len(contents) && err == nil; i++ {
		vm := tree[translate.Key(contents[i].Obj)]
		if dc, known := cat.tree.Datacenter(vm.Parent); !vm.UUID.IsZero() || (known && !c.covers(dc)) {
			continue
		}
		filed := slices.ContainsFunc(contents[i].PropSet, func(p types.DynamicProperty) bool {
			file, _ := p.Val.(string)
			_, stem := split(file)
			return p.Name == vmxProperty && strings.EqualFold(stem, c.machine.Name)
		})
		if filed || vm.NamedLike(c.machine.Name) || (key != "" && vm.Nameless()) {
			found, err = c.add(ctx, key, found, vm.Ref, nil)
		}
	}
	return found, err
}

func (c call) marked(ctx context.Context, key string, found []sighting) ([]sighting, error) {
	refs, err := c.byUUID(ctx, instanceUUID(c.machine.Owner), true)
	for i := 0; i < len(refs) && err == nil; i++ {
		found, err = c.add(ctx, key, found, refs[i], nil)
	}
	return found, err
}

// search adds what the driver finds for a key, since its miss is a proof.
func (c call) search(ctx context.Context, key string, found []sighting) ([]sighting, error) {
	all, err := c.reader.Find(ctx, instances.Query{Key: key, Name: c.machine.Name})
	for i := 0; i < len(all) && err == nil; i++ {
		// The driver also offers VMs whose guests merely have the name.
		if in := all[i]; in.ProviderID.IsZero() || hasKey(in, key) {
			found, err = c.add(ctx, key, found, ref{Type: typeVM, Value: in.Ref}, &in)
		}
	}
	return found, err
}

func has(found []sighting, vm string) bool {
	return slices.ContainsFunc(found, func(s sighting) bool { return s.Instance.Ref == vm })
}

func hasKey(in instances.Instance, key string) bool {
	return slices.ContainsFunc(in.SystemUUIDs, func(u providerid.UUID) bool { return u.String() == key || u.Swapped().String() == key })
}
