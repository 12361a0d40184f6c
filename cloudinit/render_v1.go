package cloudinit

import (
	"fmt"
	"maps"
	"slices"

	"github.com/providerkit/providerkit/cloudinit/internal/yamltree"
	"github.com/providerkit/providerkit/netconfig"
)

func renderV1(c netconfig.Config) (*yamltree.Node, error) {
	config := yamltree.NewList()
	var all netconfig.DNS
	for _, nic := range c.Interfaces {
		config.Items = append(config.Items, interfaceV1(nic))
		all.Servers = append(all.Servers, nic.DNS.Servers...)
		all.Search = append(all.Search, nic.DNS.Search...)
	}
	// DNS stands twice: old cloud-init reads only this entry for SLES, and only the subnets' for NetworkManager.
	if hasDNS(all) {
		config.Items = append(config.Items, yamltree.NewMap().
			Set("type", yamltree.Word("nameserver")).
			Set("address", stringers(unique(all.Servers))).
			SetFilled("search", yamltree.Strings(unique(all.Search))))
	}
	return yamltree.NewMap().Set("version", yamltree.Int(1)).Set("config", config), nil
}

// unique returns the first of each value, in order.
func unique[T comparable](values []T) []T {
	var out []T
	seen := make(map[T]bool, len(values))
	for _, v := range values {
		if !seen[v] {
			seen[v], out = true, append(out, v)
		}
	}
	return out
}

func interfaceV1(nic netconfig.Interface) *yamltree.Node {
	kind := yamltree.Word("physical")
	n := yamltree.NewMap().Set("type", kind).
		Set("name", yamltree.String(nic.Name)).
		SetFilled("mac_address", yamltree.String(nic.MAC)).
		SetIf(nic.MTU != 0, "mtu", yamltree.Int(nic.MTU))
	switch {
	case nic.Bond != nil:
		kind.Text = "bond"
		n.Set("bond_interfaces", yamltree.Strings(nic.Bond.Members)).Set("params", bondParams(nic.Bond, V1))
	case nic.VLAN != nil:
		kind.Text = "vlan"
		n.Set("vlan_link", yamltree.String(nic.VLAN.Link)).Set("vlan_id", yamltree.Int(nic.VLAN.ID))
	case nic.Bridge != nil:
		kind.Text = "bridge"
		n.Set("bridge_interfaces", yamltree.Strings(nic.Bridge.Members)).Set("params", bridgeV1(nic.Bridge))
	}
	if nic.AcceptRA != nil {
		n.Set("accept-ra", yamltree.Bool(*nic.AcceptRA))
	}
	return n.SetFilled("subnets", subnetsV1(nic))
}

func bridgeV1(b *netconfig.Bridge) *yamltree.Node {
	params := bridgeParams(b, V1)
	if b.STP != nil {
		params.Set("bridge_stp", yamltree.String(map[bool]string{true: "on", false: "off"}[*b.STP]))
	}
	perPort := func(values map[string]uint32) *yamltree.Node {
		var items []string
		for _, port := range slices.Sorted(maps.Keys(values)) {
			items = append(items, fmt.Sprintf("%s %d", port, values[port]))
		}
		return yamltree.Strings(items)
	}
	return params.SetFilled("bridge_pathcost", perPort(b.PathCost)).SetFilled("bridge_portprio", perPort(b.PortPriority))
}

// subnetsV1 puts routes and DNS under static subnets where it can, since netplan reads them nowhere else.
func subnetsV1(nic netconfig.Interface) *yamltree.Node {
	dynamic := func(kind string, d netconfig.DHCP) *yamltree.Node {
		return yamltree.NewMap().Set("type", yamltree.Word(kind)).SetIf(d.Metric != 0, "metric", yamltree.Int(d.Metric))
	}
	dhcp4, dhcp6 := dynamic("dhcp4", nic.DHCP4), dynamic("dhcp6", nic.DHCP6)
	var static []*yamltree.Node
	for _, p := range nic.Addresses {
		kind := "static"
		if p.Addr().Is6() {
			kind = "static6"
		}
		static = append(static, yamltree.NewMap().Set("type", yamltree.Word(kind)).Set("address", yamltree.String(p.String())))
	}

	routes, sources := map[*yamltree.Node][]*yamltree.Node{}, sourcesOf(nic)
	for _, r := range nic.Routes {
		switch i := sources.of(r); {
		case i >= 0 && plainDefault(r):
			static[i].Set("gateway", via(r))
		case i >= 0:
			routes[static[i]] = append(routes[static[i]], routeV1(r))
		case r.To.Addr().Is4():
			routes[dhcp4] = append(routes[dhcp4], routeV1(r))
		default:
			routes[dhcp6] = append(routes[dhcp6], routeV1(r))
		}
	}

	var all []*yamltree.Node
	if nic.DHCP4.Enabled {
		all = append(all, dhcp4)
	}
	if nic.DHCP6.Enabled {
		all = append(all, dhcp6)
	}
	withDNS := 0
	if len(static) > 0 {
		withDNS = len(all)
	}
	all = append(all, static...)
	// Without a subnet, only netplan guests would bring the interface up.
	if len(all) == 0 && acceptsRA(nic) {
		all = append(all, yamltree.NewMap().Set("type", yamltree.Word("ipv6_slaac")))
	}
	for i, s := range all {
		if i == withDNS {
			s.SetFilled("dns_nameservers", stringers(nic.DNS.Servers)).SetFilled("dns_search", yamltree.Strings(nic.DNS.Search))
		}
		s.SetFilled("routes", yamltree.NewList(routes[s]...))
	}
	return yamltree.NewList(all...)
}

func routeV1(r netconfig.Route) *yamltree.Node {
	n := yamltree.NewMap()
	if r.To.Bits() == 0 {
		// Old cloud-init forgets a length of zero, and makes ::/0 into ::/64. It keeps a netmask.
		zero := yamltree.String(r.To.Addr().String())
		n.Set("network", zero).Set("netmask", zero)
	} else {
		n.Set("network", yamltree.String(r.To.String()))
	}
	return n.Set("gateway", via(r)).SetIf(r.Metric != 0, "metric", yamltree.Int(r.Metric))
}
