package nutanix_test

import (
	"errors"
	"maps"
	"net/http"
	"net/netip"
	"testing"

	"github.com/providerkit/providerkit/instances"
	"github.com/providerkit/providerkit/instances/nutanix"
	"github.com/providerkit/providerkit/instances/nutanix/nutanixtest"
)

var bothAPIs = []nutanixtest.Profile{nutanixtest.V3Only, nutanixtest.PC76}

func TestAssignedAddressesOutrankALearnedVIP(t *testing.T) {
	second := netip.MustParseAddr("192.0.2.2")
	for profile, want := range map[nutanixtest.Profile]string{
		nutanixtest.V3Only:        "192.0.2.21 192.0.2.2 192.0.2.10 2001:db8::c",
		nutanixtest.PC73OverAOS70: "192.0.2.21 192.0.2.2 192.0.2.10",
		nutanixtest.PC73:          "192.0.2.21 192.0.2.2 192.0.2.10 2001:db8::c",
		nutanixtest.V4Only:        "192.0.2.21 192.0.2.2 192.0.2.10 2001:db8::c",
	} {
		s := serve(t, profile)
		n := add(t, s, nutanixtest.VM{Name: "vm", NICs: []nutanixtest.NIC{
			{Assigned: []netip.Addr{ip1, second}, Learned: []netip.Addr{vip, ip1, ip6, netip.MustParseAddr("fe80::1")}},
		}})
		if got := ips(open(t, s.Config()).describe(n)); got != want {
			t.Errorf("%s: got %s, want %s", profile, got, want)
		}
	}
}

func TestANodeWithOnlyAnIgnoredVIPWaitsForDHCP(t *testing.T) {
	s := serve(t, nutanixtest.PC73)
	n := add(t, s, nutanixtest.VM{Name: "vm", NICs: []nutanixtest.NIC{{Learned: []netip.Addr{vip}}}})
	c := s.Config()
	c.Addresses.Exclude = []string{"192.0.2.9-192.0.2.11"}
	r := open(t, c)
	if d, err := r.tryDescribe(n); !errors.Is(err, instances.ErrInitializing) {
		t.Errorf("got %s, %v", ips(d), err)
	}
	must(t, s.SetIPs("vm", vip, ip1))
	if got := ips(r.describe(n)); got != ip1.String() {
		t.Errorf("got %s", got)
	}
}

func TestCategoriesOfTheVMWinOverThoseOfItsCluster(t *testing.T) {
	for _, profile := range bothAPIs {
		s := serve(t, profile)
		s.SetClusterCategories(nutanixtest.Zone, map[string][]string{"region": {"west"}, "zone's": {"a"}})
		c := s.Config()
		c.Categories = &nutanix.TopologyCategories{Region: "region", Zone: "zone's"}
		r := open(t, c)
		// Each VM brings a category or cluster that is newer than what the driver has read.
		for _, test := range []struct {
			vm   nutanixtest.VM
			want string
		}{
			{nutanixtest.VM{Name: "plain", Categories: map[string][]string{"app": {"x", "y"}}}, "west/a"},
			{nutanixtest.VM{Name: "own-zone", Categories: map[string][]string{"zone's": {"b"}}}, "west/b"},
			{nutanixtest.VM{Name: "elsewhere", Cluster: "pe-2"}, "/"},
		} {
			if in := r.describe(unclaimed(add(t, s, test.vm))).Instance; in.Region+"/"+in.Zone != test.want {
				t.Errorf("%s, %s: got %s/%s, want %s", profile, test.vm.Name, in.Region, in.Zone, test.want)
			}
		}
		n := add(t, s, nutanixtest.VM{Name: "two-zones", Categories: map[string][]string{"zone's": {"a", "b"}}})
		_, err := r.tryDescribe(unclaimed(n))
		wantError(t, err, `the values ["a" "b"] for category "zone's"`)
		r.describe(n)
	}
}

func TestUnreadableTopologyHoldsOnlyNewNodes(t *testing.T) {
	s := serve(t, nutanixtest.PC76)
	n := add(t, s, nutanixtest.VM{Name: "vm"})
	c, p := behindProxy(t, s)
	r := open(t, c)
	p.answer("/config/clusters", http.StatusForbidden, "")
	r.describe(n)
	_, err := r.tryDescribe(unclaimed(n))
	wantError(t, err, "reading clusters")
	p.pass()
	r.describe(unclaimed(n))
}

func TestCustomAndMetroLabels(t *testing.T) {
	for _, profile := range bothAPIs {
		s := serve(t, profile)
		n := add(t, s, nutanixtest.VM{Name: "vm", Attributes: []string{"nutanix.com/metro-node-group-name: site-a"}})
		want := map[string]string{}
		if profile != nutanixtest.V3Only {
			want["nutanix.com/metro-site-group"] = "site-a"
		}
		c := s.Config()
		if got := open(t, c).describe(n).Instance.Labels; !maps.Equal(got, want) {
			t.Errorf("%s: got %v, want %v", profile, got, want)
		}

		c.CustomLabels = true
		in := open(t, c).describe(n).Instance
		host := in.Labels["nutanix.com/prism-host-uuid"]
		maps.Copy(want, map[string]string{
			"nutanix.com/prism-element-uuid": in.Scope, "nutanix.com/prism-element-name": "pe-1",
			"nutanix.com/prism-host-uuid": host, "nutanix.com/prism-host-name": "pe-1-host-1",
		})
		if !maps.Equal(in.Labels, want) || len(host) != 36 || host == in.Scope {
			t.Errorf("%s: got %v, want %v", profile, in.Labels, want)
		}
	}
}

func TestAKnownNodeCostsOneRequest(t *testing.T) {
	s := serve(t, nutanixtest.PC76)
	n := add(t, s, nutanixtest.VM{Name: "vm", Categories: map[string][]string{"zone": {"a"}, "app": {"x"}}})
	c, p := behindProxy(t, s)
	c.CustomLabels, c.Categories = true, &nutanix.TopologyCategories{Zone: "zone"}
	r := open(t, c)
	r.describe(n)
	p.take()
	r.describe(n)
	if seen := p.take(); len(seen) != 1 {
		t.Errorf("got %q", seen)
	}
}

// Nutanix's CCM reads no cluster for such a VM, so its role may not allow it.
func TestAVMWithItsOwnCategoriesNeedsNoCluster(t *testing.T) {
	s := serve(t, nutanixtest.PC76)
	own := add(t, s, nutanixtest.VM{Name: "own", Categories: map[string][]string{"region": {"west"}, "zone": {"a"}}})
	half := add(t, s, nutanixtest.VM{Name: "half", Categories: map[string][]string{"zone": {"a"}}})
	c, p := behindProxy(t, s)
	c.Categories = &nutanix.TopologyCategories{Region: "region", Zone: "zone"}
	p.answer("/config/clusters", http.StatusForbidden, "")
	r := open(t, c)
	if in := r.describe(unclaimed(own)).Instance; in.Region != "west" || in.Zone != "a" {
		t.Errorf("got %s/%s", in.Region, in.Zone)
	}
	_, err := r.tryDescribe(unclaimed(half))
	wantError(t, err, "reading clusters")

	c.CustomLabels = true
	_, err = open(t, c).tryDescribe(unclaimed(own))
	wantError(t, err, "reading clusters")
}
