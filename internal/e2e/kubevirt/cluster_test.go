package kubevirt_test

import (
	"context"
	"errors"
	"net/netip"
	"os"
	"strings"
	"testing"
	"time"

	"github.com/providerkit/providerkit/instances"
	"github.com/providerkit/providerkit/instances/instancestest"
	"github.com/providerkit/providerkit/instances/kubevirt"
	"github.com/providerkit/providerkit/instances/kubevirt/kubevirttest"
	"github.com/providerkit/providerkit/internal/testenv/apiserver"
	"github.com/providerkit/providerkit/providerid"
)

const (
	harvester = providerid.SchemeHarvester
	plain     = providerid.SchemeKubeVirt
)

func TestMain(m *testing.M) { os.Exit(apiserver.Main(m)) }

func newServer(t *testing.T, scheme string) *kubevirttest.Server {
	t.Helper()
	s, err := kubevirttest.NewServer(kubevirttest.Options{Scheme: scheme, APIServer: apiserver.Shared(t).Config})
	must(t, err)
	t.Cleanup(s.Close)
	return s
}

func bothSchemes(t *testing.T, test func(*testing.T, *kubevirttest.Server)) {
	for _, scheme := range []string{harvester, plain} {
		t.Run(scheme, func(t *testing.T) { test(t, newServer(t, scheme)) })
	}
}

func must(t *testing.T, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

func ips(texts ...string) []netip.Addr {
	var list []netip.Addr
	for _, text := range texts {
		list = append(list, netip.MustParseAddr(text))
	}
	return list
}

func add(t *testing.T, s *kubevirttest.Server, vm kubevirttest.VM) instances.Node {
	t.Helper()
	if vm.IPs == nil {
		vm.IPs = ips("192.0.2.10")
	}
	n, err := s.Add(vm)
	must(t, err)
	return n
}

func newDriver(t *testing.T, cfg kubevirt.Config) *kubevirt.Driver {
	t.Helper()
	d, err := kubevirt.New(cfg)
	must(t, err)
	t.Cleanup(func() { must(t, d.Close(context.Background())) })
	return d
}

// newInventory has a new driver, as after a restart, and no cache or delays.
func newInventory(t *testing.T, cfg kubevirt.Config, cluster ...instances.Node) *instances.Inventory {
	t.Helper()
	inv, err := instances.NewInventory([]instances.Driver{newDriver(t, cfg)}, instances.Options{
		Nodes:  func() []instances.Node { return cluster },
		MaxAge: time.Nanosecond, Backoff: time.Nanosecond, ProofInterval: time.Nanosecond, Wait: time.Minute, Timeout: 2 * time.Minute,
	})
	must(t, err)
	t.Cleanup(func() { must(t, inv.Close(context.Background())) })
	return inv
}

func find(t *testing.T, inv *instances.Inventory, n instances.Node) instances.Instance {
	t.Helper()
	m, err := inv.Lookup(t.Context(), n)
	must(t, err)
	return m.Instance
}

func wantAbsent(t *testing.T, inv *instances.Inventory, n instances.Node) {
	t.Helper()
	if m, err := inv.Lookup(t.Context(), n); !errors.Is(err, instances.ErrAbsent) {
		t.Errorf("got %s, %v; want ErrAbsent", m, err)
	}
}

func wantUnknown(t *testing.T, inv *instances.Inventory, n instances.Node, cause string) {
	t.Helper()
	_, err := inv.Lookup(t.Context(), n)
	if errors.Is(err, instances.ErrAbsent) || errors.Is(err, instances.ErrNoMatch) {
		t.Fatalf("got %v; want it unknown", err)
	}
	wantError(t, err, cause)
}

func cost(s *kubevirttest.Server, do func()) int {
	before := s.Faults().Traffic().Requests
	do()
	return s.Faults().Traffic().Requests - before
}

func TestConformance(t *testing.T) {
	bothSchemes(t, func(t *testing.T, s *kubevirttest.Server) { instancestest.Run(t, s) })
}

func wantError(t *testing.T, err error, parts ...string) {
	t.Helper()
	for _, part := range parts {
		if err == nil || !strings.Contains(err.Error(), part) {
			t.Errorf("got the error %v; want one with %q", err, part)
		}
	}
}
