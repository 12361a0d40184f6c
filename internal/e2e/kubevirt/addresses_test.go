package kubevirt_test

import (
	"errors"
	"fmt"
	"net/netip"
	"strings"
	"testing"

	"github.com/google/go-cmp/cmp"
	"github.com/google/go-cmp/cmp/cmpopts"
	virtv1 "kubevirt.io/api/core/v1"

	"github.com/providerkit/providerkit/instances"
	"github.com/providerkit/providerkit/instances/kubevirt"
	"github.com/providerkit/providerkit/instances/kubevirt/kubevirttest"
	"github.com/providerkit/providerkit/netconfig"
)

type nicStatus = virtv1.VirtualMachineInstanceNetworkInterface

func multus(name, network string) virtv1.Network {
	return virtv1.Network{Name: name, NetworkSource: virtv1.NetworkSource{Multus: &virtv1.MultusNetwork{NetworkName: network}}}
}

// threeNICs has the pod network, then default/vlan1 with the given addresses, then default/storage.
func threeNICs(addresses ...string) func(*virtv1.VirtualMachineInstance) {
	return func(vmi *virtv1.VirtualMachineInstance) {
		vmi.Spec.Networks = []virtv1.Network{*virtv1.DefaultPodNetwork(), multus("nic-1", "default/vlan1"), multus("nic-2", "default/storage")}
		vmi.Status.Interfaces = []nicStatus{
			{InterfaceName: "cni0", IP: "10.42.0.1"},
			{Name: "nic-2", IP: "198.51.100.5"},
			{Name: "nic-1", IPs: addresses},
			{Name: "default", IPs: []string{"10.52.0.7"}},
		}
	}
}

func show(d instances.Description) string {
	var parts []string
	for _, a := range d.Selection.Addresses {
		parts = append(parts, fmt.Sprintf("%.2s:%s", a.Role, a.IP))
	}
	return strings.TrimSpace(strings.Join(append(parts, d.Hostname), " "))
}

func TestHarvesterAddresses(t *testing.T) {
	s := newServer(t, harvester)
	path, err := s.WriteConfig(t.TempDir())
	must(t, err)
	type flags = kubevirt.LoadOptions
	usual := []string{"192.0.2.20", "192.0.2.10", "fe80::1", "2001:db8::c"}
	cidr := flags{NodeIPCIDR: "192.0.2.0/28, 2001:db8::/64", NodeExcludeIPRanges: []string{"192.0.2.0/24"}}
	for i, c := range []struct {
		name     string
		flags    flags
		reported []string
		nodeIPs  []string
		current  string
		hidden   string
		want     string // without the hostname; "" means that the Node must wait
	}{
		{name: "the first of each family is internal", want: "In:192.0.2.20 Ex:192.0.2.10 In:2001:db8::c"},
		{name: "the primary address does not move", current: "192.0.2.10", want: "In:192.0.2.10 Ex:192.0.2.20 In:2001:db8::c"},
		{name: "a bare management network is in default", flags: flags{ManagementNetwork: "storage"}, want: "In:198.51.100.5"},
		{name: "no other network stands in for the management one", flags: flags{ManagementNetwork: "other/vlan1"}},
		{name: "a CIDR chooses, and ranges hide only external addresses", flags: cidr, hidden: `["192.0.2.10"]`, want: "In:192.0.2.10 In:2001:db8::c"},
		{name: "ranges need a CIDR", flags: flags{NodeExcludeIPRanges: []string{"192.0.2.10"}}, want: "In:192.0.2.20 Ex:192.0.2.10 In:2001:db8::c"},
		{name: "the annotation hides external addresses", hidden: `["192.0.2.10", "192.0.2.20", "oops"]`, want: "In:192.0.2.20 In:2001:db8::c"},
		{name: "a broken annotation hides nothing", hidden: `[192.0.2.10`, want: "In:192.0.2.20 Ex:192.0.2.10 In:2001:db8::c"},
		{name: "the node IP outranks the CIDR", flags: cidr, nodeIPs: []string{"192.0.2.20"}, want: "In:192.0.2.20 Ex:192.0.2.10 Ex:2001:db8::c"},
		{name: "a dual-stack node IP is internal in both families", nodeIPs: []string{"192.0.2.10", "2001:db8::c"}, want: "In:192.0.2.10 Ex:192.0.2.20 In:2001:db8::c"},
		{
			name: "the node IP can be overruled", flags: flags{NodeIPCIDR: "192.0.2.10", DisableAnnotationAlphaProvidedIPAddr: true},
			nodeIPs: []string{"192.0.2.20"}, hidden: `["192.0.2.20"]`, want: "In:192.0.2.10 Ex:192.0.2.20 Ex:2001:db8::c",
		},
		{name: "one bad address does not erase the rest", reported: []string{"garbage", "192.0.2.10/24"}, want: "In:192.0.2.10"},
		{name: "a silent agent gives no hostname-only list", reported: []string{}},
		{name: "a link-local address is not enough", reported: []string{"fe80::1"}},
	} {
		t.Run(c.name, func(t *testing.T) {
			if c.reported == nil {
				c.reported = usual
			}
			n := add(t, s, kubevirttest.VM{Name: fmt.Sprint("vm-", i), Edit: threeNICs(c.reported...)})
			n.NodeIPs, n.Annotations = ips(c.nodeIPs...), map[string]string{"cloudprovider.harvesterhci.io/additional-internal-ips": c.hidden}
			if c.current != "" {
				n.Addresses = []netconfig.NodeAddress{{Role: netconfig.Internal, IP: ips(c.current)[0]}}
			}
			cfg, err := kubevirt.LoadHarvesterConfig(path, c.flags)
			must(t, err)
			d, err := newInventory(t, cfg).Describe(t.Context(), n)
			if c.want == "" && errors.Is(err, instances.ErrInitializing) {
				return
			}
			if want := c.want + " " + n.Name; err != nil || show(d) != want {
				t.Errorf("got %q, %v; want %q", show(d), err, want)
			}
		})
	}
}

func TestKubeVirtAddresses(t *testing.T) {
	s := newServer(t, plain)
	slaac := ips("fe80::1", "2001:db8::200:5eff:fe00:5301", "2001:db8::c")
	for i, c := range []struct {
		name string
		vm   kubevirttest.VM
		one  bool
		want string
	}{
		{"only the default interface", kubevirttest.VM{Edit: threeNICs("192.0.2.1")}, false, "In:10.52.0.7"},
		{"the guest's leading family leads", kubevirttest.VM{IPs: ips("2001:db8::c", "192.0.2.1")}, false, "In:2001:db8::c In:192.0.2.1"},
		{"autoconfigured addresses come last", kubevirttest.VM{IPs: slaac}, false, "In:2001:db8::c In:2001:db8::200:5eff:fe00:5301"},
		{"one address for each family", kubevirttest.VM{IPs: slaac}, true, "In:2001:db8::c"},
	} {
		c.vm.Name = fmt.Sprint("vm-", i)
		cfg := s.Config()
		cfg.Addresses.Internal.OnePerFamily = c.one
		if d, err := newInventory(t, cfg).Describe(t.Context(), add(t, s, c.vm)); err != nil || show(d) != c.want {
			t.Errorf("%s: got %q, %v; want %q", c.name, show(d), err, c.want)
		}
	}
}

func TestNICs(t *testing.T) {
	vmi := &virtv1.VirtualMachineInstance{}
	vmi.Namespace = "guests"
	vmi.Spec.Networks = []virtv1.Network{multus("a", "vlan1"), {Name: "b"}}
	vmi.Status.Interfaces = []nicStatus{
		{InterfaceName: "kube-vip", IP: "192.0.2.99", MAC: "bad"},
		{Name: "a", MAC: "02-00-00-AB-CD-EF", IP: "192.0.2.9", IPs: []string{"192.0.2.9", "", "::ffff:192.0.2.1"}},
	}
	want := []netconfig.NIC{
		{Name: "a", MAC: "02:00:00:ab:cd:ef", Network: "guests/vlan1", Addresses: []netconfig.Address{{IP: ips("192.0.2.9")[0]}, {IP: ips("192.0.2.1")[0], Secondary: true}}},
		{Name: "b", Network: "pod"},
		{Name: "kube-vip", Addresses: []netconfig.Address{{IP: ips("192.0.2.99")[0]}}, Ignored: "it is on a device that the guest made"},
	}
	before := vmi.DeepCopy()
	if diff := cmp.Diff(want, kubevirt.NICs(vmi), cmpopts.EquateComparable(netip.Addr{})) + cmp.Diff(before, vmi); diff != "" {
		t.Error(diff)
	}
	if got := kubevirt.NICs(nil); got != nil {
		t.Errorf("a nil VMI has %v", got)
	}
}

func TestEarlyIPv6ReportDoesNotFixThePrimaryFamily(t *testing.T) {
	bothSchemes(t, func(t *testing.T, s *kubevirttest.Server) {
		const slaac = "2001:db8::200:5eff:fe00:5301"
		n := add(t, s, kubevirttest.VM{Name: "worker", IPs: ips(slaac)})
		for _, step := range []struct {
			reported []string
			want     string
		}{{[]string{slaac}, slaac}, {[]string{slaac, "192.0.2.1"}, "192.0.2.1"}, {[]string{"2001:db8::c", "192.0.2.1"}, "192.0.2.1"}} {
			must(t, s.SetIPs(n.Name, ips(step.reported...)...))
			d, err := newInventory(t, s.Config()).Describe(t.Context(), n)
			must(t, err)
			if n.Addresses = d.Selection.Addresses; n.Addresses[0].IP.String() != step.want {
				t.Errorf("with %v: got %v", step.reported, n.Addresses)
			}
		}
	})
}

func TestInterfaceReportedWithoutItsNameIsKnownByItsMAC(t *testing.T) {
	vmi := &virtv1.VirtualMachineInstance{}
	vmi.Spec.Networks = []virtv1.Network{multus("a", "default/vlan1")}
	vmi.Spec.Domain.Devices.Interfaces = []virtv1.Interface{{Name: "a", MacAddress: "02:00:00:AB:CD:EF"}}
	vmi.Status.Interfaces = []nicStatus{{InterfaceName: "enp1s0", MAC: "02:00:00:ab:cd:ef", IP: "192.0.2.9"}}
	if nics := kubevirt.NICs(vmi); len(nics) != 1 || nics[0].Network != "default/vlan1" || len(nics[0].Addresses) != 1 {
		t.Errorf("got %+v", nics)
	}
}
