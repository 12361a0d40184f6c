package vsphereprovision

import (
	"testing"
	"time"

	"github.com/vmware/govmomi/vim25"
	"github.com/vmware/govmomi/vim25/mo"
	"github.com/vmware/govmomi/vim25/types"

	"github.com/providerkit/providerkit/instances"
	"github.com/providerkit/providerkit/instances/provision"
)

func task(operation string, state types.TaskInfoState, queued int64) mo.Task {
	return mo.Task{Info: types.TaskInfo{DescriptionId: "VirtualMachine." + operation, State: state, QueueTime: time.Unix(queued, 0)}}
}

func TestWhichOfAVMsTasksCount(t *testing.T) {
	in := func(state instances.State) provision.VM {
		return provision.VM{Instance: instances.Instance{State: state}}
	}
	for _, c := range []struct {
		name  string
		vm    provision.VM
		tasks []mo.Task
		want  provision.Step
	}{
		{"queued is running", provision.VM{}, []mo.Task{task("powerOn", "queued", 1)}, provision.StepPowerOn},
		{"a success clears a failure", provision.VM{}, []mo.Task{task("powerOn", "error", 1), task("powerOn", "success", 2)}, ""},
		{"but not a later one", provision.VM{}, []mo.Task{task("destroy", "error", 2), task("powerOff", "success", 1)}, provision.StepDestroy},
		{"an operator's power-off is no deletion", provision.VM{}, []mo.Task{task("powerOff", "running", 1)}, ""},
		{"nor is a volume being attached", provision.VM{}, []mo.Task{task("reconfigure", "running", 1)}, ""},
		{"nor one being attached to a stopped VM", in(instances.Stopped), []mo.Task{task("reconfigure", "running", 1)}, ""},
		{"a volume that fails to attach holds no deletion", in(instances.Running), []mo.Task{task("reconfigure", "error", 1)}, ""},
		{"one that fails to detach does", in(instances.Stopped), []mo.Task{task("reconfigure", "error", 1)}, provision.StepDestroy},
		{"boot data on its way", provision.VM{New: true, NeedsBootData: true}, []mo.Task{task("reconfigure", "running", 1)}, provision.StepBootData},
	} {
		var got provision.Step
		for _, kept := range lastTasks(c.vm, c.tasks) {
			got += kept.step
		}
		if got != c.want {
			t.Errorf("%s: got %q, want %q", c.name, got, c.want)
		}
	}
}

func TestARunningCloneIsOursUnlessItIsKnownToBeAnothers(t *testing.T) {
	c := call{platform: &platform{}, client: &vim25.Client{}, machine: provision.Machine{Name: "web", Owner: "me"}}
	for id, want := range map[string]bool{operationID("me") + "-3f": true, operationID("another") + "-3f": false, "": true, "providerkit-": true} {
		clone := task("clone", "running", 1)
		clone.Info.ActivationId = id
		if ours, _, err := c.attribute(t.Context(), clone); ours != want || err != nil {
			t.Errorf("with the activation ID %q: %v, %v", id, ours, err)
		}
	}
}

func TestACauseIsNeverEmpty(t *testing.T) {
	detailed := &types.FileFault{}
	detailed.FaultMessage = []types.LocalizableMessage{{Message: "The disk is locked."}}
	for want, fault := range map[string]*types.LocalizedMethodFault{
		"vCenter gives no cause":           {},
		"NoDiskSpace":                      {Fault: &types.NoDiskSpace{}},
		"Cannot open. The disk is locked.": {Fault: detailed, LocalizedMessage: "Cannot open."},
	} {
		if got := cause(fault); got != want {
			t.Errorf("got %q, want %q", got, want)
		}
	}
}
