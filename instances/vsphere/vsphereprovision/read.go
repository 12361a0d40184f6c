package vsphereprovision

import (
	"context"
	"fmt"

	"github.com/vmware/govmomi/property"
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
	res, err := property.DefaultCollector(c.client).RetrieveProperties(ctx, types.RetrieveProperties{SpecSet: []types.PropertyFilterSpec{{
		PropSet: properties, ObjectSet: []types.ObjectSpec{{Obj: root, Skip: new(false), SelectSet: steps}},
	}}})
	if err != nil {
		return nil, fmt.Errorf("reading %v: %w", root, err)
	}
	var present []types.ObjectContent
	for _, content := range res.Returnval {
		if len(content.MissingSet) == 0 {
			present = append(present, content)
			continue
		}
		// An object may go while it is read; only the root's going is news.
		missing := content.MissingSet[0]
		if _, gone := missing.Fault.Fault.(*types.ManagedObjectNotFound); !gone || translate.Key(content.Obj) == translate.Key(root) {
			return nil, fmt.Errorf("reading %s of %v: %w", missing.Path, content.Obj, soap.WrapVimFault(missing.Fault.Fault))
		}
	}
	return present, nil
}

func follow(name, kind, path string, then ...string) *types.TraversalSpec {
	s := &types.TraversalSpec{SelectionSpec: types.SelectionSpec{Name: name}, Type: kind, Path: path, Skip: new(false)}
	for _, next := range then {
		s.SelectSet = append(s.SelectSet, &types.SelectionSpec{Name: next})
	}
	return s
}

// load decodes the objects of one type.
func load[T mo.VirtualMachine | mo.Task](contents []types.ObjectContent, kind string) ([]T, error) {
	var all []T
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

func devicesOf(vm *mo.VirtualMachine) []types.BaseVirtualDevice {
	if vm.Config == nil {
		return nil
	}
	return vm.Config.Hardware.Device
}
