package vsphereprovision_test

import (
	"context"
	"fmt"
	"testing"

	"github.com/vmware/govmomi/find"
	"github.com/vmware/govmomi/object"
	"github.com/vmware/govmomi/vapi/library"
	"github.com/vmware/govmomi/vim25/types"

	"github.com/providerkit/providerkit/instances/provision"
	"github.com/providerkit/providerkit/instances/vsphere/vsphereprovision"
	"github.com/providerkit/providerkit/instances/vsphere/vspheretest"
)

func (r *rig) finder() *find.Finder { return find.NewFinder(r.Client()).SetDatacenter(r.datacenter()) }

func (r *rig) datastore() types.ManagedObjectReference {
	ds, err := r.finder().Datastore(r.t.Context(), "LocalDS_0")
	must(r.t, err)
	return ds.Reference()
}

func TestPortGroupsOfOnePathAreToldApart(t *testing.T) {
	r := newRig(t, vspheretest.Options{})
	dvs, err := r.finder().Network(t.Context(), "DVS0")
	must(t, err)
	for i := range 2 {
		r.wait(dvs.(*object.DistributedVirtualSwitch).AddPortgroup(t.Context(), []types.DVPortgroupConfigSpec{{
			Name: "NSX-web", Type: "earlyBinding", BackingType: "nsx", SegmentId: fmt.Sprint("/infra/segments/web-", i), LogicalSwitchUuid: fmt.Sprint("00000000-0000-0000-0000-00000000000", i),
		}}))
	}
	twins, err := r.finder().NetworkList(t.Context(), "NSX-web")
	must(t, err)
	second := twins[1].Reference()
	m := r.machine(t, "web")
	m.spec.Networks = []string{"NSX-web"}
	m.want(provision.ReasonInvalidSpec, twins[0].Reference().String(), second.String())

	m.spec.Networks = []string{second.String(), second.Value, "/infra/segments/web-1", "00000000-0000-0000-0000-000000000001"}
	m.up()
	nics := devices[*types.VirtualVmxnet3](r.read("web"))
	for i := range m.spec.Networks {
		if got := nics[i].Backing.(*types.VirtualEthernetCardDistributedVirtualPortBackingInfo).Port.PortgroupKey; got != second.Value {
			t.Errorf("%s gave %s, want %s", m.spec.Networks[i], got, second.Value)
		}
	}
}

func TestEveryKindGoesByIDOrPattern(t *testing.T) {
	r := newRig(t, vspheretest.Options{})
	folder := r.newFolder("/DC0/vm", "k8s").Reference()
	for i, s := range []spec{
		{Template: r.vm("ubuntu").Reference().String(), Datacenter: r.datacenter().Reference().Value, Folder: folder.String(), ResourcePool: r.pool().Value, Datastore: r.datastore().String()},
		{Template: "ubu*", Datacenter: "DC*", Folder: "./vm/k8s", ResourcePool: "*/Resources", Datastore: "Local*", Networks: []string{"VM Net*"}},
	} {
		m := r.machine(t, fmt.Sprint("web-", i))
		m.spec = s
		m.want(provision.ReasonInProgress)
		if vm := r.read(m.Name); *vm.Parent != folder || *vm.ResourcePool != r.pool() {
			t.Errorf("%+v put the VM in %v and %v", s, vm.Parent, vm.ResourcePool)
		}
	}
}

// sent returns where the clone spec of m's next clone will be, as it is sent.
func (m *machine) sent() **types.VirtualMachineCloneSpec {
	spec := new(*types.VirtualMachineCloneSpec)
	m.edit = func(_ context.Context, s *types.VirtualMachineCloneSpec) error {
		*spec = s
		return nil
	}
	return spec
}

func TestStorageDRSPlacesACloneInADatastoreCluster(t *testing.T) {
	r := newRig(t, vspheretest.Options{})
	member := r.datastore()
	pod, err := r.folder("/DC0/datastore").CreateStoragePod(t.Context(), "gold")
	must(t, err)
	m := r.machine(t, "web")
	m.spec.Datastore = "gold"
	sent := m.sent()
	m.want(vsphereprovision.ReasonNoPlacement, "gold")
	r.wait(pod.MoveInto(t.Context(), []types.ManagedObjectReference{member}))
	m.up()
	if got := (*sent).Location.Datastore; got.Value != member.Value {
		t.Errorf("the clone went to %v, want %v", got, member)
	}
}

func TestAStoragePolicyReachesEveryDisk(t *testing.T) {
	r := newRig(t, vspheretest.Options{})
	m := r.machine(t, "web")
	m.spec.StoragePolicy, m.spec.DataDisks = "vSAN Default Storage Policy", []vsphereprovision.DataDisk{{SizeGiB: 1}, {SizeGiB: 2, Provisioning: "EagerlyZeroed"}}
	sent := m.sent()
	m.up()
	s := *sent
	for i, profile := range [][]types.BaseVirtualMachineProfileSpec{
		s.Location.Profile, s.Location.Disk[0].Profile,
		s.Config.DeviceChange[0].GetVirtualDeviceConfigSpec().Profile, s.Config.DeviceChange[1].GetVirtualDeviceConfigSpec().Profile,
	} {
		if len(profile) != 1 || profile[0].(*types.VirtualMachineDefinedProfileSpec).ProfileId != "aa6d5a82-1c88-45da-85d3-3d74b91a5bad" {
			t.Errorf("profile %d is %+v", i, profile)
		}
	}
	var got []string
	for _, d := range devices[*types.VirtualDisk](r.read("web"))[1:] {
		b := d.Backing.(*types.VirtualDiskFlatVer2BackingInfo)
		got = append(got, fmt.Sprint(*d.UnitNumber, d.CapacityInKB>>20, *b.ThinProvisioned, *b.EagerlyScrub))
	}
	if want := "[1 1 true false 2 2 false true]"; fmt.Sprint(got) != want || s.Location.Datastore.Value != r.datastore().Value {
		t.Errorf("the data disks are %v on %v, want %s", got, s.Location.Datastore, want)
	}
}

func TestALibraryItemIsUnsupportedAndNotMissing(t *testing.T) {
	r := newRig(t, vspheretest.Options{})
	libraries := library.NewManager(r.RESTClient())
	id, err := libraries.CreateLibrary(t.Context(), library.Library{Name: "images", Type: "LOCAL", Storage: []library.StorageBacking{{DatastoreID: r.datastore().Value, Type: "DATASTORE"}}})
	must(t, err)
	_, err = libraries.CreateLibraryItem(t.Context(), library.Item{Name: "rocky", Type: "ovf", LibraryID: id})
	must(t, err)
	m := r.machine(t, "web")
	m.spec.Template = "/images/rocky"
	m.want(provision.ReasonInvalidSpec, "content library")
}
