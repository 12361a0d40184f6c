package vsphere_test

import (
	"context"
	"errors"
	"io"
	"net/http"
	"strconv"
	"strings"
	"testing"
	"time"

	"github.com/vmware/govmomi/vapi/rest"
	"github.com/vmware/govmomi/vapi/tags"
	"github.com/vmware/govmomi/vim25/types"

	"github.com/providerkit/providerkit/instances"
	"github.com/providerkit/providerkit/instances/instancestest"
	"github.com/providerkit/providerkit/instances/vsphere"
	"github.com/providerkit/providerkit/instances/vsphere/vspheretest"
)

func TestTopologyComesFromTheFirstChainThatHasAllOfIt(t *testing.T) {
	const host, cluster, dc, pool, folder, vm = "/DC0/host/DC0_C0/DC0_C0_H0", "/DC0/host/DC0_C0", "/DC0", "/DC0/host/DC0_C0/Resources", "/DC0/vm", "/DC0/vm/worker"
	for name, test := range map[string]struct {
		tags map[string]string // "category:tag ..." by inventory path
		want string
	}{
		"host before pool and folder":  {map[string]string{host: "z:host", pool: "z:pool", folder: "z:folder", dc: "r:dc"}, "dc/host"},
		"pool before folder":           {map[string]string{pool: "z:pool", folder: "z:folder", dc: "r:dc"}, "dc/pool"},
		"the VM itself":                {map[string]string{vm: "z:vm r:vm other:x", folder: "z:folder"}, "vm/vm"},
		"higher wins until complete":   {map[string]string{host: "z:host", cluster: "z:cluster", dc: "r:dc"}, "dc/cluster"},
		"the walk stops when complete": {map[string]string{host: "z:host r:host", cluster: "z:cluster"}, "host/host"},
		"chains do not mix":            {map[string]string{host: "z:host", folder: "r:folder"}, `a tag in each of the categories ["z" "r"]`},
		"two zones":                    {map[string]string{cluster: "z:b z:a", dc: "r:dc", vm: "z:vm"}, `the zones ["a" "b"]`},
	} {
		t.Run(name, func(t *testing.T) {
			s, ctx := newServer(t, vspheretest.Options{}), t.Context()
			n := addVM(s, "worker")
			m, categories := tags.NewManager(s.RESTClient()), map[string]string{}
			for _, name := range []string{"z", "r", "other"} {
				categories[name] = ok(m.CreateCategory(ctx, &tags.Category{Name: name, Cardinality: "MULTIPLE"}))
			}
			for path, list := range test.tags {
				object := ok(finder(s).ManagedObjectList(ctx, path))[0].Object
				for tag := range strings.FieldsSeq(list) {
					category, name, _ := strings.Cut(tag, ":")
					must(t, m.AttachTag(ctx, ok(m.CreateTag(ctx, &tags.Tag{Name: name, CategoryID: categories[category]})), object))
				}
			}
			cfg := s.Config()
			cfg.ZoneCategory, cfg.RegionCategory = "z", "r"
			d := newDriver(t, cfg)
			for _, in := range append(ok(d.List(ctx)), ok(d.Find(ctx, queryFor(n)))...) {
				if got := in.Region + "/" + in.Zone + " " + in.Incomplete; !strings.Contains(got, test.want) {
					t.Errorf("got %q, want %q", got, test.want)
				}
			}
		})
	}
}

// forbidding refuses each request that names an object, as vCenter may for an account with no role on it.
type forbidding struct {
	next   http.RoundTripper
	object types.ManagedObjectReference
}

func (f forbidding) RoundTrip(r *http.Request) (*http.Response, error) {
	if r.GetBody != nil && strings.Contains(string(ok(io.ReadAll(ok(r.GetBody())))), strconv.Quote(f.object.Value)) {
		return &http.Response{StatusCode: http.StatusForbidden, Status: "403 Forbidden", Request: r, Body: http.NoBody}, nil
	}
	return f.next.RoundTrip(r)
}

func TestZonesNeedNoRightAboveTheDatacenter(t *testing.T) {
	s := newServer(t, vspheretest.Options{})
	ok(s.Add(vspheretest.VM{Name: "worker", Cluster: "DC0_C0"}))
	for path, want := range map[string]string{"/": "region-0/zone-0-0 ", "/DC0/host/DC0_C0": "403 Forbidden"} {
		client := rest.NewClient(s.Client())
		client.SessionID(s.RESTClient().SessionID())
		client.Transport = forbidding{client.Transport, ok(finder(s).ManagedObjectList(t.Context(), path))[0].Object.Reference()}
		d := newDriver(t, vsphere.Config{Client: s.Client(), RESTClient: client, ZoneCategory: vspheretest.ZoneCategory, RegionCategory: vspheretest.RegionCategory})
		in := ok(d.List(t.Context()))[0]
		if got := in.Region + "/" + in.Zone + " " + in.Incomplete; !strings.HasSuffix(got, want) {
			t.Errorf("with no right to %s: got %q, want %q", path, got, want)
		}
	}
}

func TestTagServiceOutageDelaysOnlyNewNodes(t *testing.T) {
	s := newServer(t, vspheretest.Options{})
	old := addVM(s, "worker")
	fresh := instances.Node{Name: old.Name, SystemUUID: old.SystemUUID, Initializing: true}
	inv := newInventory(t, s.Config())
	for _, fault := range []instancestest.Fault{instancestest.Unavailable, instancestest.RouteNotFound, instancestest.ClosedConnection} {
		s.TagFaults().Fail(fault)
		ok(inv.Describe(t.Context(), old))
		_, err := inv.Describe(t.Context(), fresh)
		if !errors.Is(err, instances.ErrInitializing) {
			t.Fatalf("%s: a new Node got %v", fault, err)
		}
		wantError(t, err, "tags cannot be read")
		s.TagFaults().Clear()
		if d := ok(inv.Describe(t.Context(), fresh)); d.Instance.Zone == "" {
			t.Errorf("%s: no zone afterwards", fault)
		}
	}
}

func TestHangingTagServiceFailsNoLookupAndIsLeftAlone(t *testing.T) {
	s := newServer(t, vspheretest.Options{})
	n := addVM(s, "worker")
	d := newDriver(t, s.Config())
	ok(d.Find(t.Context(), queryFor(n)))
	s.TagFaults().Fail(instancestest.Hang)
	defer s.TagFaults().Clear()
	before := s.TagFaults().Traffic().Requests
	for range 2 {
		ctx, cancel := context.WithTimeout(t.Context(), 8*time.Second)
		found, err := d.Find(ctx, queryFor(n))
		cancel()
		if err != nil || len(found) != 1 || found[0].Incomplete == "" {
			t.Fatalf("got %+v, %v", found, err)
		}
	}
	if asked := s.TagFaults().Traffic().Requests - before; asked != 1 {
		t.Errorf("it was asked %d times", asked)
	}
}

func TestTagsCostOneRequestALookupAndNoneUnlessConfigured(t *testing.T) {
	s := newServer(t, vspheretest.Options{})
	n := addVM(s, "worker")
	cfg := s.Config()
	for _, want := range []int{1, 0} {
		d := newDriver(t, cfg)
		ok(d.Find(t.Context(), queryFor(n)))
		before := s.TagFaults().Traffic().Requests
		ok(d.Find(t.Context(), queryFor(n)))
		if got := s.TagFaults().Traffic().Requests - before; got != want {
			t.Errorf("got %d REST requests, want %d", got, want)
		}
		cfg.ZoneCategory, cfg.RegionCategory = "", ""
	}
}

func TestReportNamesTheVersionAndWhatCannotBeSeen(t *testing.T) {
	s := newServer(t, vspheretest.Options{})
	report := func(datacenter, zone string) string {
		cfg := inDatacenters(s, datacenter)
		cfg.ZoneCategory = zone
		r := ok(newDriver(t, cfg).Report(t.Context()))
		if want := s.Client().ServiceContent.About.Version; r.Products[0].Version != want || len(r.Unmet) > 0 {
			t.Errorf("got %v, want vCenter %s", r, want)
		}
		return r.Capabilities[0].Support.String() + " " + r.Capabilities[1].Support.String()
	}
	got := report("DC0", vspheretest.ZoneCategory) + ", " + report("renamed", "misspelt")
	s.TagFaults().Fail(instancestest.Unavailable)
	if got += ", " + report("DC0", "z"); got != "supported supported, unsupported unsupported, supported unknown" {
		t.Errorf("got %s", got)
	}
	s.SetPasswords("right", "wrong")
	if _, err := newDriver(t, s.Config()).Report(t.Context()); !errors.Is(err, instances.ErrUnauthorized) {
		t.Errorf("with a wrong password: got %v", err)
	}
}
