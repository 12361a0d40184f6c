package kubevirt_test

import (
	"errors"
	"fmt"
	"slices"
	"testing"

	virtv1 "kubevirt.io/api/core/v1"

	"github.com/providerkit/providerkit/instances"
	"github.com/providerkit/providerkit/instances/instancestest"
	"github.com/providerkit/providerkit/instances/kubevirt/kubevirttest"
	"github.com/providerkit/providerkit/providerid"
)

func wantClaim(t *testing.T, inv *instances.Inventory, unclaimed instances.Node, providerID string) {
	t.Helper()
	unclaimed.ProviderID = ""
	if got := find(t, inv, unclaimed).ProviderID.String(); got != providerID {
		t.Errorf("%s got %s, want %s", unclaimed.Name, got, providerID)
	}
}

func wantNoMatch(t *testing.T, inv *instances.Inventory, n instances.Node) {
	t.Helper()
	if m, err := inv.Lookup(t.Context(), n); !errors.Is(err, instances.ErrNoMatch) {
		t.Errorf("got %s, %v; want ErrNoMatch", m, err)
	}
}

func TestStoppedNodeNamedUnlikeItsVMSurvivesARestart(t *testing.T) {
	s := newServer(t, harvester)
	n := add(t, s, kubevirttest.VM{Name: "pool-abcde", GuestHostname: "worker"})
	must(t, s.StopVM("pool-abcde"))
	inv := newInventory(t, s.Config())
	if got := find(t, inv, n); got.Name != "pool-abcde" || got.State != instances.Stopped {
		t.Errorf("got %+v", got)
	}
	if got := cost(s, func() { find(t, inv, n) }); got != 2 {
		t.Errorf("the second lookup took %d requests, want the VM and its VMI", got)
	}
}

func addRancherVMs(t *testing.T, s *kubevirttest.Server, count int) []instances.Node {
	var nodes []instances.Node
	for i := range count {
		nodes = append(nodes, add(t, s, kubevirttest.VM{Name: fmt.Sprintf("pool-%02d", i), GuestHostname: fmt.Sprintf("Worker-%d", i)}))
	}
	return nodes
}

func TestGuestHostnames(t *testing.T) {
	s := newServer(t, harvester)
	nodes := addRancherVMs(t, s, 20)

	t.Run("are asked for once, not on each pass", func(t *testing.T) {
		inv := newInventory(t, s.Config())
		wantClaim(t, inv, instances.Node{Name: "worker-19"}, nodes[19].ProviderID)
		got := cost(s, func() {
			for i, n := range nodes {
				wantClaim(t, inv, instances.Node{Name: fmt.Sprintf("worker-%d", i)}, n.ProviderID)
			}
		})
		// Four for each Node. A slow machine may reach the second round of questions, or the third.
		if most := 20*4 + 2*20; got > most {
			t.Errorf("20 lookups took %d requests, want at most %d", got, most)
		}
	})
	t.Run("are not needed when the system UUID matches", func(t *testing.T) {
		n := nodes[7]
		n.SystemUUID = n.SystemUUID.Swapped()
		if got := cost(s, func() { wantClaim(t, newInventory(t, s.Config()), n, n.ProviderID) }); got > 4 {
			t.Errorf("it took %d requests", got)
		}
	})
	t.Run("reach listings a few at a time", func(t *testing.T) {
		d := newDriver(t, s.Config())
		var all []instances.Instance
		for range 3 {
			var err error
			if got := cost(s, func() { all, err = d.List(t.Context()) }); got > 10 || err != nil {
				t.Fatalf("a listing took %d requests: %v", got, err)
			}
		}
		for i, in := range all {
			if !slices.Contains(in.NodeNames, nodes[i].Name) {
				t.Errorf("%s has the names %v", in.Name, in.NodeNames)
			}
		}
	})
	t.Run("can be turned off", func(t *testing.T) {
		cfg := s.Config()
		cfg.DisableGuestHostnames = true
		wantNoMatch(t, newInventory(t, cfg), instances.Node{Name: "worker-1"})
	})
	t.Run("leave a miss unknown while a guest is silent", func(t *testing.T) {
		s.Faults().FailOnce(instancestest.Unavailable, 5)
		defer s.Faults().Clear()
		wantUnknown(t, newInventory(t, s.Config()), instances.Node{Name: "other"}, "hostname is unknown")
	})
	t.Run("are ambiguous when two guests share one", func(t *testing.T) {
		add(t, s, kubevirttest.VM{Name: "twin", GuestHostname: "worker-3"})
		_, err := newInventory(t, s.Config()).Lookup(t.Context(), instances.Node{Name: "worker-3"})
		wantError(t, err, "twin", "pool-03")
	})
}

func TestHandSetHarvesterIDIsAVMName(t *testing.T) {
	s := newServer(t, harvester)
	add(t, s, kubevirttest.VM{Name: "pool-abcde", GuestHostname: "worker"})
	inv := newInventory(t, s.Config())
	for _, id := range []string{"harvester://pool-abcde", "harvester://Pool-ABCDE"} {
		if got := find(t, inv, instances.Node{Name: "any", ProviderID: id}).Name; got != "pool-abcde" {
			t.Errorf("%s found %s", id, got)
		}
	}
	wantAbsent(t, inv, instances.Node{Name: "gone", ProviderID: "harvester://gone"})
	wantUnknown(t, inv, instances.Node{Name: "worker", ProviderID: "harvester://worker"}, "pool-abcde")
	wantUnknown(t, inv, instances.Node{Name: "pool-abcde", ProviderID: "harvester://pool-abdce"}, "has the Node's name")
}

func TestFirmwareUUIDIsEvidenceOnlyIfItIsTheVMsOwn(t *testing.T) {
	bothSchemes(t, func(t *testing.T, s *kubevirttest.Server) {
		first := add(t, s, kubevirttest.VM{Name: "first"})
		second := add(t, s, kubevirttest.VM{Name: "second", FirmwareUUID: first.SystemUUID})
		hashed, _ := providerid.ParseUUID("6a1a24a1-4061-5607-8bf4-a3963d0c5895")
		add(t, s, kubevirttest.VM{Name: "hashed", FirmwareUUID: hashed})
		all, err := newDriver(t, s.Config()).List(t.Context())
		must(t, err)
		for _, in := range all {
			if len(in.SystemUUIDs) > 0 {
				t.Errorf("%s is listed with %v", in.Name, in.SystemUUIDs)
			}
		}
		wantClaim(t, newInventory(t, s.Config()), second, second.ProviderID)
	})
}

func TestKubeVirtMatchesByLabelThenNameThenHostname(t *testing.T) {
	s := newServer(t, plain)
	hostname := func(name string) func(*virtv1.VirtualMachineInstance) {
		return func(vmi *virtv1.VirtualMachineInstance) { vmi.Spec.Hostname = name }
	}
	add(t, s, kubevirttest.VM{Name: "a", Edit: hostname("alpha")})
	add(t, s, kubevirttest.VM{Name: "b", Edit: hostname("a")})
	inv := newInventory(t, s.Config())
	wantClaim(t, inv, instances.Node{Name: "a", Labels: map[string]string{"node.kubernetes.io/instance-id": "b"}}, "kubevirt://b")
	wantClaim(t, inv, instances.Node{Name: "a"}, "kubevirt://a")
	wantClaim(t, inv, instances.Node{Name: "alpha"}, "kubevirt://a")
}

func TestKubeVirtIDs(t *testing.T) {
	s := newServer(t, plain)
	dotted := add(t, s, kubevirttest.VM{Name: "worker.example.com"})
	inv := newInventory(t, s.Config())
	find(t, inv, dotted)
	requests := cost(s, func() {
		for _, id := range []string{"", "k3s://worker", "harvester://worker"} {
			if gone, err := inv.Gone(t.Context(), instances.Node{Name: "worker", ProviderID: id}); gone || err != nil {
				t.Errorf("%q: got %v, %v; want it left alone, with no error to log", id, gone, err)
			}
		}
		for _, id := range []string{"kubevirt://..", "kubevirt://a?watch=1", "kubevirt://ns/name"} {
			if _, err := inv.Lookup(t.Context(), instances.Node{Name: "worker", ProviderID: id}); !errors.Is(err, providerid.ErrMalformed) {
				t.Errorf("%q: got %v, want ErrMalformed", id, err)
			}
		}
	})
	if requests != 0 {
		t.Errorf("those Nodes cost %d requests", requests)
	}
}

func TestStateFollowsTheVMIsPhase(t *testing.T) {
	s := newServer(t, plain)
	inv := newInventory(t, s.Config())
	for i, c := range []struct {
		phase virtv1.VirtualMachineInstancePhase
		want  instances.State
	}{
		{virtv1.Succeeded, instances.Stopped}, {virtv1.Failed, instances.Stopped},
		{virtv1.Unknown, instances.StateUnknown}, {virtv1.Scheduling, instances.StateUnknown}, {"Novel", instances.StateUnknown},
	} {
		n := add(t, s, kubevirttest.VM{Name: fmt.Sprint("vm-", i), Edit: func(vmi *virtv1.VirtualMachineInstance) { vmi.Status.Phase = c.phase }})
		if got := find(t, inv, n); got.State != c.want || (got.NICs == nil) != (c.want == instances.Stopped) {
			t.Errorf("%s: got %v with %v, want %v", c.phase, got.State, got.NICs, c.want)
		}
	}
}
