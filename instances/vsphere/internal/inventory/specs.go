package inventory

import (
	"slices"

	"github.com/vmware/govmomi/vim25/types"

	"github.com/providerkit/providerkit/instances/vsphere/internal/translate"
)

// filters asks for the roots and all that steps reach from them. Each root has a filter of its
// own, since the names of steps have to be unique within one.
func filters(roots []translate.Ref, vmProperties []string, steps []types.BaseSelectionSpec) []types.PropertyFilterSpec {
	properties := []types.PropertySpec{{Type: translate.TypeVM, PathSet: vmProperties}}
	for _, kind := range []string{translate.TypeFolder, translate.TypeDatacenter, "HostSystem", "ComputeResource", "ResourcePool"} {
		properties = append(properties, types.PropertySpec{Type: kind, PathSet: translate.EntityProperties})
	}
	var specs []types.PropertyFilterSpec
	for _, root := range roots {
		specs = append(specs, types.PropertyFilterSpec{
			PropSet:   properties,
			ObjectSet: []types.ObjectSpec{{Obj: root, Skip: types.New(false), SelectSet: steps}},
		})
	}
	return specs
}

// step follows one property of one type of object, and then the named steps.
func step(name, kind, path string, then ...string) *types.TraversalSpec {
	s := &types.TraversalSpec{SelectionSpec: types.SelectionSpec{Name: name}, Type: kind, Path: path, Skip: types.New(false)}
	for _, next := range then {
		s.SelectSet = append(s.SelectSet, &types.SelectionSpec{Name: next})
	}
	return s
}

// upward leads from a VM to the root: through its folder or vApp, its host and its resource pool.
func upward() []types.BaseSelectionSpec {
	return []types.BaseSelectionSpec{
		step("parent", "ManagedEntity", "parent", "parent"),
		step("vApp", translate.TypeVM, "parentVApp", "parent"),
		step("host", translate.TypeVM, "runtime.host", "parent"),
		step("pool", translate.TypeVM, "resourcePool", "parent"),
	}
}

// downward leads from a datacenter to its VMs, in folders and vApps at any depth, and then further.
//
// A vApp inside another is in no folder, so those are reached from the clusters. Going on from a folder's
// children instead would lead govmomi's simulator, which ignores a step's type, from each VM into its pool.
func downward(further []types.BaseSelectionSpec) []types.BaseSelectionSpec {
	var fromVM []string
	for _, s := range further {
		fromVM = append(fromVM, s.GetSelectionSpec().Name)
	}
	return slices.Concat(further, []types.BaseSelectionSpec{
		step("vmFolder", translate.TypeDatacenter, "vmFolder", "children"),
		step("children", translate.TypeFolder, "childEntity", append([]string{"children", "vAppVMs"}, fromVM...)...),
		step("vAppVMs", "VirtualApp", "vm", fromVM...),
		unreported(step("hostFolder", translate.TypeDatacenter, "hostFolder", "clusters")),
		unreported(step("clusters", translate.TypeFolder, "childEntity", "clusters", "rootPool")),
		unreported(step("rootPool", "ComputeResource", "resourcePool", "pools")),
		unreported(step("pools", "ResourcePool", "resourcePool", "pools", "vAppVMs")),
	})
}

func unreported(s *types.TraversalSpec) *types.TraversalSpec {
	s.Skip = types.New(true)
	return s
}
