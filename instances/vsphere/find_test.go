package vsphere_test

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/go-logr/logr"
	"github.com/go-logr/logr/funcr"
	"github.com/vmware/govmomi/object"
	"github.com/vmware/govmomi/simulator"
	"github.com/vmware/govmomi/vim25/methods"
	"github.com/vmware/govmomi/vim25/soap"
	"github.com/vmware/govmomi/vim25/types"

	"github.com/providerkit/providerkit/instances"
	"github.com/providerkit/providerkit/instances/instancestest"
	"github.com/providerkit/providerkit/instances/vsphere"
	"github.com/providerkit/providerkit/instances/vsphere/vspheretest"
)

func TestPresetProviderIDInAnySpellingGetsFullMetadataAtOnce(t *testing.T) {
	s := newServer(t, vspheretest.Options{Clusters: 2})
	n := ok(s.Add(vspheretest.VM{Name: "worker", IPs: ips("192.0.2.10"), CPUs: 4, MemoryMiB: 8191, GuestID: "rhel9_64Guest", Cluster: "DC0_C1"}))
	cfg := s.Config()
	cfg.Labels = map[string]string{"example.com/team": "a"}
	for _, uuid := range []string{strings.ToUpper(n.SystemUUID.String()), n.SystemUUID.Swapped().String()} {
		d, err := newInventory(t, cfg).Describe(t.Context(), instances.Node{Name: "other", ProviderID: "vsphere://" + uuid, Initializing: true})
		must(t, err)
		in := d.Instance
		got := fmt.Sprintln(d.Evidence, in.Type, in.Region, in.Zone, in.Scope, in.Labels, d.Hostname, d.HostnameFirst)
		if want := "providerID vsphere-vm.cpu-4.mem-7gb.os-rhel9 region-0 zone-0-1 DC0 map[example.com/team:a] worker true\n"; got != want {
			t.Errorf("got %swant %s", got, want)
		}
	}
}

func TestDuplicateUUIDsAreRefusedNamingBoth(t *testing.T) {
	a, b := newServer(t, vspheretest.Options{}), newServer(t, vspheretest.Options{})
	n := addVM(a, "worker")
	ok(b.Add(vspheretest.VM{Name: "replica", UUID: n.SystemUUID}))
	_, err := newInventory(t, a.Config(), b.Config()).Lookup(t.Context(), n)
	wantError(t, err, "2 VMs match", `"worker"`, `"replica"`)

	ok(a.Add(vspheretest.VM{Name: "clone", UUID: n.SystemUUID}))
	_, err = newInventory(t, a.Config()).Lookup(t.Context(), n)
	wantError(t, err, "2 VMs match", `"worker"`, `"clone"`)
}

func TestOneFailingVCenterMakesAMissUnknown(t *testing.T) {
	a, b := newServer(t, vspheretest.Options{}), newServer(t, vspheretest.Options{})
	inA, inB := addVM(a, "in-a"), addVM(b, "in-b")
	inv := newInventory(t, a.Config(), b.Config())
	b.Faults().Fail(instancestest.Unavailable)
	ok(inv.Lookup(t.Context(), inA))
	_, err := inv.Lookup(t.Context(), inB)
	wantUnknown(t, err)
}

func TestNameMeansTheGuestsHostnameOrAddress(t *testing.T) {
	s := newServer(t, vspheretest.Options{})
	ok(s.Add(vspheretest.VM{Name: "inventory-name", Hostname: "guest-name", IPs: ips("192.0.2.10")}))
	inv := newInventory(t, s.Config())
	for name, want := range map[string]error{"guest-name": nil, "192.0.2.10": nil, "inventory-name": instances.ErrNoMatch} {
		if _, err := inv.Lookup(t.Context(), instances.Node{Name: name}); !errors.Is(err, want) {
			t.Errorf("%s: got %v, want %v", name, err, want)
		}
	}
}

func TestInaccessibleVMExistsUntilItIsDestroyed(t *testing.T) {
	for vmName, nodeName := range map[string]string{
		"worker":                             "worker",
		"Worker":                             "worker.example.com",
		"/vmfs/volumes/5f/worker/worker.vmx": "worker",
	} {
		t.Run(vmName, func(t *testing.T) {
			s := newServer(t, vspheretest.Options{})
			n := ok(s.Add(vspheretest.VM{Name: vmName, Hostname: nodeName}))
			addVM(s, "bystander")
			warm, cold := newInventory(t, s.Config()), newInventory(t, s.Config())
			ok(warm.Lookup(t.Context(), n))
			must(t, errors.Join(s.StopVM(vmName), s.MakeInaccessible(vmName), s.MakeInaccessible("bystander")))

			if m, err := warm.Lookup(t.Context(), n); err != nil || m.Evidence != instances.ByRef || m.Instance.State != instances.StateUnknown {
				t.Errorf("by its last reference: got %s, %v, %v", m, m.Instance.State, err)
			}
			if _, err := cold.Lookup(t.Context(), n); !errors.Is(err, instances.ErrInconclusive) {
				t.Errorf("by its name: got %v", err)
			}
			must(t, s.DestroyVM(vmName))
			// For a Node never seen, the bystander could be its VM.
			for inv, want := range map[*instances.Inventory]error{warm: instances.ErrAbsent, cold: instances.ErrInconclusive} {
				if _, err := inv.Lookup(t.Context(), n); !errors.Is(err, want) {
					t.Errorf("once destroyed: got %v", err)
				}
			}
		})
	}
}

func TestInaccessibleVMNamedUnlikeItsNodeIsFoundByRef(t *testing.T) {
	s := newServer(t, vspheretest.Options{})
	n := ok(s.Add(vspheretest.VM{Name: "Unknown 1", Hostname: "worker"}))
	inv := newInventory(t, s.Config())
	ok(inv.Lookup(t.Context(), n))
	must(t, s.MakeInaccessible("Unknown 1"))
	ok(inv.Lookup(t.Context(), n))
}

func TestNoFaultHidesAnInaccessibleVM(t *testing.T) {
	s := newServer(t, vspheretest.Options{})
	n := addVM(s, "worker")
	must(t, s.MakeInaccessible("worker"))
	d := newDriver(t, s.Config())
	for _, fault := range []instancestest.Fault{instancestest.Unavailable, instancestest.RouteNotFound, instancestest.ClosedConnection, instancestest.LostSession} {
		for nth := 1; ; nth++ {
			ok(d.Find(t.Context(), queryFor(n)))
			before := s.Faults().Traffic().Requests
			s.Faults().FailOnce(fault, nth)
			if found, err := d.Find(t.Context(), queryFor(n)); err == nil && len(found) == 0 {
				t.Fatalf("%s at request %d made it seem absent", fault, nth)
			}
			s.Faults().Clear()
			if s.Faults().Traffic().Requests-before < nth {
				break
			}
		}
	}
}

func TestVMThatTheSearchIndexMissesIsFound(t *testing.T) {
	s := newServer(t, vspheretest.Options{})
	n := addVM(s, "worker")
	n.Name = "other"
	ok(newInventory(t, tampered(s, blindIndex)).Lookup(t.Context(), n))
}

func TestTemplateIsNoRivalButKeepsANodeThatHasNothingElse(t *testing.T) {
	s := newServer(t, vspheretest.Options{})
	n := addVM(s, "worker")
	ok(s.Add(vspheretest.VM{Name: "template", Hostname: "worker", UUID: n.SystemUUID, Template: true}))
	inv := newInventory(t, s.Config())
	for _, node := range []instances.Node{n, {Name: "worker"}} {
		if m := ok(inv.Lookup(t.Context(), node)); m.Instance.Name != "worker" {
			t.Errorf("got %s", m)
		}
	}
	if list := ok(newDriver(t, s.Config()).List(t.Context())); len(list) != 1 {
		t.Errorf("List gave %d VMs", len(list))
	}

	must(t, s.DestroyVM("worker"))
	if m := ok(inv.Lookup(t.Context(), n)); m.Instance.State != instances.Stopped {
		t.Errorf("got %s, %v", m, m.Instance.State)
	}
	if m, err := inv.Lookup(t.Context(), instances.Node{Name: "worker", SystemUUID: n.SystemUUID}); !errors.Is(err, instances.ErrNoMatch) {
		t.Errorf("a new Node got %s, %v", m, err)
	}
}

func TestSuspendedVMIsStopped(t *testing.T) {
	s := newServer(t, vspheretest.Options{})
	n := addVM(s, "worker")
	must(t, ok(vmObject(s, "worker").Suspend(t.Context())).Wait(t.Context()))
	if state := ok(newInventory(t, s.Config()).Lookup(t.Context(), n)).Instance.State; state != instances.Stopped {
		t.Errorf("it is %v", state)
	}
}

func inDatacenters(s *vspheretest.Server, names ...string) vsphere.Config {
	cfg := s.Config()
	cfg.Datacenters = names
	return cfg
}

func TestDatacenterIsNamedAsInGovc(t *testing.T) {
	s := newServer(t, vspheretest.Options{Datacenters: 2})
	addVM(s, "elsewhere")
	n := ok(s.Add(vspheretest.VM{Name: "worker", Cluster: "DC1_C0"}))
	dc := ok(finder(s).Datacenter(t.Context(), "DC1")).Reference()
	folder := ok(object.NewRootFolder(s.Client()).CreateFolder(t.Context(), "emea"))
	must(t, ok(folder.MoveInto(t.Context(), []types.ManagedObjectReference{dc})).Wait(t.Context()))

	for _, name := range []string{"DC1", "emea/DC1", "/emea/DC1", "./emea/DC1/", "/emea/*", dc.String(), dc.Value} {
		d := newDriver(t, inDatacenters(s, name))
		for _, vms := range [][]instances.Instance{ok(d.List(t.Context())), ok(d.Find(t.Context(), queryFor(n)))} {
			if len(vms) != 1 || vms[0].Name != "worker" || vms[0].Scope != "emea/DC1" || vms[0].Region != "region-1" {
				t.Errorf("%s: got %+v", name, vms)
			}
		}
	}
	if count := ok(newDriver(t, inDatacenters(s, "DC0", "DC1")).Count(t.Context())); count != 2 {
		t.Errorf("both hold %d VMs", count)
	}
}

func TestMissingDatacenterSpoilsProofButNotAHit(t *testing.T) {
	s := newServer(t, vspheretest.Options{})
	living, dead := addVM(s, "living"), addVM(s, "dead")
	must(t, s.DestroyVM("dead"))
	cfg := inDatacenters(s, "DC0", "renamed")
	inv := newInventory(t, cfg)
	ok(inv.Lookup(t.Context(), living))
	for _, n := range []instances.Node{dead, {Name: "new"}} {
		_, err := inv.Lookup(t.Context(), n)
		wantUnknown(t, err)
		wantError(t, err, `"renamed"`, `"DC0"`)
	}
	_, err := newDriver(t, inDatacenters(s, "renamed")).List(t.Context())
	wantError(t, err, `"renamed"`)
}

func TestMissingDatacenterDoesNotStopALargeCluster(t *testing.T) {
	s := newServer(t, vspheretest.Options{})
	var nodes []instances.Node
	for i := range 20 {
		nodes = append(nodes, addVM(s, fmt.Sprint("worker-", i)))
	}
	must(t, s.DestroyVM(nodes[0].Name))
	var logged []string
	ctx := logr.NewContext(t.Context(), funcr.New(func(_, line string) { logged = append(logged, line) }, funcr.Options{}))
	inv := ok(instances.NewInventory([]instances.Driver{newDriver(t, inDatacenters(s, "DC0", "renamed"))}, instances.Options{
		Nodes: func() []instances.Node { return nodes }, Wait: time.Minute, Timeout: 2 * time.Minute,
	}))
	for _, n := range nodes[1:] {
		_, err := inv.Lookup(ctx, n)
		must(t, err)
	}
	_, err := inv.Lookup(ctx, nodes[0])
	wantUnknown(t, err)
	if len(logged) != 1 || !strings.Contains(logged[0], "renamed") {
		t.Errorf("got the log %q; want one line that names the datacenter", logged)
	}
}

func TestInaccessibleVMThatLostItsNameKeepsANodeNotSeenBefore(t *testing.T) {
	for _, name := range []string{"Unknown", "Unknown 2", "17"} {
		s := newServer(t, vspheretest.Options{})
		n, dead := ok(s.Add(vspheretest.VM{Name: name, Hostname: "worker"})), addVM(s, "dead")
		inv := newInventory(t, s.Config())
		ok(inv.Lookup(t.Context(), dead))
		must(t, errors.Join(s.MakeInaccessible(name), s.DestroyVM("dead")))
		if _, err := inv.Lookup(t.Context(), n); !errors.Is(err, instances.ErrInconclusive) {
			t.Errorf("%s: its Node got %v", name, err)
		}
		if _, err := inv.Lookup(t.Context(), dead); !errors.Is(err, instances.ErrAbsent) {
			t.Errorf("%s: a Node whose VM was another got %v", name, err)
		}
	}
}

func TestVMInAnUnconfiguredDatacenterKeepsItsNodeAndClaimsNone(t *testing.T) {
	s := newServer(t, vspheretest.Options{Datacenters: 2})
	n := ok(s.Add(vspheretest.VM{Name: "worker", Cluster: "DC1_C0"}))
	inv := newInventory(t, inDatacenters(s, "DC0"))
	_, err := inv.Lookup(t.Context(), n)
	wantUnknown(t, err)
	wantError(t, err, "unconfigured datacenter DC1")
	if m, err := inv.Lookup(t.Context(), instances.Node{Name: n.Name, SystemUUID: n.SystemUUID}); !errors.Is(err, instances.ErrNoMatch) {
		t.Errorf("a new Node got %s, %v", m, err)
	}
	ok(newInventory(t, inDatacenters(s, "DC0"), inDatacenters(s, "DC1")).Lookup(t.Context(), n))
}

func TestVMsInFoldersAndNestedVAppsAreListed(t *testing.T) {
	s, ctx := newServer(t, vspheretest.Options{}), t.Context()
	root := ok(finder(s).Folder(ctx, "/DC0/vm"))
	deep := ok(ok(root.CreateFolder(ctx, "a")).CreateFolder(ctx, "b"))
	addVM(s, "in-folder")
	must(t, ok(deep.MoveInto(ctx, []types.ManagedObjectReference{ok(s.Ref("in-folder"))})).Wait(ctx))

	pool := ok(ok(finder(s).ResourcePool(ctx, "/DC0/host/DC0_C0/Resources")).Create(ctx, "pool", types.DefaultResourceConfigSpec()))
	vApp := ok(pool.CreateVApp(ctx, "app", types.DefaultResourceConfigSpec(), simulator.NewVAppConfigSpec(), root))
	spec := types.VirtualMachineConfigSpec{Name: "in-vapp", Files: &types.VirtualMachineFileInfo{VmPathName: "[LocalDS_0]"}}
	must(t, ok(vApp.CreateChildVM(ctx, spec, nil)).Wait(ctx))

	// The simulator also files a vApp's VMs in a folder, which vCenter does not; so shut that road.
	client := *s.Client()
	client.RoundTripper = roundTripper(func(ctx context.Context, req, res soap.HasFault) error {
		for _, step := range req.(*methods.RetrievePropertiesExBody).Req.SpecSet[0].ObjectSet[0].SelectSet {
			if step := step.(*types.TraversalSpec); step.Path == "vmFolder" {
				step.SelectSet = nil
			}
		}
		return s.Client().RoundTrip(ctx, req, res)
	})
	cfg := vsphere.Config{Client: &client}
	for want, cfg := range map[string]vsphere.Config{"[in-folder in-vapp]": s.Config(), "in-vapp": cfg} {
		var names []string
		for _, in := range ok(newDriver(t, cfg).List(ctx)) {
			names = append(names, in.Name)
		}
		if slices.Sort(names); !strings.Contains(fmt.Sprint(names), want) {
			t.Errorf("got %v, want %s", names, want)
		}
	}
}
