package cloudinit_test

import (
	"testing"

	"github.com/providerkit/providerkit/cloudinit"
	"github.com/providerkit/providerkit/internal/e2e/guest"
	"github.com/providerkit/providerkit/internal/testenv"
	"github.com/providerkit/providerkit/netconfig"
)

func bootWith(n *guest.Network, m guest.Machine, config netconfig.Config) *guest.Guest {
	return n.Boot(m, onKubeVirt(cloudinit.Data{Bootstrap: []byte(join), Network: must(config.WithMACs(guest.MACs(m.NICs)...))}))
}

func TestTheDefaultNetworkVersionDeliversEverything(t *testing.T) {
	t.Parallel()
	for _, image := range []guest.Image{guest.Debian12Netplan, guest.Debian13Netplan, guest.Debian12Ifupdown} {
		t.Run(string(image), func(t *testing.T) {
			if image == guest.Debian13Netplan {
				testenv.Slow(t)
			}
			n := lab(t)
			n.Run("ip route add 192.0.2.10 dev lan2; ip address add 2001:db8:7::1/48 dev lan3 nodad")
			config := netconfig.Dynamic("eth0", "eth1")
			first := &config.Interfaces[0]
			first.MTU, first.DNS.Servers = 1400, append(first.DNS.Servers, addr("10.0.0.53"))
			first.Routes = []netconfig.Route{{To: prefix("10.9.0.0/16"), Via: addr("10.0.0.53"), Metric: 50}}
			// Both gateways are outside their subnets.
			single := netconfig.Static(prefix("192.0.2.10/32"), addr("10.2.0.1")).Interfaces[0]
			pooled := netconfig.Static(prefix("2001:db8:7:40::10/64"), addr("2001:db8:7::1")).Interfaces[0]
			single.Name, pooled.Name, pooled.MTU = "eth2", "eth3", 1300
			config.Interfaces = append(config.Interfaces, single, pooled)

			g := bootWith(n, machine(image, 0, 1, 2, 3), config)
			g.Await(state, `^default via 10.0.0.1 dev eth0 .*metric 100`, `^default via 10.1.0.1 dev eth1 .*metric 200`)
			g.Expect(state, `^nameserver 10.0.0.53`, `^10.9.0.0/16 via 10.0.0.53 dev eth0 .*metric 50`, `eth0.* mtu 1400`, `eth3.* mtu 1300`,
				`^default via 10.2.0.1 dev eth2 .*onlink`, `^default via 2001:db8:7::1 dev eth3 .*onlink`)
			g.Await("ping -c1 -W2 -I 192.0.2.10 "+guest.Far4+" && ping -c1 -W2 "+guest.Far6+" && echo reached", "^reached")
			g.Expect("systemctl --failed", `^0 loaded units`)
		})
	}
}

func TestRoutesAndRulesOutliveTheUserData(t *testing.T) {
	testenv.Slow(t)
	t.Parallel()
	config := must(cloudinit.ParseNetwork([]byte(`version: 2
ethernets:
  eth0:
    wakeonlan: true
    addresses: [10.0.0.10/24]
    gateway4: 10.0.0.1
    routes: [{to: 172.16.0.0/22}]
  eth1:
    addresses: [10.1.0.10/24]
    gateway4: 10.1.0.1
    routes: [{to: default, via: 10.1.0.1, table: 101}]
    routing-policy: [{from: 10.1.0.10, table: 101}]
`)))
	for _, image := range []guest.Image{guest.Debian13Netplan, guest.Debian12Ifupdown} {
		t.Run(string(image), func(t *testing.T) {
			n, m := lab(t), machine(image, 0, 1)
			info := must(cloudinit.Data{Hostname: "worker-1", Network: config}.GuestInfo(guest.MACs(m.NICs)...))
			g := n.Boot(m, guest.GuestInfo(info))
			check := func() {
				g.Await("ip route; ip route get "+guest.Far4+"; ip route get "+guest.Far4+" from 10.1.0.10",
					`^172.16.0.0/22 dev eth0`, `^default via 10.1.0.1 dev eth1 .*metric 4000`, `^198.51.100.1 via 10.0.0.1 `, `from 10.1.0.10 via 10.1.0.1 dev eth1 table 101`)
			}
			if check(); image == guest.Debian12Ifupdown {
				delete(info, "guestinfo.userdata")
				g.Reboot(guest.GuestInfo(info))
				check()
			}
		})
	}
}

func TestBondsVLANsAndBridgesUseTheVMsMACs(t *testing.T) {
	testenv.Slow(t)
	n, m := lab(t), machine(guest.Debian12Netplan, 0, 0, 1)
	m.QEMU = true
	g := bootWith(n, m, must(cloudinit.ParseNetwork([]byte(`version: 2
ethernets: {eth0: {}, eth1: {}, eth2: {}}
bonds:
  bond0:
    interfaces: [eth0, eth1]
    parameters: {mode: 1, mii-monitor-interval: 100ms}
    addresses: [10.0.0.10/24]
    gateway4: 10.0.0.1
    nameservers: {addresses: [10.0.0.53]}
vlans:
  bond0.7: {id: 7, link: bond0, addresses: [10.7.0.10/24]}
bridges:
  br0: {interfaces: [eth2], addresses: [10.1.0.10/24], parameters: {stp: false}}
`))))
	g.Expect(kubeadmLog, "^joined")
	g.Expect("ip -d -o link; ip -o address", `bond0: .*ether `+m.NICs[0].MAC+`.*mode active-backup.* miimon 100`, `br0: .*ether `+m.NICs[2].MAC,
		`bond0.7@bond0: .*ether `+m.NICs[0].MAC+`.* id 7`, `bond0.7 +inet 10.7.0.10/24`)
	n.Await("ping -c1 -W2 10.0.0.10; ping -c1 -W2 10.1.0.10; ip neighbour", `^10.0.0.10 .*`+m.NICs[0].MAC, `^10.1.0.10 .*`+m.NICs[2].MAC)
}
