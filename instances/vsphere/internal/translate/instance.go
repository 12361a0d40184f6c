package translate

import (
	"fmt"
	"path"
	"regexp"
	"slices"
	"strings"

	"github.com/vmware/govmomi/vim25/types"

	"github.com/providerkit/providerkit/instances"
	"github.com/providerkit/providerkit/providerid"
)

// Instance describes vm, but for its zone, region and labels.
func (t Tree) Instance(vm *Entity) instances.Instance {
	dc, _ := t.Datacenter(vm.Ref)
	in := instances.Instance{
		Ref: vm.Ref.Value, Scope: dc.Path, Name: vm.Name, Hostname: vm.Hostname,
		State: vm.state(), NICs: NICs(t.namedNet(vm), vm.ExtraConfig),
		// Not nil: anyone can give a VM a Node's name in the inventory, so that claims nothing.
		NodeNames: []string{},
	}
	if id, err := (providerid.VSphere{UUID: vm.UUID}).ID(); err == nil {
		in.ProviderID, in.SystemUUIDs, in.Aliases = id, []providerid.UUID{vm.UUID}, []string{vm.UUID.Swapped().String()}
	}
	if vm.Parent.Value != "" {
		in.Folder = vm.Parent.String()
	}
	if vm.Hostname != "" {
		in.NodeNames = append(in.NodeNames, vm.Hostname)
	}
	for _, nic := range in.NICs {
		for _, a := range nic.Addresses {
			if nic.Ignored == "" && usable(a) {
				in.NodeNames = append(in.NodeNames, a.IP.String())
			}
		}
	}
	if vm.CPUs > 0 && vm.MemoryMB > 0 && !slices.Contains(vm.Denied, "summary.config.guestId") {
		in.Type = fmt.Sprintf("vsphere-vm.cpu-%d.mem-%dgb.os-%s", vm.CPUs, vm.MemoryMB/1024, osName(vm.GuestID))
	} else {
		in.Incomplete = "vCenter does not give the VM's size or guest type"
	}
	return in
}

func (e *Entity) state() instances.State {
	// Once vCenter has lost touch with a VM, its power state is only the last one seen.
	if e.Connection != types.VirtualMachineConnectionStateConnected {
		return instances.StateUnknown
	}
	switch e.Power {
	case types.VirtualMachinePowerStatePoweredOn:
		return instances.Running
	case types.VirtualMachinePowerStatePoweredOff, types.VirtualMachinePowerStateSuspended:
		return instances.Stopped
	}
	return instances.StateUnknown
}

// NamedLike reports whether the VM's name in the inventory suggests a Node. Either may have a domain,
// and an inaccessible VM can go by the path of its .vmx file.
func (e *Entity) NamedLike(node string) bool {
	name := e.Name
	if file, ok := strings.CutSuffix(name, ".vmx"); ok {
		name = path.Base(file)
	}
	name, _, _ = strings.Cut(name, ".")
	node, _, _ = strings.Cut(node, ".")
	return node != "" && strings.EqualFold(name, node)
}

var placeholderName = regexp.MustCompile(`^(Unknown( VM)?( \(?\d+\)?)?|\d+)$`)

// Nameless reports whether the VM goes by what a host calls one whose files it cannot read.
func (e *Entity) Nameless() bool { return placeholderName.MatchString(e.Name) }
