package translate

import (
	"cmp"
	"fmt"
	"slices"
	"strings"

	virtv1 "kubevirt.io/api/core/v1"

	"github.com/providerkit/providerkit/instances/driverkit"
	"github.com/providerkit/providerkit/netconfig"
	"github.com/providerkit/providerkit/providerid"
)

// podNetwork cannot be taken for an attachment, whose name always holds a slash.
const podNetwork = "pod"

// NICs lists the NICs of vmi in the order of its networks, then the devices that the guest made.
func NICs(vmi *virtv1.VirtualMachineInstance) []netconfig.NIC {
	if vmi == nil {
		return nil
	}
	var nics []netconfig.NIC
	reported := slices.Clone(vmi.Status.Interfaces)
	for _, network := range vmi.Spec.Networks {
		nic := netconfig.NIC{Name: network.Name, Network: networkName(vmi.Namespace, network)}
		for _, device := range vmi.Spec.Domain.Devices.Interfaces {
			if device.Name == network.Name {
				nic.MAC = driverkit.ParseMAC(device.MacAddress)
			}
		}
		at := slices.IndexFunc(reported, func(i virtv1.VirtualMachineInstanceNetworkInterface) bool {
			return i.Name != "" && i.Name == network.Name
		})
		if at < 0 && nic.MAC != "" {
			// The guest's report can lack the name.
			at = slices.IndexFunc(reported, func(i virtv1.VirtualMachineInstanceNetworkInterface) bool {
				return i.Name == "" && driverkit.ParseMAC(i.MAC) == nic.MAC
			})
		}
		if at >= 0 {
			nic.MAC, nic.Addresses = cmp.Or(driverkit.ParseMAC(reported[at].MAC), nic.MAC), addresses(reported[at])
			reported = slices.Delete(reported, at, at+1)
		}
		nics = append(nics, nic)
	}
	for _, i := range reported {
		nics = append(nics, netconfig.NIC{
			Name: cmp.Or(i.Name, i.InterfaceName), MAC: driverkit.ParseMAC(i.MAC), Addresses: addresses(i),
			Ignored: "it is on a device that the guest made",
		})
	}
	return nics
}

func networkName(namespace string, n virtv1.Network) string {
	switch {
	case n.Multus == nil:
		return podNetwork
	case strings.Contains(n.Multus.NetworkName, "/"):
		return n.Multus.NetworkName
	}
	return namespace + "/" + n.Multus.NetworkName
}

// addresses skips what is not an address. The guest lists a family's primary address first.
func addresses(i virtv1.VirtualMachineInstanceNetworkInterface) []netconfig.Address {
	var list []netconfig.Address
	hasPrimary := map[netconfig.Family]bool{}
	for _, text := range append(slices.Clip(i.IPs), i.IP) {
		ip := driverkit.ParseIP(text)
		if !ip.IsValid() || slices.ContainsFunc(list, func(a netconfig.Address) bool { return a.IP == ip }) {
			continue
		}
		family := netconfig.FamilyOf(ip)
		list = append(list, netconfig.Address{IP: ip, Secondary: hasPrimary[family]})
		hasPrimary[family] = hasPrimary[family] || ip.IsGlobalUnicast()
	}
	return list
}

// nics is NICs with all but the Node's own ignored.
func (r Rules) nics(vmi *virtv1.VirtualMachineInstance) []netconfig.NIC {
	serves, wanted := r.nodeNIC()
	nics := NICs(vmi)
	chosen := slices.IndexFunc(nics, serves)
	for i := range nics {
		if i == chosen {
			nics[i].Ignored = ""
		} else {
			nics[i].Ignored = cmp.Or(nics[i].Ignored, "it is not on "+wanted)
		}
	}
	return nics
}

func (r Rules) nodeNIC() (serves func(netconfig.NIC) bool, description string) {
	switch {
	case r.Network != "":
		return func(n netconfig.NIC) bool { return n.Network == r.Network }, fmt.Sprintf("the first NIC of the management network %q", r.Network)
	case r.Scheme == providerid.SchemeHarvester:
		return func(n netconfig.NIC) bool { return strings.Contains(n.Network, "/") }, "the VM's first Multus network"
	}
	return func(n netconfig.NIC) bool { return n.Name == "default" }, `the interface named "default"`
}
