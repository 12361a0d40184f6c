package provision

import (
	"errors"
	"math/rand/v2"
	"net/netip"
	"slices"
	"strings"
	"testing"
	"time"

	"k8s.io/apimachinery/pkg/api/meta"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/providerkit/providerkit/instances"
	"github.com/providerkit/providerkit/netconfig"
	"github.com/providerkit/providerkit/providerid"
)

const knownID = "fake://a"

// seenVM returns a ready VM of the owner "me", with some changes.
func seenVM(changes ...func(*VM)) VM {
	id, _ := providerid.Parse(knownID)
	vm := VM{Owner: "me", HasProviderID: true, Instance: instances.Instance{
		ProviderID: id, Name: "web", Ref: "vm-1", State: instances.Running,
		NICs: []netconfig.NIC{{Addresses: []netconfig.Address{{IP: netip.MustParseAddr("192.0.2.1")}}}},
	}}
	for _, change := range changes {
		change(&vm)
	}
	return vm
}

func stopped(vm *VM)    { vm.Instance.State = instances.Stopped }
func starting(vm *VM)   { vm.Instance.State = instances.StateUnknown }
func isNew(vm *VM)      { vm.New = true }
func bare(vm *VM)       { vm.NeedsBootData = true }
func silent(vm *VM)     { vm.Instance.NICs = nil }
func deleting(vm *VM)   { vm.Deleting = true }
func unmarked(vm *VM)   { vm.Owner = "" }
func foreign(vm *VM)    { vm.Owner = "another" }
func otherID(vm *VM)    { vm.HasProviderID = false }
func unreadable(vm *VM) { vm.Instance.ProviderID, vm.HasProviderID = providerid.ID{}, false }

func troubled(kind, reason string) func(*VM) {
	return func(vm *VM) { vm.Problems = append(vm.Problems, Problem{kind, reason, "trouble"}) }
}

func situation(id string, tasks []Task, vms ...VM) facts {
	return facts{machine: Machine{Name: "web", Owner: "me", ProviderID: id}, seen: Observation{VMs: vms, Tasks: tasks}, retry: time.Minute}
}

func running(step Step) []Task { return []Task{{Step: step}} }

func failed(step Step, age time.Duration) []Task { return []Task{{step, "no space", age}} }

func TestEnsurePlan(t *testing.T) {
	noBootData := func(f facts) facts {
		f.bootDataErr = errors.New("no Secret")
		return f
	}
	for _, c := range []struct {
		name         string
		facts        facts
		step         Step
		kind, reason string
	}{
		{"nothing yet", situation("", nil), StepCreate, ConditionVMCreated, ReasonInProgress},
		{"creation running", situation("", running(StepCreate)), "", ConditionVMCreated, ReasonInProgress},
		{"half-made VM", situation("", running(StepCreate), seenVM(unmarked, unreadable)), "", ConditionVMCreated, ReasonInProgress},
		{"VM visible before its creation ends", situation("", running(StepCreate), seenVM(stopped, isNew, bare)), "", ConditionVMCreated, ReasonInProgress},
		{"creation just failed", situation("", failed(StepCreate, time.Second)), "", ConditionVMCreated, ReasonTaskFailed},
		{"creation failed long ago", situation("", failed(StepCreate, time.Hour)), StepCreate, ConditionVMCreated, ReasonInProgress},
		{"only the last failure counts", situation("", append(failed(StepCreate, time.Hour), failed(StepCreate, 0)...)), "", ConditionVMCreated, ReasonTaskFailed},
		{"an old failure beside a ready VM", situation(knownID, failed(StepCreate, 0), seenVM()), "", ConditionVMCreated, ConditionVMCreated},
		{"cloned", situation(knownID, nil, seenVM(stopped, isNew, bare)), StepBootData, ConditionBootDataDelivered, ReasonInProgress},
		{"started too early", situation(knownID, nil, seenVM(isNew, bare)), "", ConditionBootDataDelivered, ReasonStartedTooEarly},
		{"never started", situation(knownID, nil, seenVM(stopped, isNew)), StepPowerOn, ConditionPoweredOn, ReasonInProgress},
		{"power-on failed", situation(knownID, failed(StepPowerOn, 0), seenVM(stopped, isNew)), "", ConditionPoweredOn, ReasonTaskFailed},
		{"an operator is starting it", situation(knownID, running(StepPowerOn), seenVM(stopped)), "", ConditionPoweredOn, ReasonInProgress},
		{"first seen running", situation(knownID, nil, seenVM(isNew)), StepMarkStarted, ConditionPoweredOn, ReasonInProgress},
		{"stopped", situation(knownID, nil, seenVM(stopped)), "", ConditionPoweredOn, ReasonStopped},
		{"no address", situation(knownID, nil, seenVM(silent)), "", ConditionAddressesReported, ReasonWaitingForAddresses},
		{"the platform's reason for not running", situation(knownID, nil, seenVM(starting, troubled(ConditionPoweredOn, "Unschedulable"))), "", ConditionPoweredOn, "Unschedulable"},
		{"the platform's reason for no address", situation(knownID, nil, seenVM(silent, troubled(ConditionAddressesReported, "NoAgent"))), "", ConditionAddressesReported, "NoAgent"},
		{"a reason for what is true", situation(knownID, nil, seenVM(troubled(ConditionAddressesReported, "NoAgent"))), "", ConditionAddressesReported, ConditionAddressesReported},
		{"a missing Secret is made again", situation(knownID, nil, seenVM(starting, bare, troubled(ConditionBootDataDelivered, "NoSecret"))), StepBootData, ConditionBootDataDelivered, ReasonInProgress},
		{"or named", noBootData(situation(knownID, nil, seenVM(starting, bare, troubled(ConditionBootDataDelivered, "NoSecret")))), "", ConditionBootDataDelivered, "NoSecret"},
		{"disconnected", situation(knownID, nil, seenVM(stopped, isNew, troubled(ConditionVMCreated, "Disconnected"))), "", ConditionVMCreated, "Disconnected"},
		{"being deleted", situation(knownID, nil, seenVM(stopped, isNew, deleting)), "", ConditionVMCreated, ReasonBeingDeleted},
		{"twins", situation(knownID, nil, seenVM(), seenVM()), "", ConditionVMCreated, ReasonAmbiguous},
		{"gone", situation(knownID, nil), "", ConditionVMCreated, ReasonLost},
		{"replaced by a marked VM", situation(knownID, nil, seenVM(otherID)), "", ConditionVMCreated, ReasonLost},
		{"gone or unreadable", situation(knownID, nil, seenVM(unmarked, unreadable)), "", ConditionVMCreated, ReasonUnreadable},
	} {
		t.Run(c.name, func(t *testing.T) {
			p := planEnsure(c.facts)
			if got := meta.FindStatusCondition(p.conditions, c.kind); p.step != c.step || got.Reason != c.reason || p.lost != (c.reason == ReasonLost) {
				t.Errorf("got step %q, lost %v and %+v; want %q and %s", p.step, p.lost, got, c.step, c.reason)
			}
		})
	}
}

func TestDeletePlan(t *testing.T) {
	withDisk := func(f facts) facts {
		f.seen.Leftovers = []string{"disk"}
		return f
	}
	for _, c := range []struct {
		name   string
		facts  facts
		step   Step
		reason string
	}{
		{"nothing", situation(knownID, nil), "", ReasonDeleted},
		{"only a failed creation", situation("", failed(StepCreate, 0)), "", ReasonDeleted},
		{"creation running", situation("", running(StepCreate)), "", ReasonInProgress},
		{"the VM comes before its disk", withDisk(situation(knownID, nil, seenVM())), StepDestroy, ReasonInProgress},
		{"and is awaited", withDisk(situation(knownID, nil, seenVM(deleting))), "", ReasonInProgress},
		{"then the disk", withDisk(situation(knownID, nil)), StepCleanUp, ReasonInProgress},
		{"destroy running", situation(knownID, running(StepDestroy), seenVM()), "", ReasonInProgress},
		{"destroy failed", situation(knownID, failed(StepDestroy, 0), seenVM()), "", ReasonTaskFailed},
		{"destroy failed long ago", situation(knownID, failed(StepDestroy, time.Hour), seenVM()), StepDestroy, ReasonInProgress},
		{"twins", situation(knownID, nil, seenVM(unmarked), seenVM(unmarked)), "", ReasonAmbiguous},
		{"a reused ID", withDisk(situation(knownID, nil, seenVM(foreign))), "", ReasonOwnedByOther},
		{"unreadable", withDisk(situation(knownID, nil, seenVM(unmarked, unreadable))), "", ReasonUnreadable},
		{"a namesake", situation(knownID, nil, seenVM(unmarked, otherID)), "", ReasonDeleted},
	} {
		t.Run(c.name, func(t *testing.T) {
			if r := planDelete(c.facts); r.step != c.step || r.reason != c.reason {
				t.Errorf("got %+v; want step %q and %s", r, c.step, c.reason)
			}
		})
	}
}

func randomFacts(r *rand.Rand) facts {
	f := situation([]string{"", knownID}[r.IntN(2)], nil)
	f.machine.StartIfStopped = r.IntN(4) == 0
	for range r.IntN(3) {
		vm := seenVM()
		for _, change := range []func(*VM){stopped, starting, isNew, bare, silent, deleting, unmarked, foreign, otherID, unreadable} {
			if r.IntN(4) == 0 {
				change(&vm)
			}
		}
		f.seen.VMs = append(f.seen.VMs, vm)
	}
	for _, step := range []Step{StepCreate, StepBootData, StepPowerOn, StepDestroy} {
		f.seen.Tasks = append(f.seen.Tasks, [8][]Task{running(step), failed(step, 0), failed(step, time.Hour)}[r.IntN(8)]...)
	}
	if r.IntN(4) == 0 {
		f.seen.Leftovers = []string{"disk"}
	}
	return f
}

func TestNoSituationLeadsToAnUnsafeStep(t *testing.T) {
	r, taken := rand.New(rand.NewPCG(1, 14)), map[Step]bool{}
	for range 20_000 {
		f := randomFacts(r)
		mine := func(vm VM) bool {
			return vm.Owner == "me" || (vm.Owner == "" && vm.HasProviderID && f.machine.ProviderID != "")
		}
		creating := slices.Contains(f.seen.Tasks, Task{Step: StepCreate})
		up, down := planEnsure(f), planDelete(f)
		taken[up.step], taken[down.step] = true, true
		for broken, rule := range map[string]bool{
			"creates a second VM":           up.step == StepCreate && (creating || len(f.seen.VMs) > 0 || f.machine.ProviderID != ""),
			"takes another's VM":            up.vm != nil && !mine(*up.vm),
			"starts a VM with no boot data": up.step == StepPowerOn && up.vm.NeedsBootData,
			"starts a stopped VM unasked":   up.step == StepPowerOn && !up.vm.New && !f.machine.StartIfStopped,
			"is ready with work to do":      up.conditions.summary().Status == metav1.ConditionTrue && (up.step != "" || up.vm.New),
			"destroys another's VM":         down.step == StepDestroy && !mine(down.vm),
			"cleans up under a VM":          down.step == StepCleanUp && slices.ContainsFunc(f.seen.VMs, mine),
			"is deleted too soon":           down.reason == ReasonDeleted && (creating || len(f.seen.Leftovers) > 0 || slices.ContainsFunc(f.seen.VMs, mine)),
		} {
			if rule {
				t.Fatalf("it %s, given %+v", broken, f)
			}
		}
	}
	if len(taken) != 7 {
		t.Errorf("the situations led only to the steps %v", taken)
	}
}

func TestEveryMissingSourceIsNamed(t *testing.T) {
	f := situation("", nil)
	f.sourceErr = errors.Join(&Problem{Reason: "ImageNotFound", Message: "no image"}, &Problem{Reason: "NetworkNotFound", Message: "no network"})
	f.bootDataErr = errors.New("no Secret")
	p := planEnsure(f)
	if got := p.conditions.summary(); p.step != "" || got.Reason != "ImageNotFound" || got.Message != "no image; no network" {
		t.Errorf("got step %q and %+v", p.step, got)
	}
	if got := meta.FindStatusCondition(p.conditions, ConditionBootDataDelivered); !strings.Contains(got.Message, "no Secret") {
		t.Errorf("the boot data's condition is %+v", got)
	}
}
