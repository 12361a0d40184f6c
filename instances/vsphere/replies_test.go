package vsphere_test

import (
	"context"
	"errors"
	"fmt"
	"io"
	"math/rand/v2"
	"net"
	"net/http"
	"net/http/httptest"
	"net/url"
	"reflect"
	"slices"
	"testing"

	"github.com/vmware/govmomi/vim25/methods"
	"github.com/vmware/govmomi/vim25/soap"
	"github.com/vmware/govmomi/vim25/types"

	"github.com/providerkit/providerkit/instances"
	"github.com/providerkit/providerkit/instances/driverkit"
	"github.com/providerkit/providerkit/instances/vsphere"
	"github.com/providerkit/providerkit/instances/vsphere/vspheretest"
)

// withhold moves properties of one type of object into missingSet: those named, or all.
func withhold(kind string, fault types.BaseMethodFault, names ...string) func(req, res soap.HasFault) error {
	return eachObject(func(o *types.ObjectContent) {
		o.PropSet = slices.DeleteFunc(o.PropSet, func(p types.DynamicProperty) bool {
			withheld := o.Obj.Type == kind && (names == nil || slices.Contains(names, p.Name))
			if withheld {
				o.MissingSet = append(o.MissingSet, types.MissingProperty{Path: p.Name, Fault: types.LocalizedMethodFault{Fault: fault}})
			}
			return withheld
		})
	})
}

func both(a, b func(req, res soap.HasFault) error) func(req, res soap.HasFault) error {
	return func(req, res soap.HasFault) error { return errors.Join(a(req, res), b(req, res)) }
}

func TestUnreadableRepliesAreNotAbsence(t *testing.T) {
	s := newServer(t, vspheretest.Options{})
	n := addVM(s, "worker")
	n.Name = "other"
	without := func(kinds ...string) func(req, res soap.HasFault) error {
		return func(_, res soap.HasFault) error {
			if body, ok := res.(*methods.RetrievePropertiesExBody); ok {
				result := body.Res.Returnval
				result.Objects = slices.DeleteFunc(result.Objects, func(o types.ObjectContent) bool { return slices.Contains(kinds, o.Obj.Type) })
			}
			return nil
		}
	}
	for name, change := range map[string]func(req, res soap.HasFault) error{
		"NotAuthenticated in missingSet":  withhold("VirtualMachine", &types.NotAuthenticated{}),
		"a found VM left out of the read": without("VirtualMachine"),
		"no datacenter":                   both(blindIndex, without("Datacenter", "VirtualMachine")),
		"an opaque datacenter":            both(blindIndex, without("Folder", "VirtualMachine")),
		"an opaque folder":                both(both(blindIndex, without("VirtualMachine")), withhold("Folder", &types.NoPermission{}, "name")),
		"an opaque VM":                    both(blindIndex, withhold("VirtualMachine", &types.NoPermission{})),
		"another object not found": func(_, res soap.HasFault) error {
			if _, ok := res.(*methods.RetrievePropertiesExBody); ok {
				return soap.WrapVimFault(&types.ManagedObjectNotFound{Obj: s.Client().ServiceContent.PropertyCollector})
			}
			return nil
		},
		"a failed DNS lookup": func(_, _ soap.HasFault) error {
			return &url.Error{Op: "Post", Err: &net.OpError{Op: "dial", Err: &net.DNSError{Err: "no such host", IsNotFound: true}}}
		},
		"an empty envelope": func(_, res soap.HasFault) error {
			reflect.ValueOf(res).Elem().SetZero()
			return nil
		},
	} {
		t.Run(name, func(t *testing.T) {
			if found, err := newDriver(t, tampered(s, change)).Find(t.Context(), queryFor(n)); err == nil {
				t.Errorf("got %+v, and no error", found)
			}
		})
	}
}

func TestNotAuthenticatedInMissingSetLeadsToANewLogin(t *testing.T) {
	s := newServer(t, vspheretest.Options{})
	addVM(s, "worker")
	d := newDriver(t, s.Config())
	for range 2 {
		if list, err := d.List(t.Context()); err != nil || len(list) != 1 {
			t.Fatalf("got %v, %v", list, err)
		}
		s.EndSessions()
	}
}

func TestVMFoundByUUIDExistsThoughItsPropertiesAreWithheld(t *testing.T) {
	s := newServer(t, vspheretest.Options{})
	n := addVM(s, "worker")
	m := ok(newInventory(t, tampered(s, withhold("VirtualMachine", &types.NoPermission{}))).Lookup(t.Context(), n))
	if in := m.Instance; in.State != instances.StateUnknown || in.Type != "" || in.Incomplete == "" {
		t.Errorf("got %+v", in)
	}
}

func TestVMDeletedDuringAReadIsAbsent(t *testing.T) {
	s := newServer(t, vspheretest.Options{})
	n := addVM(s, "worker")
	cfg := tampered(s, withhold("VirtualMachine", &types.ManagedObjectNotFound{Obj: ok(s.Ref("worker"))}))
	if _, err := newInventory(t, cfg).Lookup(t.Context(), n); !errors.Is(err, instances.ErrAbsent) {
		t.Errorf("got %v", err)
	}
}

func TestLongListIsReadPageByPage(t *testing.T) {
	s := newServer(t, vspheretest.Options{})
	for i := range 12 {
		addVM(s, fmt.Sprint("worker-", i))
	}
	var last types.RetrieveResult
	list := func(next func(ctx context.Context, req, res soap.HasFault) error) ([]instances.Instance, error) {
		client := *s.Client()
		client.RoundTripper = roundTripper(func(ctx context.Context, req, res soap.HasFault) error {
			first, isFirst := req.(*methods.RetrievePropertiesExBody)
			if !isFirst {
				return next(ctx, req, res)
			}
			first.Req.Options.MaxObjects = 5
			err := s.Client().RoundTrip(ctx, req, res)
			last = *res.(*methods.RetrievePropertiesExBody).Res.Returnval
			return err
		})
		return newDriver(t, vsphere.Config{Client: &client}).List(t.Context())
	}
	if vms, err := list(s.Client().RoundTrip); err != nil || len(vms) != 12 {
		t.Errorf("got %d VMs, %v", len(vms), err)
	}
	if _, err := list(func(context.Context, soap.HasFault, soap.HasFault) error { return io.EOF }); !errors.Is(err, io.EOF) {
		t.Errorf("with a failed page: got %v", err)
	}
	_, err := list(func(_ context.Context, _, res soap.HasFault) error {
		res.(*methods.ContinueRetrievePropertiesExBody).Res = &types.ContinueRetrievePropertiesExResponse{Returnval: last}
		return nil
	})
	if !errors.Is(err, driverkit.ErrRepeatedPage) {
		t.Errorf("with a page that repeats: got %v", err)
	}
}

func TestScrambledPropertiesCauseNoPanic(t *testing.T) {
	s := newServer(t, vspheretest.Options{})
	n := ok(s.AddVM("worker", ips("192.0.2.10", "192.0.2.11")...))
	random := rand.New(rand.NewPCG(1, 2))
	cfg := tampered(s, eachObject(func(o *types.ObjectContent) {
		junk := []types.AnyType{
			nil, "", int32(-1), true, o.Obj, types.ManagedObjectReference{}, types.OptionValue{Key: "guestinfo.metadata"},
			types.ArrayOfGuestNicInfo{GuestNicInfo: []types.GuestNicInfo{{}, {IpAddress: []string{"x"}, IpConfig: &types.NetIpConfigInfo{}}}},
			types.ArrayOfOptionValue{OptionValue: []types.BaseOptionValue{nil, (*types.OptionValue)(nil)}},
		}
		for i := range o.PropSet {
			if random.IntN(8) == 0 {
				o.PropSet[i].Val = junk[random.IntN(len(junk))]
			}
		}
		if random.IntN(20) == 0 {
			o.MissingSet = []types.MissingProperty{{}}
		}
	}))
	cfg.RESTClient, cfg.ZoneCategory = s.RESTClient(), vspheretest.ZoneCategory
	d := newDriver(t, cfg)
	for range 60 {
		_, _ = d.List(t.Context())
		if found, err := d.Find(t.Context(), queryFor(n)); err == nil && len(found) == 0 {
			t.Fatal("the VM seemed absent")
		}
	}
}

func TestServerThatIsNoVCenterGivesAnError(t *testing.T) {
	const envelope = `<Envelope xmlns="http://schemas.xmlsoap.org/soap/envelope/"><Body>%s</Body></Envelope>`
	for _, body := range []string{
		"", "<html>Sign in</html>", fmt.Sprintf(envelope, ""), fmt.Sprintf(envelope, "<Fault/>"),
		fmt.Sprintf(envelope, `<RetrieveServiceContentResponse xmlns="urn:vim25"><returnval/></RetrieveServiceContentResponse>`),
	} {
		server := httptest.NewTLSServer(http.HandlerFunc(func(w http.ResponseWriter, _ *http.Request) { _, _ = io.WriteString(w, body) }))
		t.Cleanup(server.Close)
		cfg := vsphere.Config{Server: server.Listener.Addr().String(), Insecure: true, Credentials: fixed(vsphere.Credentials{Username: "u", Password: "p"})}
		_, err := newDriver(t, cfg).List(t.Context())
		wantError(t, err, "connecting to "+cfg.Server)
	}
}

func TestReplyOverTheLimitIsRefused(t *testing.T) {
	s := newServer(t, vspheretest.Options{})
	for i := range 20 {
		addVM(s, fmt.Sprint("worker-", i))
	}
	cfg := s.Config()
	cfg.MaxReplyBytes = 20_000
	_, err := newDriver(t, cfg).List(t.Context())
	wantError(t, err, "listing VMs", "limit of 20000 bytes")
}
