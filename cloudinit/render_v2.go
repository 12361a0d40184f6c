package cloudinit

import (
	"maps"
	"slices"

	"github.com/providerkit/providerkit/internal/yamltree"
	"github.com/providerkit/providerkit/netconfig"
)

func gapsInV2(nic netconfig.Interface) []gap {
	var gaps []gap
	if nic.Bridge != nil && nic.Bridge.MaxWait != nil {
		gaps = append(gaps, gap{"Bridge.MaxWait", "bridge_maxwait"})
	}
	// netplan refuses the whole file otherwise.
	if a, b := nic.DHCP4, nic.DHCP6; a.Enabled && b.Enabled && (a.IgnoreDNS != b.IgnoreDNS || a.IgnoreRoutes != b.IgnoreRoutes) {
		gaps = append(gaps, gap{"DHCP6", "use-dns or use-routes that differ between the families"})
	}
	return gaps
}

func renderV2(nics []netconfig.Interface) *yamltree.Node {
	ethernets, bonds, vlans, bridges := yamltree.NewMap(), yamltree.NewMap(), yamltree.NewMap(), yamltree.NewMap()
	for _, nic := range nics {
		n, section := yamltree.NewMap(), ethernets
		switch {
		case nic.Bond != nil:
			section = bonds
			n.Set("interfaces", yamltree.Strings(nic.Bond.Members)).SetFilled("parameters", bondParams(nic.Bond, V2))
		case nic.VLAN != nil:
			section = vlans
			n.Set("id", yamltree.Int(nic.VLAN.ID)).Set("link", yamltree.String(nic.VLAN.Link))
		case nic.Bridge != nil:
			section = bridges
			n.Set("interfaces", yamltree.Strings(nic.Bridge.Members)).SetFilled("parameters", bridgeV2(nic.Bridge))
		default:
			match := yamltree.NewMap().
				SetFilled("macaddress", yamltree.String(nic.MAC)).
				SetFilled("name", yamltree.String(nic.Match.Name)).
				SetFilled("driver", yamltree.String(nic.Match.Driver))
			// The ID equals set-name, because some renderers go by the one and some by the other.
			n.SetFilled("match", match).SetIf(len(match.Fields) > 0 && !nic.Match.KeepName, "set-name", yamltree.String(nic.Name))
		}
		n.SetIf(section != ethernets && nic.MAC != "", "macaddress", yamltree.String(nic.MAC))
		settingsV2(n, nic)
		section.SetNamed(nic.Name, n)
	}
	return yamltree.NewMap().Set("version", yamltree.Int(2)).
		SetFilled("ethernets", ethernets).SetFilled("bonds", bonds).SetFilled("vlans", vlans).SetFilled("bridges", bridges)
}

func bridgeV2(b *netconfig.Bridge) *yamltree.Node {
	params := bridgeParams(b, V2)
	if b.STP != nil {
		params.Set("stp", yamltree.Bool(*b.STP))
	}
	perPort := func(values map[string]uint32) *yamltree.Node {
		m := yamltree.NewMap()
		for _, port := range slices.Sorted(maps.Keys(values)) {
			m.SetNamed(port, yamltree.Int(values[port]))
		}
		return m
	}
	return params.SetFilled("path-cost", perPort(b.PathCost)).SetFilled("port-priority", perPort(b.PortPriority))
}

func settingsV2(n *yamltree.Node, nic netconfig.Interface) {
	n.SetIf(nic.MTU != 0, "mtu", yamltree.Int(nic.MTU)).SetIf(nic.Optional, "optional", yamltree.Bool(true))
	dhcp := func(key string, d netconfig.DHCP) {
		n.SetIf(d.Enabled, key, yamltree.Bool(true)).SetFilled(key+"-overrides", yamltree.NewMap().
			SetIf(d.Metric != 0, "route-metric", yamltree.Int(d.Metric)).
			SetIf(d.IgnoreDNS, "use-dns", yamltree.Bool(false)).
			SetIf(d.IgnoreRoutes, "use-routes", yamltree.Bool(false)))
	}
	dhcp("dhcp4", nic.DHCP4)
	dhcp("dhcp6", nic.DHCP6)
	if nic.AcceptRA != nil {
		n.Set("accept-ra", yamltree.Bool(*nic.AcceptRA))
	}
	n.SetFilled("addresses", stringers(nic.Addresses))

	var routes, defaults []*yamltree.Node
	for _, r := range nic.Routes {
		// Old cloud-init crashes on "to: default", and makes ::/0 into ::/64. Only gateway6 suits old and new.
		if r.To.Addr().Is6() && plainDefault(r) && !r.OnLink && sourceOf(nic, r) >= 0 {
			n.Set("gateway6", via(r))
			continue
		}
		// The NetworkManager renderer can crash if a family's first route is a default with a metric.
		list := &routes
		if r.To.Bits() == 0 && r.Metric != 0 {
			list = &defaults
		}
		*list = append(*list, yamltree.NewMap().
			Set("to", yamltree.String(r.To.String())).
			Set("via", via(r)).
			SetIf(r.Metric != 0, "metric", yamltree.Int(r.Metric)).
			SetIf(r.OnLink, "on-link", yamltree.Bool(true)))
	}
	n.SetFilled("routes", yamltree.NewList(append(routes, defaults...)...)).SetFilled("nameservers", yamltree.NewMap().
		SetFilled("addresses", stringers(nic.DNS.Servers)).
		SetFilled("search", yamltree.Strings(nic.DNS.Search)))
}
