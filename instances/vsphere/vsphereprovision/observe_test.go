package vsphereprovision

import (
	"testing"

	"github.com/vmware/govmomi/vim25/types"

	"github.com/providerkit/providerkit/instances"
	"github.com/providerkit/providerkit/instances/provision"
	"github.com/providerkit/providerkit/instances/vsphere"
	"github.com/providerkit/providerkit/instances/vsphere/internal/inventory"
	"github.com/providerkit/providerkit/instances/vsphere/vspheretest"
)

func TestAVMThatAFailedCloneTookBackBetweenTwoReadsIsNotReported(t *testing.T) {
	server, err := vspheretest.NewServer(vspheretest.Options{})
	if err != nil {
		t.Fatal(err)
	}
	defer server.Close()
	driver, err := vsphere.New(server.Config())
	if err != nil {
		t.Fatal(err)
	}
	m := provision.Machine{Name: "web", Owner: "test/default/web"}
	earlier := []sighting{{VM: provision.VM{Instance: instances.Instance{Ref: "vm-9999"}, Owner: m.Owner, New: true}}}
	var found []sighting
	err = (&platform{reader: (*inventory.Reader)(driver)}).with(t.Context(), m, func(c call) (err error) {
		found, _, err = c.everywhere(t.Context(), "", earlier)
		return err
	})
	if err != nil || len(found) > 0 {
		t.Errorf("got %+v, %v", found, err)
	}
}

func TestALaterDiskThatTookAnAdoptedVMsNameIsKept(t *testing.T) {
	disk := func(key int32, file string) types.BaseVirtualDevice {
		backing := &types.VirtualDiskFlatVer2BackingInfo{}
		backing.FileName = file
		return &types.VirtualDisk{VirtualDevice: types.VirtualDevice{Key: key, Backing: backing}}
	}
	config := &types.VirtualMachineConfigInfo{Files: types.VirtualMachineFileInfo{VmPathName: "[ds] web/web.vmx"}}
	config.Hardware.Device = []types.BaseVirtualDevice{disk(2000, "[ds] images/root.vmdk"), disk(2001, "[ds] web/web.vmdk")}
	if n := len(beyondDoubt(config, nil, false)); n > 0 {
		t.Errorf("%d disks would be destroyed", n)
	}
}
