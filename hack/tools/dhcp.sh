#!/usr/bin/env bash
# dhclient, dnsmasq, ip, flock and mount in .tools/dhcp. The tests run them in network namespaces of their own.
source "$(dirname "$0")/../lib.sh"
source "$(dirname "$0")/debian.bash"

dhclient=4.4.3
dnsmasq=2.90

if ! installed dhcp "$dhclient-$dnsmasq"; then
	need_debian "The DHCP test bed"
	debian_unpack_all bookworm dhcp "isc-dhcp-client=$dhclient*" "dnsmasq-base=$dnsmasq*" iproute2 util-linux mount
	for program in sbin/dhclient usr/sbin/dnsmasq bin/ip bin/mount usr/bin/flock usr/bin/unshare; do
		debian_wrap dhcp "$program"
	done
	mark_installed dhcp "$dhclient-$dnsmasq"
fi
"$TOOLS/dhcp/run/unshare" --net --mount --pid --fork true 2>/dev/null || unavailable "The DHCP test bed" "making namespaces needs root"
