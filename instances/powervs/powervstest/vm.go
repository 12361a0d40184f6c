package powervstest

import (
	"cmp"
	"crypto/rand"
	"errors"
	"fmt"
	"net"
	"net/netip"
	"slices"

	"github.com/providerkit/providerkit/instances"
	"github.com/providerkit/providerkit/providerid"
)

// A VM is a virtual server. Only Name is required, and it need not be unique.
type VM struct {
	Name    string
	ID      string // a random GUID by default
	Status  string // "ACTIVE" by default
	SysType string // "s922" by default
	NICs    []NIC
}

// A NIC attaches a [VM] to a network.
type NIC struct {
	Network    string // "private" by default, or "dhcp" with DHCP
	MAC        string // made up by default
	IPs        []netip.Addr
	ExternalIP netip.Addr
	// DHCP keeps IPs from the VM's own record, and lists them as leases of the network's DHCP server.
	DHCP bool
}

// Add makes a VM, and returns its Node: the name, and the providerID that it should get.
func (s *Server) Add(vm VM) (instances.Node, error) {
	if vm.Name == "" {
		return instances.Node{}, errors.New("a VM needs a name")
	}
	vm.ID, vm.Status, vm.SysType = cmp.Or(vm.ID, newUUID().String()), cmp.Or(vm.Status, "ACTIVE"), cmp.Or(vm.SysType, "s922")
	id, err := providerid.PowerVS{Region: s.opts.Region, Zone: s.opts.Zone, Workspace: s.opts.WorkspaceID, Instance: vm.ID}.ID()
	if err != nil {
		return instances.Node{}, err
	}
	s.mu.Lock()
	defer s.mu.Unlock()
	if slices.ContainsFunc(s.vms, func(other *VM) bool { return other.ID == vm.ID }) {
		return instances.Node{}, fmt.Errorf("there is already a VM with the ID %s", vm.ID)
	}
	vm.NICs = slices.Clone(vm.NICs)
	for i := range vm.NICs {
		s.attach(&vm.NICs[i])
	}
	s.vms = append(s.vms, &vm)
	// The guest's UUID is not known to bear on the VM's ID.
	return instances.Node{Name: vm.Name, ProviderID: id.String(), SystemUUID: newUUID()}, nil
}

func (s *Server) attach(nic *NIC) {
	s.macs++
	nic.MAC = cmp.Or(nic.MAC, net.HardwareAddr{0xfa, 0x16, 0x3e, byte(s.macs >> 16), byte(s.macs >> 8), byte(s.macs)}.String())
	nic.IPs = slices.Clone(nic.IPs)
	if !nic.DHCP {
		nic.Network = cmp.Or(nic.Network, "private")
		return
	}
	if nic.Network = cmp.Or(nic.Network, "dhcp"); !slices.Contains(s.dhcpNetworks, nic.Network) {
		s.dhcpNetworks = append(s.dhcpNetworks, nic.Network)
	}
}

// AddVM makes a running s922 whose one NIC holds ips.
func (s *Server) AddVM(name string, ips ...netip.Addr) (instances.Node, error) {
	return s.Add(VM{Name: name, NICs: []NIC{{IPs: ips, DHCP: s.opts.DHCP}}})
}

// SetIPs replaces the addresses of a VM's first NIC.
func (s *Server) SetIPs(name string, ips ...netip.Addr) error {
	return s.change(name, func(i int) {
		vm := s.vms[i]
		if len(vm.NICs) == 0 {
			vm.NICs = []NIC{{DHCP: s.opts.DHCP}}
			s.attach(&vm.NICs[0])
		}
		vm.NICs[0].IPs = slices.Clone(ips)
	})
}

// SetStatus sets a VM's status, such as "ACTIVE", "BUILD" or "ERROR".
func (s *Server) SetStatus(name, status string) error {
	return s.change(name, func(i int) { s.vms[i].Status = status })
}

// StopVM powers a VM off.
func (s *Server) StopVM(name string) error { return s.SetStatus(name, "SHUTOFF") }

// DestroyVM deletes a VM and its leases.
func (s *Server) DestroyVM(name string) error {
	return s.change(name, func(i int) { s.vms = slices.Delete(s.vms, i, i+1) })
}

// change edits the oldest VM of that name.
func (s *Server) change(name string, edit func(index int)) error {
	s.mu.Lock()
	defer s.mu.Unlock()
	i := slices.IndexFunc(s.vms, func(vm *VM) bool { return vm.Name == name })
	if i < 0 {
		return fmt.Errorf("there is no VM named %q", name)
	}
	edit(i)
	return nil
}

func newUUID() (u providerid.UUID) {
	_, _ = rand.Read(u[:]) // never fails
	return u
}
