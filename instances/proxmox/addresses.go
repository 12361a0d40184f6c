package proxmox

import (
	"context"
	"net/netip"
	"slices"
	"strings"

	"github.com/providerkit/providerkit/instances"
	"github.com/providerkit/providerkit/netconfig"
)

// A device is a network interface as the guest agent reports it.
type device struct {
	Name      string
	MAC       string `json:"hardware-address"`
	Addresses []struct {
		IP string `json:"ip-address"`
	} `json:"ip-addresses"`
}

const guestDevice = "it is on a device that the guest made"

func (s *survey) readNICs(ctx context.Context, vm sighting) ([]netconfig.NIC, error) {
	silent := func(why string) ([]netconfig.NIC, error) {
		nics := slices.Clone(vm.nics)
		for i := range nics {
			nics[i].Ignored = why
		}
		return nics, nil
	}
	switch {
	case !s.config.Agent.Enabled:
		return silent("set the kubelet's --node-ip, or ask the guest agent with features.network.mode: qemu")
	case vm.unread != nil, vm.Status == "stopped":
		return silent("the VM is stopped")
	}
	reply, err := get[struct{ Result []device }](ctx, s.Driver, vm.path()+"/agent/network-get-interfaces")
	if aboutOneVM(err) {
		return silent(err.Error())
	} else if err != nil {
		return nil, err
	}
	nics, others := s.config.Agent.join(vm.nics, reply.Result)
	if others != vm.others {
		// The new device may be a NIC that was plugged in since the config was read.
		if vm, err = s.identify(ctx, vm.guest, afresh); err != nil || vm.unread != nil {
			return nil, err
		}
		nics, vm.others = s.config.Agent.join(vm.nics, reply.Result)
		s.remember(vm.guest, vm.identity)
	}
	return nics, nil
}

// join gives the VM's NICs the addresses of the devices with their MACs, and names the other devices that have any.
func (a Agent) join(configured []netconfig.NIC, devices []device) (nics []netconfig.NIC, others string) {
	nics = slices.Clone(configured)
	for _, d := range devices {
		var addresses []netconfig.Address
		for _, text := range d.Addresses {
			if ip, err := netip.ParseAddr(text.IP); err == nil && ip.IsGlobalUnicast() {
				// A later one of a family is often a virtual IP, which moves between Nodes.
				later := slices.ContainsFunc(addresses, func(first netconfig.Address) bool { return first.IP.Is4() == ip.Is4() })
				addresses = append(addresses, netconfig.Address{IP: ip, Secondary: later, Public: within(a.External, ip), Ignored: a.drops(ip)})
			}
		}
		mac := strings.ToLower(d.MAC)
		if i := slices.IndexFunc(configured, func(nic netconfig.NIC) bool { return nic.MAC == mac }); i >= 0 {
			nics[i].Addresses = append(nics[i].Addresses, addresses...)
		} else if len(addresses) > 0 {
			nics, others = append(nics, netconfig.NIC{Name: d.Name, MAC: mac, Addresses: addresses, Ignored: guestDevice}), others+mac
		}
	}
	return nics, others
}

func (a Agent) drops(ip netip.Addr) (why string) {
	switch {
	case within(a.Exclude, ip):
		return "it is in an excluded CIDR"
	case ip.Is6() && a.NoIPv6:
		return "IPv6 is turned off"
	case ip.Is6() && ip.IsPrivate():
		return "it is a unique local address, which only the kubelet's --node-ip can choose"
	}
	return ""
}

func within(cidrs []netip.Prefix, ip netip.Addr) bool {
	return slices.ContainsFunc(cidrs, func(cidr netip.Prefix) bool { return cidr.Contains(ip) })
}

// nicsFor adds what the Node itself knows: the kubelet's node IPs, and the addresses that it has to keep.
func (a Agent) nicsFor(n instances.Node, in instances.Instance) []netconfig.NIC {
	own, reported := netconfig.NIC{Name: "kubelet"}, false
	for _, ip := range n.NodeIPs {
		own.Addresses = append(own.Addresses, netconfig.Address{IP: ip})
	}
	for _, nic := range in.NICs {
		reported = reported || len(nic.Addresses) > 0
		for _, address := range nic.Addresses {
			// A bridge or a passed-through NIC has a MAC that Proxmox does not know, and may bear the primary address.
			if nic.Ignored == guestDevice && len(n.NodeIPs) == 0 && len(n.Addresses) > 0 && n.Addresses[0].IP == address.IP {
				own.Addresses = append(own.Addresses, address)
			}
		}
	}
	agentIsDown, noSource := a.Enabled && !reported && len(n.NodeIPs) > 0, !a.Enabled && len(n.NodeIPs) == 0
	if agentIsDown || noSource {
		for _, have := range n.Addresses {
			own.Addresses = append(own.Addresses, netconfig.Address{IP: have.IP, Public: have.Role == netconfig.External})
		}
	}
	return append([]netconfig.NIC{own}, in.NICs...)
}

// policyFor orders the addresses. The first family is that of the kubelet's node IP, or of the preferred CIDR.
func (a Agent) policyFor(n instances.Node, _ instances.Instance) (p netconfig.Policy) {
	var first netip.Addr
	if len(a.Prefer) > 0 {
		first = a.Prefer[0].Addr()
		p.Internal.CIDRs = append(slices.Clone(a.Prefer), netip.PrefixFrom(netip.IPv4Unspecified(), 0), netip.PrefixFrom(netip.IPv6Unspecified(), 0))
	}
	if len(n.NodeIPs) > 0 {
		first = n.NodeIPs[0]
	}
	if first.Unmap().Is6() {
		p.Families = []netconfig.Family{netconfig.IPv6, netconfig.IPv4}
	}
	return p
}
