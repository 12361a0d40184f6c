package vsphereprovision

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"slices"

	"github.com/vmware/govmomi/object"
	"github.com/vmware/govmomi/vim25/methods"
	"github.com/vmware/govmomi/vim25/mo"
	"github.com/vmware/govmomi/vim25/types"

	"github.com/providerkit/providerkit/cloudinit"
	"github.com/providerkit/providerkit/instances/provision"
)

func (c call) deliver(ctx context.Context, target ref, data cloudinit.Data) error {
	vm, err := c.readVM(ctx, target, "config.hardware.device", "config.extraConfig")
	if err != nil {
		return err
	}
	if vm == nil {
		return fmt.Errorf("%v has just been deleted", target)
	}
	values, err := guestInfo(vm, data)
	if err != nil {
		return invalidBootData(err)
	}
	return c.configure(ctx, target, types.VirtualMachineConfigSpec{ExtraConfig: options(values)})
}

// inheritable are the keys by which a template's own boot data could reach its clone's guest.
var inheritable = []string{"guestinfo.userdata", "guestinfo.ignition.config.data"}

func guestInfo(vm *mo.VirtualMachine, data cloudinit.Data) (map[string]string, error) {
	macs := macsOf(devicesOf(vm.Config))
	if len(data.Network.Interfaces) > 0 && (len(macs) == 0 || slices.Contains(macs, "")) {
		return nil, errors.New("the boot data configures a network, but the VM has no NIC, or one with no MAC")
	}
	values, err := data.GuestInfo(macs...)
	if err != nil {
		return nil, err
	}
	for _, key := range inheritable {
		if values[key] == "" && option(vm.Config, key) != "" {
			values[key], values[key+".encoding"] = "", ""
		}
	}
	values[stageKey] = stageConfigured
	return values, nil
}

func macsOf(devices object.VirtualDeviceList) (macs []string) {
	nics := devices.SelectByType((*types.VirtualEthernetCard)(nil))
	slices.SortFunc(nics, func(a, b types.BaseVirtualDevice) int {
		return cmp.Compare(a.GetVirtualDevice().Key, b.GetVirtualDevice().Key)
	})
	for _, nic := range nics {
		macs = append(macs, nic.(types.BaseVirtualEthernetCard).GetVirtualEthernetCard().MacAddress)
	}
	return macs
}

func (c call) configure(ctx context.Context, vm ref, spec types.VirtualMachineConfigSpec) error {
	_, err := methods.ReconfigVM_Task(ctx, c.client, &types.ReconfigVM_Task{This: vm, Spec: spec})
	return err
}

func (c call) powerOn(ctx context.Context, vm ref) error {
	_, err := methods.PowerOnVM_Task(ctx, c.client, &types.PowerOnVM_Task{This: vm})
	return err
}

// destroy starts the next of three tasks: power off, detach volumes, destroy.
func (c call) destroy(ctx context.Context, target ref) error {
	vm, tasks, err := c.readBusyVM(ctx, target, "name", "runtime.powerState", "config.template", "config.hardware.device")
	if err != nil || vm == nil {
		return err
	}
	switch volumes := detachVolumes(devicesOf(vm.Config)); {
	case vm.Config == nil:
		return problem(provision.ReasonUnreadable, "vCenter does not give the disks of VM %q, which could be PersistentVolumes", vm.Name)
	case vm.Config.Template:
		return types.New(convertedToTemplate(vm.Name))
	case slices.ContainsFunc(tasks, func(t mo.Task) bool { return isRunning(t) && operationOf(t) != opOther }):
		return nil // vSphere would refuse, and the failure would be waited out
	case vm.Runtime.PowerState == types.VirtualMachinePowerStatePoweredOn:
		_, err = methods.PowerOffVM_Task(ctx, c.client, &types.PowerOffVM_Task{This: target})
	case len(volumes) > 0:
		err = c.configure(ctx, target, types.VirtualMachineConfigSpec{DeviceChange: volumes})
	default:
		_, err = methods.Destroy_Task(ctx, c.client, &types.Destroy_Task{This: target})
	}
	return err
}

// detachVolumes spares first-class disks, which are PersistentVolumes that the VM would take with it.
func detachVolumes(devices []types.BaseVirtualDevice) (changes []types.BaseVirtualDeviceConfigSpec) {
	for _, device := range devices {
		if disk, ok := device.(*types.VirtualDisk); ok && disk.VDiskId != nil && disk.VDiskId.Id != "" {
			changes = append(changes, &types.VirtualDeviceConfigSpec{Operation: types.VirtualDeviceConfigSpecOperationRemove, Device: disk})
		}
	}
	return changes
}
