package vsphereprovision

import (
	"context"
	"fmt"
	"slices"

	"github.com/vmware/govmomi/object"
	"github.com/vmware/govmomi/vim25/methods"
	"github.com/vmware/govmomi/vim25/mo"
	"github.com/vmware/govmomi/vim25/soap"
	"github.com/vmware/govmomi/vim25/types"

	"github.com/providerkit/providerkit/instances/vsphere/internal/connect"
	"github.com/providerkit/providerkit/instances/vsphere/internal/translate"
)

type ref = types.ManagedObjectReference

const typeVM = translate.TypeVM

var taskProperties = types.PropertySpec{Type: "Task", PathSet: []string{
	"info.descriptionId", "info.state", "info.entity", "info.error", "info.queueTime", "info.completeTime", "info.eventChainId", "info.activationId",
}}

// retrieve reads root and what steps lead to. A property that vCenter withholds is an error, never a blank.
func (c call) retrieve(ctx context.Context, root ref, properties []types.PropertySpec, steps ...types.BaseSelectionSpec) ([]types.ObjectContent, error) {
	all, err := c.collect(ctx, root, properties, steps)
	if err != nil {
		return nil, err
	}
	var present []types.ObjectContent
	for _, content := range all {
		if len(content.MissingSet) == 0 {
			present = append(present, content)
			continue
		}
		// An object may go while it is read; only the root's going is news.
		missing := content.MissingSet[0]
		if _, gone := missing.Fault.Fault.(*types.ManagedObjectNotFound); !gone || translate.Key(content.Obj) == translate.Key(root) {
			return nil, withheld(content.Obj, missing)
		}
	}
	return present, nil
}

// browse is retrieve for the inventory, where an object that the account has no right to is left out.
func (c call) browse(ctx context.Context, root ref, properties []types.PropertySpec, steps ...types.BaseSelectionSpec) (visible []types.ObjectContent, _ error) {
	all, err := c.collect(ctx, root, properties, steps)
	if err != nil {
		return nil, err
	}
	for _, content := range all {
		for _, missing := range content.MissingSet {
			switch missing.Fault.Fault.(type) {
			case *types.NoPermission, *types.ManagedObjectNotFound:
			default:
				return nil, withheld(content.Obj, missing)
			}
		}
		if len(content.PropSet) > 0 {
			visible = append(visible, content)
		}
	}
	return visible, nil
}

func treeOf(contents []types.ObjectContent) translate.Tree {
	tree := translate.Tree{}
	for _, content := range contents {
		tree.Add(content)
	}
	return tree
}

func (c call) collect(ctx context.Context, root ref, properties []types.PropertySpec, steps []types.BaseSelectionSpec) (all []types.ObjectContent, _ error) {
	specs := []types.PropertyFilterSpec{{PropSet: properties, ObjectSet: []types.ObjectSpec{{Obj: root, Skip: types.New(false), SelectSet: steps}}}}
	if err := connect.Retrieve(ctx, c.client, specs, func(content types.ObjectContent) { all = append(all, content) }); err != nil {
		return nil, fmt.Errorf("reading %v: %w", root, err)
	}
	return all, nil
}

func withheld(object ref, missing types.MissingProperty) error {
	if missing.Fault.Fault == nil {
		return fmt.Errorf("reading %s of %v: %s", missing.Path, object, cause(&missing.Fault))
	}
	return fmt.Errorf("reading %s of %v: %w", missing.Path, object, soap.WrapVimFault(missing.Fault.Fault))
}

func follow(name, kind, path string, then ...string) *types.TraversalSpec {
	s := &types.TraversalSpec{SelectionSpec: types.SelectionSpec{Name: name}, Type: kind, Path: path, Skip: types.New(false)}
	for _, next := range then {
		s.SelectSet = append(s.SelectSet, &types.SelectionSpec{Name: next})
	}
	return s
}

// load decodes the objects of one type.
func load[T mo.VirtualMachine | mo.Task | mo.Datastore](contents []types.ObjectContent, kind string) (all []T, err error) {
	defer connect.Recover(&err)
	for _, content := range contents {
		if content.Obj.Type != kind {
			continue
		}
		var one T
		if err := mo.LoadObjectContent([]types.ObjectContent{content}, &one); err != nil {
			return nil, err
		}
		all = append(all, one)
	}
	return all, nil
}

// readVM returns nil if vCenter says that the VM has been deleted.
func (c call) readVM(ctx context.Context, vm ref, paths ...string) (*mo.VirtualMachine, error) {
	found, _, err := c.read(ctx, vm, []types.PropertySpec{{Type: typeVM, PathSet: paths}})
	return found, err
}

// readBusyVM is readVM with the VM's recent tasks.
func (c call) readBusyVM(ctx context.Context, vm ref, paths ...string) (*mo.VirtualMachine, []mo.Task, error) {
	return c.read(ctx, vm, []types.PropertySpec{{Type: typeVM, PathSet: paths}, taskProperties}, follow("tasks", typeVM, "recentTask"))
}

func (c call) read(ctx context.Context, vm ref, properties []types.PropertySpec, steps ...types.BaseSelectionSpec) (*mo.VirtualMachine, []mo.Task, error) {
	contents, err := c.retrieve(ctx, vm, properties, steps...)
	if fault, ok := connect.AsFault[*types.ManagedObjectNotFound](err); ok && translate.Key(fault.Obj) == translate.Key(vm) {
		return nil, nil, nil
	}
	if err != nil {
		return nil, nil, err
	}
	vms, err := load[mo.VirtualMachine](contents, typeVM)
	if err != nil {
		return nil, nil, err
	}
	if len(vms) == 0 {
		return nil, nil, fmt.Errorf("reading %v: the reply leaves it out", vm)
	}
	tasks, err := load[mo.Task](contents, "Task")
	return &vms[0], tasks, err
}

func (c call) byUUID(ctx context.Context, uuid string, instance bool) ([]ref, error) {
	res, err := methods.FindAllByUuid(ctx, c.client, &types.FindAllByUuid{
		This: *c.client.ServiceContent.SearchIndex, Uuid: uuid, VmSearch: true, InstanceUuid: &instance,
	})
	if err != nil {
		return nil, fmt.Errorf("searching for UUID %s: %w", uuid, err)
	}
	return res.Returnval, nil
}

func (c call) readSnapshot(ctx context.Context, snapshot ref) (_ *types.VirtualMachineConfigInfo, err error) {
	defer connect.Recover(&err)
	var read mo.VirtualMachineSnapshot
	err = object.NewCommon(c.client, snapshot).Properties(ctx, snapshot, []string{"config.hardware.device"}, &read)
	return &read.Config, err
}

func (c call) readBacking(ctx context.Context, network ref) (_ types.BaseVirtualDeviceBackingInfo, err error) {
	defer connect.Recover(&err)
	return object.NewReference(c.client, network).(object.NetworkReference).EthernetCardBackingInfo(ctx)
}

// devicesOf leaves out a device of a type that govmomi does not know, which it decodes as nil.
func devicesOf(config *types.VirtualMachineConfigInfo) []types.BaseVirtualDevice {
	if config == nil {
		return nil
	}
	return slices.DeleteFunc(slices.Clone(config.Hardware.Device), func(d types.BaseVirtualDevice) bool { return d == nil })
}
