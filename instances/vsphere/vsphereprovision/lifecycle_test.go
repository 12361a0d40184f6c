package vsphereprovision_test

import (
	"context"
	"errors"
	"fmt"
	"os"
	"slices"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/vmware/govmomi/object"
	"github.com/vmware/govmomi/vim25/types"

	"github.com/providerkit/providerkit/instances"
	"github.com/providerkit/providerkit/instances/instancestest"
	"github.com/providerkit/providerkit/instances/provision"
	"github.com/providerkit/providerkit/instances/vsphere/vsphereprovision"
	"github.com/providerkit/providerkit/instances/vsphere/vspheretest"
	"github.com/providerkit/providerkit/providerid"
)

func TestARenamedTemplateLeavesNoTrace(t *testing.T) {
	r := newRig(t, vspheretest.Options{})
	m := r.machine(t, "web")
	m.spec.Template = "ubuntu-2404"
	m.want(vsphereprovision.ReasonTemplateNotFound, `"ubuntu-2404"`)
	m.wantVMs(0)

	must(t, r.RenameVM("ubuntu", "ubuntu-2404"))
	for pass := 1; pass <= 5; pass++ {
		ready := m.ensure().Ready
		if text := strings.ToLower(fmt.Sprint(m.status)); strings.Contains(text, "template") || strings.Contains(text, "ubuntu") || ready != (pass == 5) {
			t.Fatalf("after pass %d: %s", pass, text)
		}
	}
	if state := r.read("web").Runtime.PowerState; state != types.VirtualMachinePowerStatePoweredOn {
		t.Errorf("the VM is %s", state)
	}
}

func TestACloneThatNeverRanIsStartedWithoutItsTemplate(t *testing.T) {
	for passes := 1; passes <= 2; passes++ {
		r := newRig(t, vspheretest.Options{})
		m := r.machine(t, "web")
		for range passes {
			m.ensure()
		}
		if state := r.read("web").Runtime.PowerState; state != types.VirtualMachinePowerStatePoweredOff {
			t.Fatalf("after %d passes the VM is %s", passes, state)
		}
		must(t, r.DestroyVM("ubuntu"))
		m.up()
		if text := strings.ToLower(fmt.Sprint(m.status)); strings.Contains(text, "template") {
			t.Error(text)
		}
	}
}

func TestTheVMIsTheOneThatTheDriverFinds(t *testing.T) {
	r := newRig(t, vspheretest.Options{})
	got := r.machine(t, "web").up()
	found, err := r.driver.Find(t.Context(), instances.Query{Name: "web"})
	if err != nil || len(found) != 1 || found[0].ProviderID.String() != got.ProviderID || got.ProviderID != "vsphere://"+r.read("web").Config.Uuid {
		t.Errorf("the machine has %s, and the driver finds %+v, %v", got.ProviderID, found, err)
	}
}

func TestOperatorsChanges(t *testing.T) {
	r := newRig(t, vspheretest.Options{})

	t.Run("a renamed and moved VM is found by its mark", func(t *testing.T) {
		m := r.machine(t, "moved")
		id := m.up().ProviderID
		r.wait(r.newFolder("/DC0/vm", "attic").MoveInto(t.Context(), []types.ManagedObjectReference{r.vm("moved").Reference()}))
		must(t, r.RenameVM("moved", "renamed"))
		if m.ProviderID = ""; m.ensure().ProviderID != id {
			t.Errorf("the providerID became %q", m.ProviderID)
		}
		m.wantVMs(0)
		m.down()
		if _, err := r.Ref("renamed"); !errors.Is(err, os.ErrNotExist) {
			t.Errorf("looking for the VM gave %v", err)
		}
	})

	t.Run("a copy that inherits the mark is spared", func(t *testing.T) {
		m := r.machine(t, "original")
		m.up()
		r.wait(r.vm("original").Clone(t.Context(), r.folder("/DC0/vm"), "backup", types.VirtualMachineCloneSpec{
			Config: &types.VirtualMachineConfigSpec{ExtraConfig: r.read("original").Config.ExtraConfig},
		}))
		m.want(provision.ConditionReady)
		m.down()
		r.machine(t, "backup").wantVMs(1)
	})

	t.Run("so is a copy that has taken the name", func(t *testing.T) {
		m := r.machine(t, "replaced")
		m.up()
		must(t, r.RenameVM(m.Name, "retired"))
		r.wait(r.vm("retired").Clone(t.Context(), r.folder("/DC0/vm"), m.Name, types.VirtualMachineCloneSpec{
			Config: &types.VirtualMachineConfigSpec{ExtraConfig: r.read("retired").Config.ExtraConfig},
		}))
		for _, m.ProviderID = range []string{m.ProviderID, ""} {
			m.down()
			m.wantVMs(1)
		}
		r.machine(t, "retired").wantVMs(0)
	})

	t.Run("a twin with the same BIOS UUID holds deletion", func(t *testing.T) {
		m := r.machine(t, "twin-1")
		for _, name := range []string{"twin-1", "twin-2"} {
			node, err := r.Add(vspheretest.VM{Name: name, UUID: providerid.UUID{0x42, 1, 2, 3}})
			must(t, err)
			m.ProviderID = node.ProviderID
		}
		m.want(provision.ReasonAmbiguous, "twin-1", "twin-2")
		if d := m.delete(); d.Condition.Reason != provision.ReasonAmbiguous {
			t.Errorf("got %+v", d)
		}
	})

	t.Run("an inaccessible VM is not lost or deleted", func(t *testing.T) {
		m := r.machine(t, "inaccessible")
		m.up()
		must(t, r.MakeInaccessible(m.Name))
		r.wait(r.vm(m.Name).Reconfigure(t.Context(), types.VirtualMachineConfigSpec{InstanceUuid: "52000000-0000-0000-0000-000000000001"}))
		for _, c := range []struct{ id, folder string }{{m.ProviderID, ""}, {"", ""}, {"", "no-such-folder"}} {
			m.ProviderID, m.spec.Folder = c.id, c.folder
			m.want(provision.ReasonUnreadable)
			if d := m.delete(); d.Done {
				t.Errorf("with %+v, Delete is done", c)
			}
		}
	})

	t.Run("nor is one that its host has renamed", func(t *testing.T) {
		m, neighbour, stranger := r.machine(t, "nameless"), r.machine(t, "neighbour"), r.machine(t, "stranger")
		r.newFolder("/DC0/vm", "ward")
		m.spec.Folder, neighbour.spec.Folder, stranger.ProviderID = "ward", "ward", "vsphere://42000000-0000-0000-0000-0000000000ff"
		m.ensure()
		m.ensure()
		must(t, r.MakeInaccessible(m.Name))
		r.wait(r.vm(m.Name).Reconfigure(t.Context(), types.VirtualMachineConfigSpec{InstanceUuid: "52000000-0000-0000-0000-000000000002"}))
		name := m.Name
		for _, c := range []struct{ id, name string }{{"", "/vmfs/volumes/5f/nameless/nameless.vmx"}, {m.ProviderID, "Unknown 2"}} {
			must(t, r.RenameVM(name, c.name))
			name, m.ProviderID = c.name, c.id
			if d := m.delete(); d.Done {
				t.Errorf("with %+v, Delete is done", c)
			}
			m.want(provision.ReasonUnreadable, c.name)
		}
		neighbour.want(provision.ReasonInProgress)

		// Moved, it could be anybody's; with a name of an operator's choosing, only its files tell.
		r.wait(r.newFolder("/DC0/vm", "morgue").MoveInto(t.Context(), []types.ManagedObjectReference{r.vm(name).Reference()}))
		m.want(provision.ReasonUnreadable, name)
		must(t, r.RenameVM(name, "broken"))
		m.want(provision.ReasonUnreadable, "broken")
		stranger.want(provision.ReasonLost)
	})

	t.Run("a VM made into a template is spared", func(t *testing.T) {
		m := r.machine(t, "golden")
		m.up()
		must(t, r.StopVM(m.Name))
		must(t, r.vm(m.Name).MarkAsTemplate(t.Context()))
		m.StartIfStopped = true
		m.want(vsphereprovision.ReasonConvertedToTemplate)
		if d := m.delete(); d.Condition.Reason != vsphereprovision.ReasonConvertedToTemplate {
			t.Errorf("got %+v", d)
		}
		m.wantVMs(1)
	})

	t.Run("a clone started before its boot data recovers once stopped", func(t *testing.T) {
		m := r.machine(t, "hasty")
		m.ensure()
		r.wait(r.vm(m.Name).PowerOn(t.Context()))
		m.want(provision.ReasonStartedTooEarly)
		must(t, r.StopVM(m.Name))
		m.up()
	})

	t.Run("a silent guest is named", func(t *testing.T) {
		m := r.machine(t, "silent")
		node, err := r.AddVM(m.Name)
		must(t, err)
		m.ProviderID = node.ProviderID
		m.want(vsphereprovision.ReasonToolsNotRunning)
	})

	t.Run("a persistent volume is detached before the VM goes", func(t *testing.T) {
		m := r.machine(t, "stateful")
		m.up()
		list := object.VirtualDeviceList(r.read(m.Name).Config.Hardware.Device)
		controller, err := list.FindDiskController("scsi")
		must(t, err)
		volume := list.CreateDisk(controller, types.ManagedObjectReference{}, "[LocalDS_0] volume.vmdk")
		volume.CapacityInKB, volume.VDiskId = 1024, &types.ID{Id: "pv-1"}
		volume.Backing.(*types.VirtualDiskFlatVer2BackingInfo).Datastore = nil
		must(t, r.vm(m.Name).AddDevice(t.Context(), volume))
		m.delete()
		m.delete()
		if disks := devices[*types.VirtualDisk](r.read(m.Name)); len(disks) != 1 || disks[0].VDiskId != nil {
			t.Errorf("just before it is destroyed, the VM has the disks %+v", disks)
		}
		m.down()
	})
}

func TestAFailedPowerOnIsReportedAndRetried(t *testing.T) {
	r := newRig(t, vspheretest.Options{})
	m := r.machine(t, "web")
	m.retry = time.Hour
	m.ensure()
	m.ensure()
	host := object.NewHostSystem(r.Client(), *r.read("web").Runtime.Host)
	r.wait(host.EnterMaintenanceMode(t.Context(), 0, false, nil))
	m.ensure()
	m.want(provision.ReasonTaskFailed, "powering the VM on failed", "InvalidState")
	r.wait(host.ExitMaintenanceMode(t.Context(), 0))
	m.retry = time.Nanosecond
	m.up()
	if text := fmt.Sprint(m.status); strings.Contains(text, "InvalidState") {
		t.Error(text)
	}
}

func TestAnothersCloneHoldsNobodyUp(t *testing.T) {
	r := newRig(t, vspheretest.Options{})
	first, second, third := r.machine(t, "first"), r.machine(t, "second"), r.machine(t, "third")
	release := r.HoldClones()
	first.ensure()
	if !third.delete().Done {
		t.Error("Delete waits for another machine's clone")
	}
	second.ensure()
	release("no space left")
	first.retry, second.retry, third.retry = time.Hour, time.Hour, time.Hour
	second.want(provision.ReasonTaskFailed, "no space left")
	third.up()
}

func TestMachinesComeUpSideBySide(t *testing.T) {
	r := newRig(t, vspheretest.Options{})
	ids := make([]string, 4)
	var group sync.WaitGroup
	for i := range ids {
		group.Go(func() {
			m := r.machine(t, fmt.Sprint("web-", i))
			ctx, cancel := context.WithTimeout(t.Context(), time.Minute)
			defer cancel()
			for ready := false; !ready; r.BootGuests() {
				result, err := m.provisioner().Ensure(ctx, m.Machine)
				if err != nil {
					t.Error(err)
					return
				}
				m.ProviderID, ids[i], ready = result.ProviderID, result.ProviderID, result.Ready
			}
		})
	}
	group.Wait()
	for i := range ids {
		r.machine(t, fmt.Sprint("web-", i)).wantVMs(1)
	}
	if slices.Sort(ids); len(slices.Compact(ids)) != 4 {
		t.Errorf("the providerIDs are %q", ids)
	}
}

func TestALostSessionIsRenewedAtAnyRequest(t *testing.T) {
	r := newRig(t, vspheretest.Options{})
	m := r.machine(t, "web")
	m.up()
	before := r.Faults().Traffic().Requests
	m.ensure()
	requests := r.Faults().Traffic().Requests - before
	if requests > 4 {
		t.Errorf("a pass over a ready machine took %d requests, want at most 4", requests)
	}
	for n := 1; n <= requests; n++ {
		r.Faults().FailOnce(instancestest.LostSession, n)
		m.want(provision.ConditionReady)
	}
}

func TestAnotherPlatformsProviderIDProvesNothing(t *testing.T) {
	m := newRig(t, vspheretest.Options{}).machine(t, "web")
	m.ProviderID = "harvester://42000000-0000-0000-0000-000000000001"
	if r, err := m.provisioner().Ensure(t.Context(), m.Machine); err == nil || r.Lost || r.Conditions[0].Reason != provision.ReasonInvalidSpec {
		t.Errorf("Ensure gave %+v, %v", r, err)
	}
	if d, err := m.provisioner().Delete(t.Context(), m.Machine); err == nil || d.Done {
		t.Errorf("Delete gave %+v, %v", d, err)
	}
}
