package kubevirt_test

import (
	"errors"
	"fmt"
	"strings"
	"testing"

	rbacv1 "k8s.io/api/rbac/v1"

	"github.com/providerkit/providerkit/instances"
	"github.com/providerkit/providerkit/instances/kubevirt/kubevirttest"
	"github.com/providerkit/providerkit/version"
)

func TestZoneFollowsAMigration(t *testing.T) {
	bothSchemes(t, func(t *testing.T, s *kubevirttest.Server) {
		n := add(t, s, kubevirttest.VM{Name: "pool-abcde", GuestHostname: "worker"})
		inv := newInventory(t, s.Config())
		wantType := map[string]string{plain: "u1.medium"}[s.Config().Scheme]
		if in := find(t, inv, n); in.Zone != "zone-a" || in.Region != "region-1" || in.Type != wantType {
			t.Errorf("got %+v", in)
		}
		must(t, s.Migrate("pool-abcde", kubevirttest.Host{Name: "host-2", Zone: "zone-b"}))
		if in := find(t, inv, n); in.Zone != "zone-b" || in.State != instances.Running {
			t.Errorf("after the migration: got %+v", in)
		}
	})
}

func TestNodeIsNotInitialisedWithoutAVMI(t *testing.T) {
	bothSchemes(t, func(t *testing.T, s *kubevirttest.Server) {
		add(t, s, kubevirttest.VM{Name: "worker"})
		must(t, s.StopVM("worker"))
		_, err := newInventory(t, s.Config()).Describe(t.Context(), instances.Node{Name: "worker", Initializing: true})
		if !errors.Is(err, instances.ErrInitializing) {
			t.Errorf("got %v, want ErrInitializing", err)
		}
	})
}

func TestAccountThatCannotReadHosts(t *testing.T) {
	s := newServer(t, plain)
	n := add(t, s, kubevirttest.VM{Name: "worker"})
	cfg := newServer(t, harvester).Config() // its role has no Nodes
	cfg.Scheme, cfg.Namespace = plain, s.Namespace()
	inv := newInventory(t, cfg)
	_, err := inv.Describe(t.Context(), n)
	must(t, err)

	n.Initializing = true
	_, err = inv.Describe(t.Context(), n)
	wantError(t, err, instances.ErrInitializing.Error(), "zoneAndRegionEnabled")
	report, err := newDriver(t, cfg).Report(t.Context())
	if err != nil || report.Capabilities[1].Support != version.Unsupported {
		t.Errorf("got the report %v, %v", report, err)
	}

	cfg.DisableTopology = true
	if d, err := newInventory(t, cfg).Describe(t.Context(), n); err != nil || d.Instance.Zone != "" {
		t.Errorf("without topology: got %+v, %v", d.Instance, err)
	}
}

func TestHostsAreReadOnceAndListedIfAllowed(t *testing.T) {
	s := newServer(t, plain)
	for i := range 12 {
		add(t, s, kubevirttest.VM{Name: fmt.Sprintf("vm-%02d", i), Host: kubevirttest.Host{Name: fmt.Sprint("host-", i%6), Zone: fmt.Sprint("zone-", i%6)}})
	}
	expect := func(d instances.Driver, want int) {
		t.Helper()
		got := cost(s, func() {
			all, err := d.List(t.Context())
			must(t, err)
			for i, in := range all {
				if in.Zone != fmt.Sprint("zone-", i%6) {
					t.Errorf("%s is in %q: %s", in.Name, in.Zone, in.Incomplete)
				}
			}
		})
		if got != want {
			t.Errorf("the listing took %d requests, want %d", got, want)
		}
	}
	d := newDriver(t, s.Config())
	expect(d, 2+1+6)
	expect(d, 2)
	must(t, s.Grant(rbacv1.PolicyRule{APIGroups: []string{""}, Resources: []string{"nodes"}, Verbs: []string{"list"}}))
	expect(newDriver(t, s.Config()), 2+1)
	if count, err := d.Count(t.Context()); count != 12 || err != nil {
		t.Errorf("Count gave %d, %v", count, err)
	}
}

func TestReport(t *testing.T) {
	bothSchemes(t, func(t *testing.T, s *kubevirttest.Server) {
		var d instances.Reporter = newDriver(t, s.Config())
		report, err := d.Report(t.Context())
		if err != nil || report.Capabilities[0].Support != version.Unknown {
			t.Errorf("with no VM: got %v, %v", report, err)
		}
		add(t, s, kubevirttest.VM{Name: "vm", GuestHostname: "worker"})
		report, err = d.Report(t.Context())
		must(t, err)
		if !strings.HasPrefix(report.Products[0].Version, "v1.") || report.Products[1].Version != "v1.6.0" {
			t.Errorf("got the products %v", report.Products)
		}
		for _, c := range report.Capabilities {
			if c.Support != version.Supported {
				t.Errorf("got %+v", c)
			}
		}
	})
}
