package kubevirt

import (
	"encoding/json"
	"net/netip"
	"slices"

	"github.com/providerkit/providerkit/instances"
	"github.com/providerkit/providerkit/netconfig"
)

// hiddenIPsAnnotation, on a Node, is a JSON list of addresses that are not to be published as external.
const hiddenIPsAnnotation = "cloudprovider.harvesterhci.io/additional-internal-ips"

// policyFor returns the address policy for one Node.
func (c Config) policyFor(n instances.Node, in instances.Instance) netconfig.Policy {
	p := c.Addresses
	if len(p.Families) == 0 && leadingFamily(n, in) == netconfig.IPv6 {
		p.Families, p.RequireAllFamilies = []netconfig.Family{netconfig.IPv6, netconfig.IPv4}, false
	}
	if !c.harvester() {
		return p
	}
	p.Unmatched, p.Internal.OnePerFamily = netconfig.UnmatchedExternal, true
	switch {
	case c.IgnoreNodeAnnotations:
		return withoutNodeIPs(p, n, in)
	case len(n.NodeIPs) > 0:
		// The node IP displaces the CIDRs, and with them the ranges that only they bring into force.
		if len(p.Internal.CIDRs) > 0 {
			p.External.Exclude = nil
		}
		p.Internal.CIDRs, p.Internal.Networks = nil, nil
		for _, ip := range n.NodeIPs {
			p.Internal.CIDRs = append(p.Internal.CIDRs, netip.PrefixFrom(ip.Unmap(), ip.Unmap().BitLen()))
		}
	case len(p.Internal.CIDRs) > 0:
		return p
	}
	p.External.Exclude = slices.Concat(p.External.Exclude, hiddenIPs(n))
	return p
}

// leadingFamily is that of the primary address of a Node that has both families. A Node with one may
// have had only an early report, so for it, as for a new one, it is that of the first address that
// the guest lists and did not make up. IPv4 that leads already stays.
func leadingFamily(n instances.Node, in instances.Instance) netconfig.Family {
	primary := slices.IndexFunc(n.Addresses, func(a netconfig.NodeAddress) bool { return a.Role == netconfig.Internal })
	if primary >= 0 && slices.ContainsFunc(n.Addresses, func(a netconfig.NodeAddress) bool { return a.IP.Is4() }) {
		return netconfig.FamilyOf(n.Addresses[primary].IP)
	}
	for _, nic := range in.NICs {
		for _, a := range nic.Addresses {
			if nic.Ignored == "" && a.IP.IsGlobalUnicast() && !a.IsAutoconfigured() {
				return netconfig.FamilyOf(a.IP)
			}
		}
	}
	return netconfig.IPv4
}

// withoutNodeIPs bars each node IP from being internal, unless p would make it so anyway.
func withoutNodeIPs(p netconfig.Policy, n instances.Node, in instances.Instance) netconfig.Policy {
	// If this fails, so does the selection that counts.
	unhinted, _ := p.Select(in.NICs, netconfig.Hints{Current: n.Addresses})
	for _, ip := range n.NodeIPs {
		if !slices.Contains(unhinted.Addresses, netconfig.NodeAddress{Role: netconfig.Internal, IP: ip.Unmap()}) {
			p.Internal.Exclude = append(slices.Clip(p.Internal.Exclude), ip.String())
		}
	}
	return p
}

// hiddenIPs skips what it cannot read, so that a typing slip does not cost the Node its addresses.
func hiddenIPs(n instances.Node) []string {
	var entries []string
	_ = json.Unmarshal([]byte(n.Annotations[hiddenIPsAnnotation]), &entries)
	return slices.DeleteFunc(entries, func(entry string) bool { return netconfig.Policy{Exclude: []string{entry}}.Validate() != nil })
}
