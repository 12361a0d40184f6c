package vspheretest_test

import (
	"bytes"
	"errors"
	"log"
	"net/netip"
	"os"
	"testing"

	"github.com/vmware/govmomi/find"
	"github.com/vmware/govmomi/object"
	"github.com/vmware/govmomi/vim25/types"

	"github.com/providerkit/providerkit/instances/instancestest"
	"github.com/providerkit/providerkit/instances/vsphere"
	"github.com/providerkit/providerkit/instances/vsphere/vspheretest"
)

func must(t *testing.T, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

func TestClientAndServerChangeEachOthersVMsInSilence(t *testing.T) {
	var logged bytes.Buffer
	log.SetOutput(&logged)
	defer log.SetOutput(os.Stderr)
	s, err := vspheretest.NewServer(vspheretest.Options{})
	must(t, err)
	ctx, finder := t.Context(), find.NewFinder(s.Client())
	wait := func(task *object.Task, err error) {
		t.Helper()
		must(t, err)
		must(t, task.Wait(ctx))
	}

	s.Faults().Fail(instancestest.Unavailable)
	s.EndSessions()
	_, err = s.AddVM("added")
	must(t, err)
	added, err := finder.VirtualMachine(ctx, "/DC0/vm/added")
	must(t, err)
	wait(added.PowerOff(ctx))
	wait(added.PowerOn(ctx))
	wait(added.PowerOff(ctx))
	wait(added.Destroy(ctx))

	folder, err := finder.Folder(ctx, "/DC0/vm")
	must(t, err)
	pool, err := finder.ResourcePool(ctx, "/DC0/host/DC0_C0/Resources")
	must(t, err)
	wait(folder.CreateVM(ctx, types.VirtualMachineConfigSpec{Name: "created", Files: &types.VirtualMachineFileInfo{VmPathName: "[LocalDS_0]"}}, pool, nil))
	ip := netip.MustParseAddr("192.0.2.1")
	must(t, s.SetIPs("created", ip))
	if n := s.Faults().Traffic().Requests; n != 0 {
		t.Errorf("the client's requests were counted: %d", n)
	}

	d, err := vsphere.New(s.Config())
	must(t, err)
	s.Faults().FailOnce(instancestest.ClosedConnection, 1)
	_, _ = d.List(ctx)
	list, err := d.List(ctx)
	if err != nil || len(list) != 1 || list[0].NICs[0].Addresses[0].IP != ip || list[0].Zone != "zone-0-0" {
		t.Errorf("got %+v, %v", list, err)
	}
	must(t, errors.Join(s.DestroyVM("created"), d.Close(ctx)))
	s.Close()
	if logged.Len() > 0 {
		t.Errorf("it logged:\n%s", &logged)
	}
}

func TestMistakesAreErrors(t *testing.T) {
	if _, err := vspheretest.NewServer(vspheretest.Options{Hosts: -1}); err == nil {
		t.Error("a negative count was accepted")
	}
	s, err := vspheretest.NewServer(vspheretest.Options{})
	must(t, err)
	defer s.Close()
	_, err = s.AddVM("a")
	must(t, err)
	for _, vm := range []vspheretest.VM{{}, {Name: "a"}, {Name: "b", Cluster: "none"}} {
		if _, err := s.Add(vm); err == nil {
			t.Errorf("%+v was accepted", vm)
		}
	}
	if err := s.StopVM("none"); !errors.Is(err, os.ErrNotExist) {
		t.Errorf("got %v", err)
	}
}
