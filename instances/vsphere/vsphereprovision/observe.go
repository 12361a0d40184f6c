package vsphereprovision

import (
	"context"
	"fmt"
	"slices"
	"strings"

	"github.com/vmware/govmomi/vim25/mo"
	"github.com/vmware/govmomi/vim25/types"

	"github.com/providerkit/providerkit/instances"
	"github.com/providerkit/providerkit/instances/provision"
	"github.com/providerkit/providerkit/netconfig"
	"github.com/providerkit/providerkit/providerid"
)

// A sighting is one VM, as the driver and as this package read it.
type sighting struct {
	provision.VM
	tasks []stepTask
}

func (c call) observe(ctx context.Context) (seen provision.Observation, _ error) {
	key, err := c.key()
	if err != nil {
		return seen, err
	}
	found, err := c.identified(ctx, key)
	if err != nil {
		return seen, err
	}
	var tasks []stepTask
	// Once a known VM has its boot data, its clone is long over, and the rest of vCenter is of no interest.
	if key == "" || !slices.ContainsFunc(found, func(s sighting) bool { return c.isOurs(s) && !s.NeedsBootData }) {
		if tasks, err = c.clones(ctx); err != nil {
			return seen, err
		}
		// Again, for a clone that ended between the two reads.
		if found, seen.Unseen, err = c.everywhere(ctx, key, found); err != nil {
			return seen, err
		}
	}

	info := c.reader.Options().Info
	seen.Addresses = info.Addresses
	for _, s := range found {
		seen.VMs = append(seen.VMs, s.VM)
		if c.isOurs(s) {
			tasks = append(tasks, s.tasks...)
			if info.AddressesFor != nil {
				seen.Addresses = info.AddressesFor(instances.Node{Name: c.machine.Name}, s.Instance)
			}
		}
	}
	seen.Tasks, err = c.report(ctx, tasks)
	return seen, err
}

func (c call) isOurs(s sighting) bool {
	return s.Owner == c.machine.Owner || (s.Owner == "" && s.HasProviderID)
}

// isCopy reports whether a VM merely inherited the machine's mark: it has neither of its UUIDs. A new
// clone gets the benefit of the doubt, in case vCenter gave it another instance UUID.
func (c call) isCopy(s sighting, config *types.VirtualMachineConfigInfo) bool {
	return s.Owner == c.machine.Owner && !s.HasProviderID && (c.machine.ProviderID != "" || !s.New) &&
		config != nil && !strings.EqualFold(config.InstanceUuid, instanceUUID(c.machine.Owner))
}

// key returns the driver's key for the machine's providerID, or "".
func (c call) key() (string, error) {
	if c.machine.ProviderID == "" {
		return "", nil
	}
	id, err := providerid.Parse(c.machine.ProviderID)
	if err == nil {
		var parsed providerid.VSphere
		if parsed, err = providerid.ParseVSphere(id); err == nil {
			return parsed.UUID.String(), nil
		}
	}
	return "", problem(provision.ReasonInvalidSpec, "the machine's providerID is not a vSphere VM's: %v", err)
}

// add reads one VM, unless it has been read or has just been deleted. in is the driver's view, if that is at hand.
func (c call) add(ctx context.Context, key string, found []sighting, target ref, in *instances.Instance) ([]sighting, error) {
	if has(found, target.Value) {
		return found, nil
	}
	vm, tasks, err := c.readBusyVM(ctx, target, "name", "config.uuid", "config.instanceUuid", "config.template", "config.extraConfig",
		"config.guestId", "runtime.connectionState", "guest.toolsRunningStatus", "summary.quickStats")
	if err != nil || vm == nil {
		return found, err
	}
	if in, err = c.instance(ctx, vm, in); err != nil || in == nil {
		return found, err
	}
	s := sighting{VM: describe(vm, *in, c.machine.Owner)}
	s.HasProviderID = key != "" && hasKey(*in, key)
	if c.isCopy(s, vm.Config) {
		s.Owner = ""
	}
	s.tasks = lastTasks(s.VM, tasks)
	return append(found, s), nil
}

// instance asks the driver, so that a machine and its Node agree. It is nil if the VM has gone meanwhile.
func (c call) instance(ctx context.Context, vm *mo.VirtualMachine, known *instances.Instance) (*instances.Instance, error) {
	unreadable := &instances.Instance{Ref: vm.Self.Value, Name: vm.Name}
	// The driver may still know its UUID, but the mark is in the config, and it must not pass for unmarked.
	if vm.Config == nil {
		return unreadable, nil
	}
	uuid, err := providerid.ParseUUID(vm.Config.Uuid)
	if err != nil || uuid.IsZero() {
		return unreadable, nil
	}
	if known != nil {
		return known, nil
	}
	all, err := c.reader.Find(ctx, instances.Query{Key: uuid.String(), Ref: vm.Self.Value})
	if err != nil {
		return nil, err
	}
	if i := slices.IndexFunc(all, func(in instances.Instance) bool { return in.Ref == vm.Self.Value }); i >= 0 {
		return &all[i], nil
	}
	// The driver passes over a VM that shares its BIOS UUID with a likelier one.
	if still, err := c.readVM(ctx, vm.Self, "name"); err != nil || still == nil {
		return nil, err
	}
	return unreadable, nil
}

func describe(vm *mo.VirtualMachine, in instances.Instance, owner string) provision.VM {
	stage := option(vm.Config, stageKey)
	out := provision.VM{
		Instance: in, Owner: ownerOf(vm.Config, owner),
		NeedsBootData: stage == stageCloned, New: stage == stageCloned || stage == stageConfigured,
		HoldsBootData: (stage == stageStarted || stage == "") && booted(vm) && len(afterBoot(vm.Config)) > 0,
	}
	if state := vm.Runtime.ConnectionState; state != types.VirtualMachineConnectionStateConnected {
		out.Problems = append(out.Problems, provision.Problem{
			Condition: provision.ConditionVMCreated, Reason: ReasonDisconnected,
			Message: fmt.Sprintf("vCenter reports VM %q as %s; check its host and datastore", vm.Name, state),
		})
	}
	if vm.Config != nil && vm.Config.Template {
		out.Problems = append(out.Problems, convertedToTemplate(vm.Name))
	}
	reports := slices.ContainsFunc(in.NICs, func(nic netconfig.NIC) bool { return len(nic.Addresses) > 0 })
	if !reports && (vm.Guest == nil || vm.Guest.ToolsRunningStatus != string(types.VirtualMachineToolsRunningStatusGuestToolsRunning)) {
		out.Problems = append(out.Problems, provision.Problem{
			Condition: provision.ConditionAddressesReported, Reason: ReasonToolsNotRunning,
			Message: "VMware Tools is not running: the guest is still booting, or its image lacks open-vm-tools",
		})
	}
	return out
}

func convertedToTemplate(name string) provision.Problem {
	return provision.Problem{
		Condition: provision.ConditionVMCreated, Reason: ReasonConvertedToTemplate,
		Message: fmt.Sprintf("VM %q has been made a template, and is left alone; convert it back or remove it", name),
	}
}
