package powervs_test

import (
	"errors"
	"fmt"
	"net/http"
	"net/netip"
	"strings"
	"testing"
	"testing/synctest"
	"time"

	"github.com/IBM-Cloud/power-go-client/power/models"
	"github.com/IBM/go-sdk-core/v5/core"
	"github.com/go-logr/logr"
	"github.com/go-logr/logr/funcr"
	"github.com/google/go-cmp/cmp"
	"github.com/google/go-cmp/cmp/cmpopts"

	"github.com/providerkit/providerkit/instances"
	"github.com/providerkit/providerkit/instances/instancestest"
	"github.com/providerkit/providerkit/instances/powervs"
	"github.com/providerkit/providerkit/instances/powervs/powervstest"
	"github.com/providerkit/providerkit/netconfig"
)

func TestNICs(t *testing.T) {
	lease := func(mac, ip string) *models.DHCPServerLeases {
		return &models.DHCPServerLeases{InstanceMacAddress: &mac, InstanceIP: &ip}
	}
	vm := &models.PVMInstance{
		Addresses: []*models.PVMInstanceNetwork{{IP: "203.0.113.99"}},
		Networks: []*models.PVMInstanceNetwork{
			{MacAddress: "FA:16:3E:00:00:01", NetworkName: "public", IPAddress: " 192.0.2.1 ", ExternalIP: "203.0.113.1\n"},
			{MacAddress: "FA:16:3E:00:00:01", NetworkName: "public", IP: "2001:db8::1"},
			nil,
			{MacAddress: "fa:16:3e:00:00:0b", NetworkID: "n2", NetworkName: "leased", Type: "dynamic", IPAddress: "0.0.0.0"},
			{MacAddress: "fa:16:3e:00:00:0c", NetworkName: "by name", Type: "dynamic"},
			{MacAddress: "fa:16:3e:00:00:0d", NetworkID: "n2", Type: "fixed", IPAddress: "pending"},
			{NetworkID: "n2", Type: "dynamic"},
		},
	}
	got := powervs.NICs(vm, nil, &models.DHCPServerDetail{},
		&models.DHCPServerDetail{
			Network: &models.DHCPServerNetwork{ID: core.StringPtr("namesake"), Name: core.StringPtr("leased")},
			Leases:  []*models.DHCPServerLeases{lease("fa:16:3e:00:00:0b", "10.9.9.9")},
		},
		&models.DHCPServerDetail{
			Network: &models.DHCPServerNetwork{ID: core.StringPtr("n2")},
			Leases: []*models.DHCPServerLeases{
				nil, {}, lease("", "10.0.0.7"), lease("fa:16:3e:00:00:0b", "10.0.0.1"), lease(" FA-16-3E-00-00-0B", "10.0.0.2 "), lease("fa:16:3e:00:00:0d", "10.0.0.4"),
			},
		},
		&models.DHCPServerDetail{
			Network: &models.DHCPServerNetwork{ID: core.StringPtr("n3"), Name: core.StringPtr("by name")},
			Leases:  []*models.DHCPServerLeases{lease("fa:16:3e:00:00:0c", "10.0.1.3")},
		})
	want := []netconfig.NIC{
		{MAC: "fa:16:3e:00:00:01", Network: "public", Addresses: []netconfig.Address{
			{IP: ip("192.0.2.1"), Origin: netconfig.Assigned},
			{IP: ip("203.0.113.1"), Origin: netconfig.Assigned, Public: true},
			{IP: ip("2001:db8::1"), Origin: netconfig.Assigned},
		}},
		{MAC: "fa:16:3e:00:00:0b", Network: "leased", Addresses: []netconfig.Address{{IP: ip("10.0.0.2")}}},
		{MAC: "fa:16:3e:00:00:0c", Network: "by name", Addresses: []netconfig.Address{{IP: ip("10.0.1.3")}}},
		{MAC: "fa:16:3e:00:00:0d", Network: "n2"},
		{Network: "n2"},
	}
	if diff := cmp.Diff(want, got, cmpopts.EquateComparable(netip.Addr{})); diff != "" {
		t.Error(diff)
	}

	vm.Networks = nil
	if got := powervs.NICs(vm); len(got) != 1 || got[0].Addresses[0].IP != ip("203.0.113.99") || powervs.NICs(nil) != nil {
		t.Errorf("from the deprecated fields: got %v", got)
	}
}

func TestEveryNICCountsAndANodeKeepsItsPrimaryAddress(t *testing.T) {
	s := newServer(t, powervstest.Options{})
	n := add(t, s, "worker",
		powervstest.NIC{Network: "public", IPs: ips("192.0.2.1"), ExternalIP: ip("203.0.113.1")},
		powervstest.NIC{IPs: ips("10.0.0.1"), DHCP: true},
		powervstest.NIC{Network: "storage", IPs: []netip.Addr{ip("2001:db8::1"), ip("198.51.100.1")}})
	inv := newInventory(t, s.Config())
	wantAddresses(t, inv, n, "[{InternalIP 192.0.2.1} {InternalIP 198.51.100.1} {InternalIP 10.0.0.1} {ExternalIP 203.0.113.1}]")

	// IBM's CCM gave it the last NIC's.
	n.Addresses = internalIPs("198.51.100.1")
	wantAddresses(t, inv, n, "[{InternalIP 198.51.100.1} {InternalIP 192.0.2.1} {InternalIP 10.0.0.1} {ExternalIP 203.0.113.1}]")
}

func TestNoLeaseYetIsRetryableAndANewLeaseIsFollowed(t *testing.T) {
	s := newServer(t, powervstest.Options{})
	n, inv := add(t, s, "worker", powervstest.NIC{DHCP: true}, powervstest.NIC{Network: "second", DHCP: true}), newInventory(t, s.Config())
	if _, err := inv.Describe(t.Context(), n); !errors.Is(err, instances.ErrInitializing) {
		t.Fatalf("got %v, want ErrInitializing", err)
	}
	for _, address := range []string{"10.0.0.1", "10.0.0.2"} {
		must(t, s.SetIPs("worker", ip(address)))
		n.Addresses = wantAddresses(t, inv, n, fmt.Sprintf("[{InternalIP %s} {ExternalIP %[1]s}]", address)).Selection.Addresses
	}
}

func TestOnlyTheDHCPServersInNeedAreRead(t *testing.T) {
	s := newServer(t, powervstest.Options{})
	add(t, s, "fixed", powervstest.NIC{IPs: ips("192.0.2.1")}, powervstest.NIC{})
	add(t, s, "former", powervstest.NIC{Network: "unused", DHCP: true})
	must(t, s.DestroyVM("former"))
	d := newDriver(t, s.Config())
	for _, want := range []int{0, 2} {
		_, err := d.List(t.Context())
		if got := s.DHCPFaults().Traffic().Requests; err != nil || got != want {
			t.Errorf("got %v after %d DHCP requests, want %d", err, got, want)
		}
		add(t, s, "a", powervstest.NIC{DHCP: true})
		add(t, s, "b", powervstest.NIC{DHCP: true})
	}
}

func TestAFailedDHCPReadCostsNoVMAndNoAddress(t *testing.T) {
	s := newServer(t, powervstest.Options{})
	leased := add(t, s, "leased", powervstest.NIC{IPs: ips("10.0.0.1"), DHCP: true})
	mixed := add(t, s, "mixed", powervstest.NIC{IPs: ips("10.0.0.2"), DHCP: true}, powervstest.NIC{IPs: ips("192.0.2.2")})
	fixed := add(t, s, "fixed", powervstest.NIC{IPs: ips("192.0.2.3")})
	withoutLease := mixed
	leased.Addresses, mixed.Addresses, fixed.Addresses = internalIPs("10.0.0.1"), internalIPs("192.0.2.2", "10.0.0.2"), internalIPs("192.0.2.99")
	withoutLease.Addresses = internalIPs("192.0.2.2")

	for _, fault := range []instancestest.Fault{instancestest.Unavailable, instancestest.Throttled, instancestest.RouteNotFound} {
		for request := 1; request <= 2; request++ {
			// A new driver each time: nothing may rest on what an earlier read saw.
			failing := func() *instances.Inventory {
				s.DHCPFaults().FailOnce(fault, request)
				return newInventory(t, s.Config())
			}
			if _, err := failing().Lookup(t.Context(), leased); err != nil {
				t.Errorf("%s at %d: the VM was not found: %v", fault, request, err)
			}
			wantAddresses(t, failing(), fixed, "[{InternalIP 192.0.2.3} {ExternalIP 192.0.2.3}]")
			wantAddresses(t, failing(), withoutLease, "[{InternalIP 192.0.2.2} {ExternalIP 192.0.2.2}]")
		}
		s.DHCPFaults().Fail(fault)
		for _, n := range []instances.Node{leased, mixed} {
			if d, err := newInventory(t, s.Config()).Describe(t.Context(), n); !errors.Is(err, instances.ErrInitializing) {
				t.Errorf("%s: %s got %v, %v; want it left as it is", fault, n.Name, d.Selection.Addresses, err)
			}
		}
	}
	inv := newInventory(t, s.Config())
	must(t, s.DestroyVM("fixed"))
	if _, err := inv.Lookup(t.Context(), fixed); !errors.Is(err, instances.ErrAbsent) {
		t.Errorf("a destroyed VM gave %v, want ErrAbsent", err)
	}
	s.DHCPFaults().Clear()
	wantAddresses(t, inv, mixed, "[{InternalIP 192.0.2.2} {InternalIP 10.0.0.2} {ExternalIP 192.0.2.2}]")
}

// mixedVM is a workspace whose one VM has a fixed and a leased address.
func mixedVM() map[string]string {
	return map[string]string{
		"pvm-instances": `{"pvmInstances":[{"pvmInstanceID":"vm","networks":[{"ip":"192.0.2.1"},{"macAddress":"m","networkID":"n"}]}]}`,
		"dhcp":          `[{"id":"server","network":{"id":"n"}}]`,
		"server":        `{"leases":[{"instanceMacAddress":"m","instanceIP":"10.0.0.1"}]}`,
	}
}

func TestABrokenDHCPReplyIsLoggedAndTakesNoAddress(t *testing.T) {
	n := instances.Node{ProviderID: home + "vm", Addresses: internalIPs("192.0.2.1", "10.0.0.1")}
	for _, c := range [][2]string{
		{"dhcp", `null`}, {"dhcp", `{}`}, {"dhcp", `[null]`}, {"dhcp", `[{"id":"server"}]`}, {"dhcp", `[{"id":"lost","network":{"id":"n"}}]`},
		{"server", ``}, {"server", `null`}, {"server", `{}`}, {"server", `{"leases":7}`},
	} {
		bodies := mixedVM()
		bodies[c[0]] = c[1]
		var logged string
		ctx := logr.NewContext(t.Context(), funcr.New(func(_, line string) { logged += line }, funcr.Options{}))
		d, err := newInventory(t, replies(bodies).config()).Describe(ctx, n)
		if !errors.Is(err, instances.ErrInitializing) || !strings.Contains(logged, "Cannot read DHCP leases") {
			t.Errorf("%s: got %v, %v, and logged %q", c, d.Selection.Addresses, err, logged)
		}
	}

	bodies := mixedVM()
	bodies["server"] = `{"leases":[]}`
	wantAddresses(t, newInventory(t, replies(bodies).config()), n, "[{InternalIP 192.0.2.1}]")
}

func TestAHungDHCPServiceDelaysOneListAMinute(t *testing.T) {
	for _, part := range []string{"dhcp", "dhcp/server"} {
		synctest.Test(t, func(t *testing.T) {
			healthy := replies(mixedVM())
			dhcp := script(hang)
			d := newDriver(t, healthy.but(part, func(r *http.Request) (int, string) { return dhcp(r) }).config())
			list := func(takes time.Duration, addresses int) {
				t.Helper()
				start := time.Now()
				vms, err := d.List(t.Context())
				must(t, err)
				if nic := vms[0].NICs[1]; time.Since(start) != takes || len(nic.Addresses) != addresses || (nic.Ignored == "") != (addresses > 0) {
					t.Errorf("got %+v after %v, want %d addresses after %v", nic, time.Since(start), addresses, takes)
				}
			}
			list(15*time.Second, 0)
			list(0, 0)
			dhcp = healthy
			time.Sleep(time.Minute)
			list(0, 1)
		})
	}
}

func TestNetworkNameThatOneVMLacksComesFromAnother(t *testing.T) {
	d := newDriver(t, always(http.StatusOK, `{"access_token":"t","pvmInstances":[
		{"pvmInstanceID":"a","networks":[{"networkID":"n1","ipAddress":"192.0.2.1"}]},
		{"pvmInstanceID":"b","networks":[{"networkID":"n1","networkName":"private","ipAddress":"192.0.2.2"}]}]}`).config())
	vms, err := d.List(t.Context())
	if must(t, err); vms[0].NICs[0].Network != "private" {
		t.Errorf("got %+v", vms[0].NICs)
	}
}
