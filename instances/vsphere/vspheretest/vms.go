package vspheretest

import (
	"cmp"
	"crypto/sha256"
	"errors"
	"fmt"
	"maps"
	"net/netip"
	"os"
	"reflect"
	"slices"

	"github.com/vmware/govmomi/simulator"
	"github.com/vmware/govmomi/vim25/types"

	"github.com/providerkit/providerkit/instances"
	"github.com/providerkit/providerkit/providerid"
)

// A VM describes one for [Server.Add]. Only Name is required.
type VM struct {
	Name     string
	Hostname string          // as the guest reports it; Name by default
	UUID     providerid.UUID // the BIOS UUID; a new one by default
	Cluster  string          // such as "DC1_C0"; by default those of DC0 take turns

	// IPs are those of one NIC on "VM Network". Net, if set, is reported in its place.
	IPs []netip.Addr
	Net []types.GuestNicInfo
	// Devices and Networks are what vCenter itself knows of the NICs. By default it knows nothing.
	Devices  []types.BaseVirtualDevice
	Networks []types.ManagedObjectReference

	CPUs, MemoryMiB int32  // 2 and 4096 by default
	GuestID         string // "ubuntu64Guest" by default
	ExtraConfig     map[string]string
	Template        bool
}

// AddVM makes a running VM with one NIC, and returns its Node.
func (s *Server) AddVM(name string, ips ...netip.Addr) (instances.Node, error) {
	return s.Add(VM{Name: name, IPs: ips})
}

// Add makes a VM, running unless it is a template, and returns its Node.
//
// To be quick it goes straight into the simulator's inventory, with no files or devices. It can be
// powered, tagged, moved and destroyed through [Server.Client]; create there any that you mean to clone.
func (s *Server) Add(spec VM) (instances.Node, error) {
	s.world.Lock()
	defer s.world.Unlock()
	if spec.Name == "" {
		return instances.Node{}, errors.New("vspheretest: a VM needs a name")
	}
	if ref, ok := s.vms[spec.Name]; ok && s.registry().Get(ref) != nil {
		return instances.Node{}, fmt.Errorf("vspheretest: there already is a VM %q", spec.Name)
	}
	at, err := s.place(spec.Cluster)
	if err != nil {
		return instances.Node{}, err
	}
	s.made++
	if spec.UUID.IsZero() {
		sum := sha256.Sum256(fmt.Appendf(nil, "%s %d", spec.Name, s.made))
		spec.UUID = providerid.UUID(sum[:16])
		spec.UUID[0] = 0x42 // as vCenter's begin
	}
	vm := spec.build(s.made, at)
	s.vms[spec.Name] = vm.Self
	s.eachList(vm, func(list *[]types.ManagedObjectReference) { *list = append(*list, vm.Self) })
	s.registry().Put(vm)

	id, err := providerid.VSphere{UUID: spec.UUID}.ID()
	return instances.Node{Name: cmp.Or(spec.Hostname, spec.Name), SystemUUID: spec.UUID, ProviderID: id.String()}, err
}

func (spec VM) build(serial int, at site) *simulator.VirtualMachine {
	vm := &simulator.VirtualMachine{}
	// The simulator numbers its own objects from 1.
	vm.Self = types.ManagedObjectReference{Type: "VirtualMachine", Value: fmt.Sprintf("vm-%d", 1_000_000+serial)}
	vm.Name, vm.Parent, vm.ResourcePool = spec.Name, &at.folder, &at.pool
	vm.Network = spec.Networks
	vm.Datastore = []types.ManagedObjectReference{at.datastore}
	// The simulator notes each power task in the VM's log file, and complains on the global log if it has none.
	if logFile := reflect.ValueOf(vm).Elem().FieldByName("log"); logFile.Kind() == reflect.String {
		*(*string)(logFile.Addr().UnsafePointer()) = os.DevNull
	}
	directory := "[LocalDS_0] " + vm.Self.Value
	vm.Config = &types.VirtualMachineConfigInfo{
		Name: spec.Name, Uuid: spec.UUID.String(), Template: spec.Template, GuestId: cmp.Or(spec.GuestID, "ubuntu64Guest"),
		Hardware: types.VirtualHardware{NumCPU: cmp.Or(spec.CPUs, 2), MemoryMB: cmp.Or(spec.MemoryMiB, 4096), Device: spec.Devices},
		Files:    types.VirtualMachineFileInfo{VmPathName: directory + "/vm.vmx", LogDirectory: directory},
	}
	for _, key := range slices.Sorted(maps.Keys(spec.ExtraConfig)) {
		vm.Config.ExtraConfig = append(vm.Config.ExtraConfig, &types.OptionValue{Key: key, Value: spec.ExtraConfig[key]})
	}
	vm.Runtime = types.VirtualMachineRuntimeInfo{
		Host: &at.host, ConnectionState: types.VirtualMachineConnectionStateConnected, PowerState: types.VirtualMachinePowerStatePoweredOn,
	}
	if spec.Template {
		vm.Runtime.PowerState = types.VirtualMachinePowerStatePoweredOff
	}
	if spec.Net == nil {
		spec.Net = oneNIC(serial, spec.IPs)
	}
	vm.Guest = &types.GuestInfo{HostName: cmp.Or(spec.Hostname, spec.Name), Net: slices.Clone(spec.Net), IpAddress: firstIP(spec.Net)}
	vm.Layout, vm.LayoutEx = &types.VirtualMachineFileLayout{}, &types.VirtualMachineFileLayoutEx{}
	vm.Storage = &types.VirtualMachineStorageInfo{}
	vm.Summary = types.VirtualMachineSummary{
		Vm: &vm.Self, Runtime: vm.Runtime, Guest: &types.VirtualMachineGuestSummary{}, Storage: &types.VirtualMachineStorageSummary{},
		Config: types.VirtualMachineConfigSummary{
			Name: spec.Name, Uuid: vm.Config.Uuid, Template: spec.Template, GuestId: vm.Config.GuestId,
			NumCpu: vm.Config.Hardware.NumCPU, MemorySizeMB: vm.Config.Hardware.MemoryMB,
		},
	}
	return vm
}

func oneNIC(serial int, ips []netip.Addr) []types.GuestNicInfo {
	if len(ips) == 0 {
		return []types.GuestNicInfo{}
	}
	nic := types.GuestNicInfo{
		Network: "VM Network", DeviceConfigId: 4000, Connected: true, IpConfig: &types.NetIpConfigInfo{},
		MacAddress: fmt.Sprintf("00:50:56:%02x:%02x:%02x", byte(serial>>16), byte(serial>>8), byte(serial)),
	}
	for _, ip := range ips {
		nic.IpAddress = append(nic.IpAddress, ip.String())
		nic.IpConfig.IpAddress = append(nic.IpConfig.IpAddress,
			types.NetIpConfigInfoIpAddress{IpAddress: ip.String(), PrefixLength: int32(ip.BitLen() / 2), State: "preferred"})
	}
	return []types.GuestNicInfo{nic}
}

func firstIP(net []types.GuestNicInfo) string {
	if len(net) == 0 || len(net[0].IpAddress) == 0 {
		return ""
	}
	return net[0].IpAddress[0]
}

// eachList calls change, under its owner's lock, with each list of VMs that vm belongs in.
func (s *Server) eachList(vm *simulator.VirtualMachine, change func(*[]types.ManagedObjectReference)) {
	ctx := s.context()
	for _, ref := range []*types.ManagedObjectReference{vm.Parent, vm.Runtime.Host, vm.ResourcePool} {
		if ref == nil {
			continue
		}
		ctx.WithLock(*ref, func() {
			switch owner := s.registry().Get(*ref).(type) {
			case *simulator.Folder:
				change(&owner.ChildEntity)
			case *simulator.HostSystem:
				change(&owner.Vm)
			case *simulator.ResourcePool:
				change(&owner.Vm)
			case *simulator.VirtualApp:
				change(&owner.Vm)
			}
		})
	}
}

// with calls use with the VM of that name, whether Add or the client made it.
func (s *Server) with(name string, use func(*simulator.VirtualMachine)) error {
	s.world.Lock()
	defer s.world.Unlock()
	vm, ok := s.registry().Get(s.vms[name]).(*simulator.VirtualMachine)
	if !ok {
		for _, e := range s.registry().All("VirtualMachine") {
			if e.Entity().Name == name {
				vm, ok = e.(*simulator.VirtualMachine)
			}
		}
	}
	if !ok {
		return fmt.Errorf("vspheretest: VM %q: %w", name, os.ErrNotExist)
	}
	use(vm)
	return nil
}

// Ref returns the reference by which [Server.Client] knows a VM.
func (s *Server) Ref(name string) (ref types.ManagedObjectReference, err error) {
	err = s.with(name, func(vm *simulator.VirtualMachine) { ref = vm.Self })
	return ref, err
}

func (s *Server) update(name string, changes ...types.PropertyChange) error {
	return s.with(name, func(vm *simulator.VirtualMachine) { s.registry().AtomicUpdate(s.context(), vm, changes) })
}

// SetIPs gives a VM one NIC with those addresses. With none, it is as if VMware Tools had stopped.
func (s *Server) SetIPs(name string, ips ...netip.Addr) error {
	return s.with(name, func(vm *simulator.VirtualMachine) {
		var serial int
		_, _ = fmt.Sscanf(vm.Self.Value, "vm-%d", &serial)
		net := oneNIC(serial%1_000_000, ips)
		s.registry().AtomicUpdate(s.context(), vm, []types.PropertyChange{{Name: "guest.net", Val: net}, {Name: "guest.ipAddress", Val: firstIP(net)}})
	})
}

// StopVM powers a VM off.
func (s *Server) StopVM(name string) error {
	off := types.VirtualMachinePowerStatePoweredOff
	return s.update(name, types.PropertyChange{Name: "runtime.powerState", Val: off}, types.PropertyChange{Name: "summary.runtime.powerState", Val: off})
}

// MakeInaccessible takes a VM's datastore away. It stays in the inventory under its name, with no
// UUID and no guest, and no search finds it.
func (s *Server) MakeInaccessible(name string) error {
	changes := []types.PropertyChange{
		{Name: "runtime.connectionState", Val: types.VirtualMachineConnectionStateInaccessible},
		{Name: "summary.runtime.connectionState", Val: types.VirtualMachineConnectionStateInaccessible},
		{Name: "guest.net", Val: []types.GuestNicInfo{}},
	}
	for _, path := range []string{"config.uuid", "summary.config.uuid", "guest.hostName", "guest.ipAddress"} {
		changes = append(changes, types.PropertyChange{Name: path, Val: ""})
	}
	return s.update(name, changes...)
}

// DestroyVM removes a VM, in whatever state.
func (s *Server) DestroyVM(name string) error {
	return s.with(name, func(vm *simulator.VirtualMachine) {
		s.eachList(vm, func(list *[]types.ManagedObjectReference) { simulator.RemoveReference(list, vm.Self) })
		s.registry().Remove(s.context(), vm.Self)
		delete(s.vms, name)
	})
}
