package vsphereprovision_test

import (
	"context"
	"encoding/base64"
	"errors"
	"fmt"
	"net/netip"
	"os"
	"slices"
	"strings"
	"testing"

	"github.com/vmware/govmomi/find"
	"github.com/vmware/govmomi/vim25/types"

	"github.com/providerkit/providerkit/instances/provision"
	"github.com/providerkit/providerkit/instances/vsphere/vsphereprovision"
	"github.com/providerkit/providerkit/instances/vsphere/vspheretest"
	"github.com/providerkit/providerkit/netconfig"
)

type spec = vsphereprovision.Spec

func TestTheSpecShapesTheVM(t *testing.T) {
	r := newRig(t, vspheretest.Options{Clusters: 2})
	folder := r.newFolder("/DC0/vm", "k8s [prod]")
	pool, err := find.NewFinder(r.Client()).ResourcePool(t.Context(), "/DC0/host/DC0_C1/Resources")
	must(t, err)
	pool, err = pool.Create(t.Context(), "workers", types.DefaultResourceConfigSpec())
	must(t, err)

	m := r.machine(t, "web")
	m.spec = spec{
		Template: "ubuntu", Datacenter: "DC0", Folder: "k8s [prod]", ResourcePool: "workers", Datastore: "LocalDS_0",
		Networks: []string{"DC0_DVPG0", "/DC0/network/VM Network"}, CPUs: 3, MemoryMiB: 8192, DiskGiB: 40,
	}
	m.data.Network = netconfig.Dynamic("eth0", "eth1")
	m.data.Network.Interfaces[0] = netconfig.Static(netip.MustParsePrefix("192.0.2.10/24"), netip.Addr{}).Interfaces[0]
	m.ensure()
	m.ensure()
	if user, _ := base64.StdEncoding.DecodeString(extra(r.read("web"), "guestinfo.userdata")); string(user) != string(m.data.Bootstrap) {
		t.Errorf("the user-data is %q", user)
	}
	if got := m.up().Addresses; len(got) != 1 || got[0].IP.String() != "192.0.2.10" {
		t.Errorf("the addresses are %v", got)
	}

	vm := r.read("web")
	if hw := vm.Config.Hardware; hw.NumCPU != 3 || hw.MemoryMB != 8192 || devices[*types.VirtualDisk](vm)[0].CapacityInKB != 40<<20 {
		t.Errorf("the hardware is %+v", hw)
	}
	if *vm.Parent != folder.Reference() || *vm.ResourcePool != pool.Reference() {
		t.Errorf("the VM is in %v and %v", vm.Parent, vm.ResourcePool)
	}
	nics := devices[*types.VirtualVmxnet3](vm)
	if len(nics) != 2 {
		t.Fatalf("the VM has %d NICs", len(nics))
	}
	if _, ok := nics[0].Backing.(*types.VirtualEthernetCardDistributedVirtualPortBackingInfo); !ok {
		t.Errorf("the first NIC is on a %T", nics[0].Backing)
	}
	metadata, _ := base64.StdEncoding.DecodeString(extra(vm, "guestinfo.metadata"))
	if first, second := strings.Index(string(metadata), nics[0].MacAddress), strings.Index(string(metadata), nics[1].MacAddress); first <= 0 || second <= first {
		t.Errorf("the metadata does not have %s and then %s:\n%s", nics[0].MacAddress, nics[1].MacAddress, metadata)
	}
}

func TestATemplateGoesByNamePathOrUUID(t *testing.T) {
	r := newRig(t, vspheretest.Options{})
	must(t, r.AddTemplate("rocky[9]"))
	r.wait(r.newFolder("/DC0/vm", "images").MoveInto(t.Context(), []types.ManagedObjectReference{r.vm("rocky[9]").Reference()}))
	config := r.read("rocky[9]").Config
	for i, name := range []string{"rocky[9]", "images/rocky[9]", "/DC0/vm/images/rocky[9]", config.InstanceUuid, strings.ToUpper(config.Uuid)} {
		m := r.machine(t, fmt.Sprint("web-", i))
		m.spec = spec{Template: name}
		m.want(provision.ReasonInProgress)
		m.wantVMs(1)
	}
}

func TestFullAndLinkedClones(t *testing.T) {
	r := newRig(t, vspheretest.Options{})
	for i, c := range []struct {
		linked         bool
		snapshot, move string
	}{{false, "", "moveAllDiskBackingsAndDisallowSharing"}, {true, "", "createNewChildDiskBacking"}, {true, "base", "createNewChildDiskBacking"}} {
		m := r.machine(t, fmt.Sprint("web-", i))
		m.spec.Linked, m.spec.Snapshot, m.spec.DiskGiB = c.linked, c.snapshot, 10
		var sent types.VirtualMachineCloneSpec
		m.edit = func(_ context.Context, s *types.VirtualMachineCloneSpec) error {
			sent = *s
			return nil
		}
		m.up()
		if sent.Location.DiskMoveType != c.move || (sent.Snapshot != nil) != c.linked || len(sent.Config.DeviceChange) > 0 {
			t.Errorf("for %+v the clone spec was %+v", c, sent)
		}
	}
}

func TestWhatIsWrongIsNamedBeforeAnythingIsCreated(t *testing.T) {
	r := newRig(t, vspheretest.Options{Datacenters: 2, Clusters: 2})
	_, err := r.Add(vspheretest.VM{Name: "plain", Template: true})
	must(t, err)
	for _, parent := range []string{"a", "b"} {
		r.newFolder("/DC0/vm", parent)
		r.newFolder("/DC0/vm/"+parent, "twice")
	}
	const invalid = provision.ReasonInvalidSpec
	for _, c := range []struct {
		change  func(*machine)
		reason  string
		phrases []string
	}{
		{func(m *machine) { m.spec.Template = "" }, invalid, []string{"no template"}},
		{func(m *machine) { m.spec.Template = "debian[" }, vsphereprovision.ReasonTemplateNotFound, nil},
		{func(m *machine) { m.spec.Template = "/DC0/vm/a" }, vsphereprovision.ReasonTemplateNotFound, nil},
		{func(m *machine) { m.spec.Datacenter = "" }, invalid, []string{"DC0", "DC1"}},
		{func(m *machine) { m.spec.Datacenter = "DC9" }, vsphereprovision.ReasonDatacenterNotFound, []string{"DC9"}},
		{func(m *machine) { m.spec.Folder = "twice" }, invalid, []string{"/DC0/vm/a/twice", "/DC0/vm/b/twice"}},
		{func(m *machine) { m.spec.Folder = "host" }, vsphereprovision.ReasonFolderNotFound, nil},
		{func(m *machine) { m.spec.ResourcePool = "" }, invalid, []string{"/DC0/host/DC0_C1/Resources"}},
		{func(m *machine) { m.spec.ResourcePool = "DC1_C0" }, vsphereprovision.ReasonResourcePoolNotFound, nil},
		{func(m *machine) { m.spec.Datastore, m.spec.Networks = "ssd", []string{"dmz"} }, vsphereprovision.ReasonDatastoreNotFound, []string{"ssd", "dmz"}},
		{func(m *machine) { m.spec.Networks = []string{"dmz"} }, vsphereprovision.ReasonNetworkNotFound, nil},
		{func(m *machine) { m.spec.Networks = []string{"DVS0"} }, invalid, []string{"Switch, which is not supported"}},
		{func(m *machine) { m.spec.ResourcePool = "DC0_C0_H0" }, invalid, []string{"HostSystem, which is not supported"}},
		{func(m *machine) { m.spec.StoragePolicy = "gold" }, vsphereprovision.ReasonStoragePolicyNotFound, []string{"gold"}},
		{func(m *machine) { m.spec.DataDisks = []vsphereprovision.DataDisk{{Provisioning: "fat"}} }, invalid, []string{"no size", "fat"}},
		{func(m *machine) { m.spec.DataDisks = slices.Repeat([]vsphereprovision.DataDisk{{SizeGiB: 1}}, 15) }, invalid, []string{"room for 14"}},
		{func(m *machine) { m.spec.Linked, m.spec.Template = true, "plain" }, vsphereprovision.ReasonSnapshotNotFound, nil},
		{func(m *machine) { m.spec.Linked, m.spec.Snapshot = true, "v2" }, vsphereprovision.ReasonSnapshotNotFound, []string{"v2"}},
		{func(m *machine) { m.spec.Linked, m.spec.DiskGiB = true, 20 }, invalid, []string{"cannot grow"}},
		{func(m *machine) { m.spec.DiskGiB = 5 }, invalid, []string{"10 GiB cannot shrink"}},
		{func(m *machine) { m.spec.CPUs, m.spec.MemoryMiB = -1, 1001 }, invalid, []string{"negative", "multiple of 4"}},
		{func(m *machine) { m.Name = "a/b" }, invalid, []string{`"a/b"`}},
		{func(m *machine) {
			m.edit = func(context.Context, *types.VirtualMachineCloneSpec) error { return errors.New("no GPU") }
		}, invalid, []string{"no GPU"}},
	} {
		t.Run(c.reason, func(t *testing.T) {
			m := r.machine(t, "web")
			m.spec.Datacenter = "DC0"
			c.change(m)
			m.want(c.reason, c.phrases...)
			m.wantVMs(0)
			// A place that is not found could be hidden, and hold the VM.
			hidden := c.reason == vsphereprovision.ReasonDatacenterNotFound || c.reason == vsphereprovision.ReasonFolderNotFound
			if d := m.delete(); d.Done == hidden {
				t.Errorf("Delete gave %+v", d)
			}
		})
	}
}

func TestANetworkThatTheVMLacksKeepsItOff(t *testing.T) {
	r := newRig(t, vspheretest.Options{})
	m := r.machine(t, "web")
	m.data.Network = netconfig.Dynamic("eth0", "eth1")
	m.ensure()
	m.want(provision.ReasonInvalidBootData)
	m.want(provision.ReasonInvalidBootData)
	m.data.Network = netconfig.Dynamic("eth0")
	m.up()
}

func TestAHookEditsAllButTheMark(t *testing.T) {
	r := newRig(t, vspheretest.Options{})
	m := r.machine(t, "web")
	m.Owner = "my cluster/default/wéb%1"
	m.edit = func(_ context.Context, s *types.VirtualMachineCloneSpec) error {
		s.PowerOn, s.Config.InstanceUuid = true, "52000000-0000-0000-0000-000000000001"
		s.Config.ExtraConfig = []types.BaseOptionValue{
			&types.OptionValue{Key: "providerkit.v1.owner", Value: "another"},
			&types.OptionValue{Key: "sched.cpu.latencySensitivity", Value: "high"},
			&types.OptionValue{Key: "guestinfo.ignition.config.data", Value: "as if from the template"},
		}
		return nil
	}
	// The golden file is what running VMs hold: changing it orphans them.
	var got strings.Builder
	for range 4 {
		m.ensure()
		vm := r.read("web")
		fmt.Fprintln(&got, vm.Runtime.PowerState, vm.Config.InstanceUuid,
			"providerkit.v1.owner="+extra(vm, "providerkit.v1.owner"), "providerkit.v1.stage="+extra(vm, "providerkit.v1.stage"))
	}
	if want, err := os.ReadFile("testdata/mark-v1.golden"); err != nil || got.String() != string(want) {
		t.Errorf("got:\n%s\nwant:\n%s%v", got.String(), want, err)
	}
	if vm := r.read("web"); extra(vm, "sched.cpu.latencySensitivity") != "high" || extra(vm, "guestinfo.ignition.config.data") != "" {
		t.Error("the hook's option is lost, or the template's boot data is kept")
	}
}

func TestNewNeedsADriver(t *testing.T) {
	if _, err := vsphereprovision.New(vsphereprovision.Config{}, vsphereprovision.Spec{}); err == nil || !strings.Contains(err.Error(), "Driver") {
		t.Errorf("got %v", err)
	}
}
