package vsphere_test

import (
	"bytes"
	"compress/gzip"
	"encoding/base64"
	"errors"
	"fmt"
	"slices"
	"strings"
	"testing"

	"github.com/vmware/govmomi/vim25/methods"
	"github.com/vmware/govmomi/vim25/soap"
	"github.com/vmware/govmomi/vim25/types"

	"github.com/providerkit/providerkit/instances"
	"github.com/providerkit/providerkit/instances/vsphere"
	"github.com/providerkit/providerkit/instances/vsphere/vspheretest"
	"github.com/providerkit/providerkit/netconfig"
)

func nic(device int32, network string, addresses ...string) types.GuestNicInfo {
	return types.GuestNicInfo{DeviceConfigId: device, Network: network, IpAddress: addresses}
}

func b64(s string) string { return base64.StdEncoding.EncodeToString([]byte(s)) }

func gzipped(s string) string {
	var buf bytes.Buffer
	w := gzip.NewWriter(&buf)
	_, _ = w.Write([]byte(s))
	_ = w.Close()
	return b64(buf.String())
}

func show(addresses []netconfig.NodeAddress) string {
	var parts []string
	for _, a := range addresses {
		parts = append(parts, map[netconfig.Role]string{netconfig.Internal: "in ", netconfig.External: "ex "}[a.Role]+a.IP.String())
	}
	return strings.Join(parts, ", ")
}

func TestAddressRulesOfTheConfigFile(t *testing.T) {
	s := newServer(t, vspheretest.Options{})
	n := ok(s.Add(vspheretest.VM{Name: "worker", Net: []types.GuestNicInfo{
		nic(-1, "", "10.244.0.1"),
		nic(4001, "Public", "203.0.113.5"),
		// The lower address is a virtual IP that came later.
		nic(4000, "Private", "fe80::1", "junk", "192.0.2.50", "192.0.2.5", "2001:db8::5"),
	}}))
	for conf, want := range map[string]string{
		"":                       "in 192.0.2.50, ex 192.0.2.50",
		"ip-family = ipv6, ipv4": "in 2001:db8::5, ex 2001:db8::5, in 192.0.2.50, ex 192.0.2.50",
		"ip-family = ipv4, ipv6\n[Nodes]\nexclude-internal-network-subnet-cidr = ::/0\nexclude-external-network-subnet-cidr = ::/0": "",
		"internal-vm-network-name = public":                                                 "in 203.0.113.5",
		"internal-vm-network-name = private\nexternal-vm-network-name = public":             "in 192.0.2.50, ex 203.0.113.5",
		"internal-vm-network-name = gone":                                                   "in 192.0.2.50, ex 192.0.2.50",
		"internal-vm-network-name = gone\nexternal-vm-network-name = gone too":              "",
		"internal-network-subnet-cidr = 203.0.113.1/24, 192.0.2.0/24":                       "in 203.0.113.5",
		"internal-network-subnet-cidr = 203.0.113.0/24\ninternal-vm-network-name = private": "in 203.0.113.5",
		"external-network-subnet-cidr = 192.0.2.0/28":                                       "ex 192.0.2.5",
		"exclude-internal-network-subnet-cidr = 192.0.2.0/24":                               "in 203.0.113.5, ex 192.0.2.50",
	} {
		if !strings.HasPrefix(conf, "ip-family") {
			conf = "[Nodes]\n" + conf
		}
		cfg := s.Config()
		cfg.Addresses = ok(load(t, "[Global]\nserver = vc.invalid\nuser = u\npassword = p\n"+conf, vsphere.LoadOptions{}))[0].Addresses
		d, err := newInventory(t, cfg).Describe(t.Context(), n)
		if got := show(d.Selection.Addresses); got != want || errors.Is(err, instances.ErrInitializing) != (want == "") {
			t.Errorf("%s:\ngot %q, %v; want %q", conf, got, err, want)
		}
	}
}

func TestStaticAddressesFromGuestinfoComeFirst(t *testing.T) {
	const network = `{"ethernets": {"id0": {"dhcp4": true}, "id1": {"addresses": ["192.0.2.9/24", "192.0.2.7/24"]}}}`
	const static, learned = "in 192.0.2.9", "in 198.51.100.1"
	s := newServer(t, vspheretest.Options{})
	cfg := s.Config()
	cfg.Addresses.Internal.OnePerFamily = true
	inv := newInventory(t, cfg)
	for name, test := range map[string]struct{ metadata, encoding, want string }{
		"base64":           {b64("network: " + network), "base64", static},
		"plain":            {"network: " + network, "", static},
		"gzip":             {gzipped("network: " + network), "gzip+base64", static},
		"encoded network":  {b64("network.encoding: b64\nnetwork: " + b64(network)), "base64", static},
		"gzipped network":  {b64("network.encoding: gz+b64\nnetwork: " + gzipped("network: "+network)), "base64", static},
		"with options":     {"network: {ethernets: {id1: {addresses: [{192.0.2.9/24: {label: x}}]}}}", "", static},
		"not base64":       {"%%%", "base64", learned},
		"not YAML":         {b64("network: [}"), "base64", learned},
		"of another shape": {"network: {ethernets: [1, [], {addresses: {}}]}", "", learned},
		"a gzip bomb":      {gzipped("network: " + network + strings.Repeat(" ", 5<<20)), "gz+b64", learned},
	} {
		n := ok(s.Add(vspheretest.VM{
			Name: name, Net: []types.GuestNicInfo{nic(4000, "a", "198.51.100.1"), nic(4001, "b", "192.0.2.7", "192.0.2.8", "192.0.2.9")},
			ExtraConfig: map[string]string{"guestinfo.metadata": test.metadata, "guestinfo.metadata.encoding": test.encoding},
		}))
		if got := show(ok(inv.Describe(t.Context(), n)).Selection.Addresses); got != test.want {
			t.Errorf("%s: got %s, want %s", name, got, test.want)
		}
	}
}

func TestOnlyMetadataIsReadAndOnlyWhereItCanMatter(t *testing.T) {
	s := newServer(t, vspheretest.Options{})
	extra := map[string]string{"guestinfo.metadata": "network: {ethernets: {a: {addresses: [192.0.2.2/24]}}}", "guestinfo.userdata": "secret"}
	ok(s.Add(vspheretest.VM{Name: "one", IPs: ips("192.0.2.2", "2001:db8::1", "fe80::1"), ExtraConfig: extra}))
	two := ok(s.Add(vspheretest.VM{Name: "two", IPs: ips("192.0.2.1", "192.0.2.2"), ExtraConfig: extra}))
	var read []string
	ok(newDriver(t, tampered(s, eachObject(func(o *types.ObjectContent) {
		for _, p := range o.PropSet {
			if strings.HasPrefix(p.Name, "config") {
				read = append(read, o.Obj.Value+" "+p.Name)
			}
		}
	}))).List(t.Context()))
	if want := ok(s.Ref("two")).Value + ` config.extraConfig["guestinfo.metadata"]`; !slices.Equal(read, []string{want}) {
		t.Errorf("read %q", read)
	}

	noKeys := tampered(s, func(req, _ soap.HasFault) error {
		if body, ok := req.(*methods.RetrievePropertiesExBody); ok && strings.Contains(fmt.Sprint(body.Req.SpecSet[0].PropSet), "guestinfo") {
			return soap.WrapVimFault(&types.InvalidProperty{})
		}
		return nil
	})
	if got := show(ok(newInventory(t, noKeys).Describe(t.Context(), two)).Selection.Addresses); got != "in 192.0.2.2, in 192.0.2.1" {
		t.Errorf("from a vCenter that takes no keys: got %s", got)
	}
}

func TestNICsReadTheDetailedList(t *testing.T) {
	info := nic(4000, "a", "192.0.2.1", "2001:db8::1")
	info.MacAddress, info.IpConfig = "00:50:56:AA:BB:CC", &types.NetIpConfigInfo{IpAddress: []types.NetIpConfigInfoIpAddress{
		{IpAddress: "192.0.2.1", State: "duplicate"}, {IpAddress: "2001:db8::1", Origin: "random"}, {IpAddress: "192.0.2.2"}, {},
	}}
	nics := vsphere.NICs(&types.GuestInfo{Net: []types.GuestNicInfo{info}})
	want := []netconfig.Address{
		{IP: ips("192.0.2.1")[0], Ignored: "the guest reports it as duplicate"},
		{IP: ips("2001:db8::1")[0], Origin: netconfig.Autoconfigured},
		{IP: ips("192.0.2.2")[0]},
	}
	if nics[0].MAC != "00:50:56:aa:bb:cc" || !slices.Equal(nics[0].Addresses, want) || vsphere.NICs(nil) != nil {
		t.Errorf("got %+v", nics)
	}
}

func TestNetworkThatTheGuestDoesNotNameIsReadFromTheDevice(t *testing.T) {
	s := newServer(t, vspheretest.Options{})
	card := func(key int32, mac string, backing types.BaseVirtualDeviceBackingInfo) types.BaseVirtualDevice {
		var c types.VirtualVmxnet3
		c.Key, c.MacAddress, c.Backing = key, mac, backing
		return &c
	}
	group := ok(finder(s).Network(t.Context(), "DC0_DVPG0"))
	standard := &types.VirtualEthernetCardNetworkBackingInfo{}
	standard.DeviceName = "Storage"
	keyless := nic(0, "", "203.0.113.5")
	keyless.MacAddress = "00:50:56:AA:00:03"
	n := ok(s.Add(vspheretest.VM{
		Name: "worker", Networks: []types.ManagedObjectReference{group.Reference()},
		Net: []types.GuestNicInfo{nic(4000, "", "192.0.2.5"), nic(4001, "", "198.51.100.5"), keyless},
		Devices: []types.BaseVirtualDevice{
			card(4000, "", nil), card(4001, "", ok(group.EthernetCardBackingInfo(t.Context()))), card(4002, "00:50:56:aa:00:03", standard),
		},
	}))
	for network, want := range map[string]string{"DC0_DVPG0": "in 198.51.100.5", "storage": "in 203.0.113.5"} {
		cfg := s.Config()
		cfg.Addresses = netconfig.Policy{Internal: netconfig.Rule{Networks: []string{network}}, Unmatched: netconfig.UnmatchedBoth}
		if d, err := newInventory(t, cfg).Describe(t.Context(), n); show(d.Selection.Addresses) != want {
			t.Errorf("%s: got %v, %v; want %s", network, d.Selection.Addresses, err, want)
		}
	}
}
