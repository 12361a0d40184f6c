package cloudinit_test

import (
	"cmp"
	"fmt"
	"maps"
	"net"
	"net/netip"
	"path"
	"slices"
	"strings"

	"github.com/providerkit/providerkit/netconfig"

	"github.com/providerkit/providerkit/internal/testenv/judge"
)

var guests = []string{"sles", "rhel", "netplan", "networkd", "network-manager"}

// facts is what a guest's files say, in words that are the same for every guest.
type facts map[string]bool

func (f facts) add(nic, what string, values ...string) {
	for _, v := range values {
		if v != "" {
			f[strings.TrimSpace(nic+" "+what+" "+v)] = true
		}
	}
}

func (f facts) route(nic, to, via, metric string) {
	if via == "" && to == "" {
		return
	}
	if to == "" || to == "default" {
		to = netconfig.DefaultRoute(netip.MustParseAddr(via)).To.String()
	}
	if via == "" || via == "0.0.0.0" || via == "::" {
		via = "link"
	}
	f.add(nic, "route", to+" via "+via)
	f.add(nic, "metric "+to, metric)
}

func (f facts) minus(other facts) []string {
	return slices.DeleteFunc(slices.Sorted(maps.Keys(f)), func(fact string) bool { return other[fact] })
}

func number[T int | uint32](n T) string { return strings.TrimPrefix(fmt.Sprint(n), "0") }

func intended(c netconfig.Config) facts {
	f := facts{}
	for _, nic := range c.Interfaces {
		f.add(nic.Name, "mac", nic.MAC)
		f.add(nic.Name, "mtu", number(nic.MTU))
		f.dhcp(nic.Name, nic.DHCP4.Enabled, nic.DHCP6.Enabled)
		for _, p := range nic.Addresses {
			f.add(nic.Name, "address", p.String())
		}
		for _, r := range nic.Routes {
			f.route(nic.Name, r.To.String(), cmp.Or(r.Via, netip.IPv4Unspecified()).String(), number(r.Metric))
		}
		for _, ip := range nic.DNS.Servers {
			f.add("", "dns", ip.String())
		}
		f.add("", "search", nic.DNS.Search...)
	}
	return f
}

func (f facts) dhcp(nic string, v4, v6 bool) {
	if v4 {
		f.add(nic, "dhcp", "4")
	}
	if v6 {
		f.add(nic, "dhcp", "6")
	}
}

func rendered(a judge.Answer) facts {
	f := facts{}
	if a.Value != nil {
		f.netplan(a.Value)
		return f
	}
	for name, text := range a.Files {
		switch kind, nic, _ := strings.Cut(path.Base(name), "-"); {
		case kind == "resolv.conf":
			for line := range strings.Lines(text) {
				if words := strings.Fields(line); len(words) > 1 && words[0] != ";" {
					f.add("", strings.Replace(words[0], "nameserver", "dns", 1), words[1:]...)
				}
			}
		case kind == "ifcfg" || kind == "route":
			f.sysconfig(nic, sections(text)[0])
		case kind == "route6":
			for line := range strings.Lines(text) {
				if w := strings.Fields(line); len(w) > 4 && w[1] == "via" {
					f.route(nic, w[0], w[2], map[string]string{w[3]: w[4]}["metric"])
				}
			}
		case path.Ext(name) == ".network":
			f.networkd(strings.TrimSuffix(strings.TrimPrefix(nic, "cloud-init-"), ".network"), sections(text))
		case path.Ext(name) == ".nmconnection":
			f.networkManager(strings.TrimSuffix(strings.TrimPrefix(nic, "init-"), ".nmconnection"), sections(text))
		}
	}
	return f
}

// sections reads an INI or shell file. A section's name is under the key "".
func sections(text string) []map[string]string {
	all := []map[string]string{{}}
	for line := range strings.Lines(text) {
		if line = strings.TrimSpace(line); strings.HasPrefix(line, "[") {
			all = append(all, map[string]string{"": strings.Trim(line, "[]")})
		} else if key, value, ok := strings.Cut(line, "="); ok {
			s := all[len(all)-1]
			s[key] = strings.TrimSpace(s[key] + " " + strings.Trim(value, `"`))
		}
	}
	return all
}

func (f facts) sysconfig(nic string, v map[string]string) {
	cidr := func(ip, mask string) string {
		bits, _ := net.IPMask(net.ParseIP(mask).To4()).Size()
		return fmt.Sprint(ip, "/", bits)
	}
	for key, value := range v {
		if strings.HasPrefix(key, "IPADDR6") || strings.HasPrefix(key, "IPV6ADDR") {
			f.add(nic, "address", strings.Fields(value)...)
		} else if n, ok := strings.CutPrefix(key, "IPADDR"); ok {
			f.add(nic, "address", cidr(value, v["NETMASK"+n]))
		} else if n, ok := strings.CutPrefix(key, "ADDRESS"); ok {
			f.route(nic, cidr(value, v["NETMASK"+n]), v["GATEWAY"+n], v["METRIC"+n])
		}
	}
	f.route(nic, "", v["GATEWAY"], cmp.Or(v["IPV4_ROUTE_METRIC"], v["METRIC"]))
	f.route(nic, "", v["IPV6_DEFAULTGW"], cmp.Or(v["IPV6_ROUTE_METRIC"], v["METRIC"]))
	f.add(nic, "mac", v["HWADDR"], v["LLADDR"], v["MACADDR"])
	f.add(nic, "mtu", v["MTU"])
	f.dhcp(nic, v["BOOTPROTO"] == "dhcp" || v["BOOTPROTO"] == "dhcp4", v["DHCPV6C"]+v["DHCLIENT6_MODE"] != "")
}

func (f facts) networkd(nic string, all []map[string]string) {
	for _, s := range all {
		f.add(nic, "address", strings.Fields(s["Address"])...)
		f.route(nic, s["Destination"], s["Gateway"], s["Metric"])
		f.add(nic, "mac", s["MACAddress"])
		f.add(nic, "mtu", s["MTUBytes"])
		f.dhcp(nic, s["DHCP"] == "yes" || s["DHCP"] == "ipv4", s["DHCP"] == "yes" || s["DHCP"] == "ipv6")
		f.add("", "dns", strings.Fields(s["DNS"])...)
		f.add("", "search", strings.Fields(s["Domains"])...)
	}
}

func (f facts) networkManager(nic string, all []map[string]string) {
	for _, s := range all {
		for key, value := range s {
			switch strings.TrimRight(key, "0123456789") {
			case "address":
				f.add(nic, "address", value)
			case "route":
				r := strings.Split(value+",,", ",")
				if strings.HasSuffix(r[0], "/0") {
					r[2] = cmp.Or(r[2], s["route-metric"])
				}
				if strings.Contains(r[0], ":") == (s[""] == "ipv6") {
					f.route(nic, r[0], r[1], r[2])
				}
			}
		}
		f.route(nic, "", s["gateway"], s["route-metric"])
		f.add(nic, "mac", strings.ToLower(s["mac-address"]))
		f.add(nic, "mtu", s["mtu"])
		f.dhcp(nic, s[""] == "ipv4" && s["method"] == "auto", s[""] == "ipv6" && s["method"] == "auto")
		f.add("", "dns", strings.Split(s["dns"], ";")...)
		f.add("", "search", strings.Split(s["dns-search"], ";")...)
	}
}

func object(v any) map[string]any {
	m, _ := v.(map[string]any)
	return m
}

func list(v any) []any {
	l, _ := v.([]any)
	return l
}

func text(v any) string { return fmt.Sprint(cmp.Or(v, any(""))) }

func texts(v any) (out []string) {
	for _, item := range list(v) {
		out = append(out, text(item))
	}
	return out
}

func (f facts) netplan(network map[string]any) {
	for _, section := range []string{"ethernets", "bonds", "vlans", "bridges"} {
		for id, value := range object(network[section]) {
			v := object(value)
			nic := cmp.Or(text(v["set-name"]), id)
			f.add(nic, "address", texts(v["addresses"])...)
			f.route(nic, "", text(v["gateway4"]), "")
			f.route(nic, "", text(v["gateway6"]), "")
			for _, r := range list(v["routes"]) {
				f.route(nic, text(object(r)["to"]), text(object(r)["via"]), text(object(r)["metric"]))
			}
			f.add(nic, "mac", text(v["macaddress"]), text(object(v["match"])["macaddress"]))
			f.add(nic, "mtu", text(v["mtu"]))
			f.dhcp(nic, v["dhcp4"] == true, v["dhcp6"] == true)
			f.add("", "dns", texts(object(v["nameservers"])["addresses"])...)
			f.add("", "search", texts(object(v["nameservers"])["search"])...)
		}
	}
}

// layout is the rest of what a netplan file says: which interfaces there are, and how they are stacked.
func layout(network map[string]any) facts {
	f := facts{}
	for _, section := range []string{"ethernets", "bonds", "vlans", "bridges"} {
		for id, value := range object(network[section]) {
			v := object(value)
			f.add(id, "is in", section)
			f.add(id, "has", texts(v["interfaces"])...)
			f.add(id, "vlan", text(v["link"]), text(v["id"]))
			f.add(id, "matches", text(object(v["match"])["name"]))
			for key, value := range object(v["parameters"]) {
				f.add(id, key, fmt.Sprint(value))
			}
		}
	}
	return f
}
