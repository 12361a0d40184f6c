package vsphere_test

import (
	"context"
	"errors"
	"net/netip"
	"strings"
	"testing"
	"time"

	"github.com/vmware/govmomi/find"
	"github.com/vmware/govmomi/object"
	"github.com/vmware/govmomi/vim25/methods"
	"github.com/vmware/govmomi/vim25/soap"
	"github.com/vmware/govmomi/vim25/types"

	"github.com/providerkit/providerkit/instances"
	"github.com/providerkit/providerkit/instances/vsphere"
	"github.com/providerkit/providerkit/instances/vsphere/vspheretest"
)

func must(t testing.TB, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

// ok panics in place of t.Fatal, so that it can wrap a call.
func ok[T any](v T, err error) T {
	if err != nil {
		panic(err)
	}
	return v
}

func wantError(t *testing.T, err error, parts ...string) {
	t.Helper()
	for _, part := range parts {
		if err == nil || !strings.Contains(err.Error(), part) {
			t.Fatalf("got the error %v; want one with %q", err, part)
		}
	}
}

func wantUnknown(t *testing.T, err error) {
	t.Helper()
	if err == nil || errors.Is(err, instances.ErrAbsent) || errors.Is(err, instances.ErrNoMatch) {
		t.Fatalf("got %v; want the answer to be unknown", err)
	}
}

// newServer makes one cluster by default, since hosts are most of what a simulator costs to start.
func newServer(t *testing.T, opts vspheretest.Options) *vspheretest.Server {
	t.Helper()
	opts.Clusters = max(opts.Clusters, 1)
	s, err := vspheretest.NewServer(opts)
	must(t, err)
	t.Cleanup(s.Close)
	return s
}

func newDriver(t *testing.T, cfg vsphere.Config) *vsphere.Driver {
	t.Helper()
	d, err := vsphere.New(cfg)
	must(t, err)
	t.Cleanup(func() { _ = d.Close(context.Background()) })
	return d
}

// newInventory has no cache and no delays.
func newInventory(t *testing.T, configs ...vsphere.Config) *instances.Inventory {
	t.Helper()
	var drivers []instances.Driver
	for _, cfg := range configs {
		drivers = append(drivers, newDriver(t, cfg))
	}
	inv, err := instances.NewInventory(drivers, instances.Options{MaxAge: time.Nanosecond, Backoff: time.Nanosecond, Wait: time.Minute, Timeout: 2 * time.Minute})
	must(t, err)
	return inv
}

func ips(texts ...string) []netip.Addr {
	var list []netip.Addr
	for _, text := range texts {
		list = append(list, netip.MustParseAddr(text))
	}
	return list
}

func addVM(s *vspheretest.Server, name string) instances.Node {
	return ok(s.AddVM(name, ips("192.0.2.10")...))
}

func vmObject(s *vspheretest.Server, name string) *object.VirtualMachine {
	return object.NewVirtualMachine(s.Client(), ok(s.Ref(name)))
}

func finder(s *vspheretest.Server) *find.Finder { return find.NewFinder(s.Client()) }

func queryFor(n instances.Node) instances.Query {
	return instances.Query{Key: n.SystemUUID.String(), Name: n.Name}
}

type roundTripper func(ctx context.Context, req, res soap.HasFault) error

func (f roundTripper) RoundTrip(ctx context.Context, req, res soap.HasFault) error {
	return f(ctx, req, res)
}

// tampered returns a config whose SOAP replies pass through change.
func tampered(s *vspheretest.Server, change func(req, res soap.HasFault) error) vsphere.Config {
	client := *s.Client()
	client.RoundTripper = roundTripper(func(ctx context.Context, req, res soap.HasFault) error {
		if err := s.Client().RoundTrip(ctx, req, res); err != nil {
			return err
		}
		return change(req, res)
	})
	return vsphere.Config{Client: &client}
}

// eachObject applies change to the objects of a property collector's reply.
func eachObject(change func(*types.ObjectContent)) func(req, res soap.HasFault) error {
	return func(_, res soap.HasFault) error {
		if body, ok := res.(*methods.RetrievePropertiesExBody); ok && body.Res.Returnval != nil {
			for i := range body.Res.Returnval.Objects {
				change(&body.Res.Returnval.Objects[i])
			}
		}
		return nil
	}
}

func blindIndex(_, res soap.HasFault) error {
	switch body := res.(type) {
	case *methods.FindAllByUuidBody:
		body.Res.Returnval = nil
	case *methods.FindAllByDnsNameBody:
		body.Res.Returnval = nil
	}
	return nil
}
