package proxmox_test

import (
	"context"
	"net/netip"
	"strings"
	"testing"
	"time"

	"github.com/providerkit/providerkit/instances"
	"github.com/providerkit/providerkit/instances/proxmox"
	"github.com/providerkit/providerkit/instances/proxmox/proxmoxtest"
)

func must(t *testing.T, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

func newServer(t *testing.T, opts proxmoxtest.Options) *proxmoxtest.Server {
	t.Helper()
	s, err := proxmoxtest.NewServer(opts)
	must(t, err)
	t.Cleanup(s.Close)
	return s
}

func ips(list string) (all []netip.Addr) {
	for text := range strings.FieldsSeq(list) {
		all = append(all, netip.MustParseAddr(text))
	}
	return all
}

func addVM(t *testing.T, s *proxmoxtest.Server, name string) instances.Node {
	t.Helper()
	n, err := s.AddVM(name, ips("192.0.2.10")...)
	must(t, err)
	return n
}

// newInventory has no cache and no delays.
func newInventory(t *testing.T, nodes []instances.Node, configs ...proxmox.Config) *instances.Inventory {
	t.Helper()
	return inventoryWith(t, time.Nanosecond, nodes, newDrivers(t, configs...))
}

func newDrivers(t *testing.T, configs ...proxmox.Config) (drivers []instances.Driver) {
	t.Helper()
	for _, c := range configs {
		d, err := proxmox.New(c)
		must(t, err)
		drivers = append(drivers, d)
	}
	return drivers
}

func inventoryWith(t *testing.T, maxAge time.Duration, nodes []instances.Node, drivers []instances.Driver) *instances.Inventory {
	t.Helper()
	inv, err := instances.NewInventory(drivers, instances.Options{
		Nodes:  func() []instances.Node { return nodes },
		MaxAge: maxAge, Backoff: time.Nanosecond, ProofInterval: time.Nanosecond, Wait: time.Minute, Timeout: time.Minute,
	})
	must(t, err)
	t.Cleanup(func() { must(t, inv.Close(context.Background())) })
	return inv
}

// remembered returns n as a controller leaves it that has seen its VM.
func remembered(t *testing.T, s *proxmoxtest.Server, n instances.Node) instances.Node {
	t.Helper()
	m, err := newInventory(t, nil, s.Config()).Lookup(t.Context(), n)
	must(t, err)
	n.Annotations = map[string]string{instances.LastSeenAnnotation: m.LastSeen()}
	return n
}

// released asks about n for more rounds than a deletion takes.
func released(t *testing.T, inv *instances.Inventory, n instances.Node) (gone bool, err error) {
	for i := 0; i < 5 && !gone; i++ {
		time.Sleep(time.Millisecond)
		gone, err = inv.Gone(t.Context(), n)
	}
	return gone, err
}

func addressesOf(d instances.Description) string {
	var list []string
	for _, a := range d.Selection.Addresses {
		list = append(list, string(a.Role)[:1]+":"+a.IP.String())
	}
	return strings.Join(list, " ")
}
