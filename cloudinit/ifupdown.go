package cloudinit

import (
	"fmt"
	"strings"

	"github.com/providerkit/providerkit/netconfig"
)

// installIfUp does nothing unless cloud-init has configured ifupdown. The hook stays for later boots.
const installIfUp = `grep -qs '^iface' /etc/network/interfaces.d/50-cloud-init* || exit 0
hook=/etc/network/if-up.d/providerkit
printf %s "$1" >$hook && chmod 755 $hook && shift
for nic do IFACE=$nic $hook; done
`

// ifupdownCommands returns what completes c on a guest with ifupdown, or nil if that needs nothing.
// There cloud-init adds routes with the "route" program, which images no longer have, and writes an MTU
// where only a static IPv4 address reads it.
func ifupdownCommands(c netconfig.Config) []Command {
	var hook strings.Builder
	var names []string
	for _, nic := range c.Canonical().Interfaces {
		if lines := ifupdownLacks(nic); len(lines) > 0 && !nic.Match.KeepName && nic.Section == "" {
			fmt.Fprintf(&hook, "%s)\n  %s\n  ;;\n", nic.Name, strings.Join(lines, "\n  "))
			names = append(names, nic.Name)
		}
	}
	// Only a valid name is safe in a script. Rendering the network reports the fault.
	if names == nil || c.Validate() != nil {
		return nil
	}
	// It runs once for each of the interface's addresses, so some commands come too early, and some twice.
	return []Command{Shell(installIfUp, append([]string{"#!/bin/sh\ncase $IFACE in\n" + hook.String() + "esac 2>/dev/null\nexit 0\n"}, names...)...)}
}

func ifupdownLacks(nic netconfig.Interface) []string {
	var link, direct, rest []string
	if nic.MTU != 0 && (usesDHCP(nic) || !startsWithIPv4(nic) && (len(nic.Addresses) > 0 || acceptsRA(nic))) {
		link = append(link, fmt.Sprintf("ip link set dev $IFACE mtu %d", nic.MTU))
	}
	sources := sourcesOf(nic)
	for _, r := range nic.Routes {
		line := fmt.Sprintf("ip route append %s dev $IFACE", r.To) + option(r.Via.IsValid(), "via", r.Via.String()) + option(r.From.IsValid(), "src", r.From.String()) +
			numberOption("metric", r.Metric) + numberOption("table", r.Table) + numberOption("mtu", r.MTU) + numberOption("advmss", r.MSS)
		switch {
		case r.OnLink:
			rest = append(rest, line+" onlink")
		case !r.Via.IsValid():
			direct = append(direct, line)
		case !plainDefault(r) || sources.of(r) < 0:
			rest = append(rest, line)
		}
	}
	for _, r := range nic.Rules {
		ip, rule := "ip", option(r.From.IsValid(), "from", r.From.String())+option(r.To.IsValid(), "to", r.To.String())+
			numberOption("fwmark", r.Mark)+numberOption("table", r.Table)+numberOption("priority", r.Priority)
		if r.From.Addr().Is6() || r.To.Addr().Is6() {
			ip = "ip -6"
		}
		rest = append(rest, fmt.Sprintf("%s rule delete%s; %[1]s rule add%[2]s", ip, rule))
	}
	return append(append(link, direct...), rest...)
}

func option(set bool, name, value string) string {
	if !set {
		return ""
	}
	return " " + name + " " + value
}

func numberOption(name string, n uint32) string { return option(n != 0, name, fmt.Sprint(n)) }
