package vsphereprovision

import (
	"context"
	"fmt"
	"path"
	"regexp"
	"slices"
	"strings"

	"github.com/vmware/govmomi/object"
	"github.com/vmware/govmomi/vim25/mo"
	"github.com/vmware/govmomi/vim25/types"
)

// Destroying a VM deletes every disk that is attached to it, so each that the clone did not make is
// detached first. This file tells them apart.

type disk struct{ *types.VirtualDisk }

func disksOf(devices object.VirtualDeviceList) (all []disk) {
	for _, device := range devices {
		if d, ok := device.(*types.VirtualDisk); ok {
			all = append(all, disk{d})
		}
	}
	return all
}

// backing is empty for a raw device, which is never a clone's.
func (d disk) backing() (file, uuid string, shareable bool) {
	independent := func(mode string) bool { return strings.HasPrefix(mode, "independent") }
	switch b := d.Backing.(type) {
	case *types.VirtualDiskFlatVer2BackingInfo:
		return b.FileName, b.Uuid, independent(b.DiskMode) || b.Sharing == string(types.VirtualDiskSharingSharingMultiWriter)
	case *types.VirtualDiskSeSparseBackingInfo:
		return b.FileName, b.Uuid, independent(b.DiskMode)
	case *types.VirtualDiskSparseVer2BackingInfo:
		return b.FileName, b.Uuid, independent(b.DiskMode)
	}
	return "", "", true
}

// id survives a snapshot and a move to another datastore, which the file's name does not.
// The UUID alone would not do, since clones of one template can share it.
func (d disk) id() string {
	_, uuid, _ := d.backing()
	return fmt.Sprintf("%d=%s", d.Key, uuid)
}

// volume reports whether d is a first-class disk, as a PersistentVolume is.
func (d disk) volume() bool { return d.VDiskId != nil && d.VDiskId.Id != "" }

func (d disk) bytes() int64 { return max(d.CapacityInBytes, d.CapacityInKB<<10) }

var fileSuffix = regexp.MustCompile(`(-\d{6})?\.(vmdk|vmx)$`)

// split returns a file's directory, and its name without a snapshot's number or the extension.
func split(file string) (directory, stem string) {
	var p object.DatastorePath
	p.FromString(file)
	return path.Dir(p.Path), fileSuffix.ReplaceAllString(path.Base(p.Path), "")
}

// localDisks returns those that lie where a clone puts them: in a directory named as the VM's own.
func localDisks(config *types.VirtualMachineConfigInfo) []disk {
	home, _ := split(config.Files.VmPathName)
	return slices.DeleteFunc(disksOf(devicesOf(config)), func(d disk) bool {
		file, _, _ := d.backing()
		directory, _ := split(file)
		return d.volume() || file == "" || directory != home
	})
}

// recordDisks returns the value of disksKey for a clone that has not yet run. It is never empty,
// which vSphere would take for a removal.
func recordDisks(config *types.VirtualMachineConfigInfo) string {
	return "[" + strings.Join(ids(localDisks(config)), ",") + "]"
}

func ids(disks []disk) (all []string) {
	for _, d := range disks {
		all = append(all, d.id())
	}
	return all
}

// ownDisks returns the IDs of the disks that go with the VM.
func (c call) ownDisks(ctx context.Context, config *types.VirtualMachineConfigInfo) ([]string, error) {
	marked, local := ownerOf(config, c.machine.Owner) == c.machine.Owner, localDisks(config)
	switch record := option(config, disksKey); {
	case marked && option(config, stageKey) == stageCloned: // any record is the template's
		return ids(local), nil
	case marked && record != "":
		return strings.Split(strings.Trim(record, "[]"), ","), nil
	}
	var src source
	if len(local) > 1 {
		cat, err := c.readCatalog(ctx, c.templateTypes()...)
		if err == nil {
			err = c.readTemplate(ctx, cat, &src)
		}
		if err != nil && !isProblem(err) {
			return nil, err
		}
	}
	return ids(beyondDoubt(config, disksOf(src.devices), marked)), nil
}

// beyondDoubt serves a VM that has no record. It returns the system disk, and those that match the template's.
func beyondDoubt(config *types.VirtualMachineConfigInfo, template []disk, marked bool) []disk {
	_, name := split(config.Files.VmPathName)
	all, local := disksOf(devicesOf(config)), localDisks(config)
	return slices.DeleteFunc(slices.Clone(local), func(d disk) bool {
		file, _, shareable := d.backing()
		_, stem := split(file)
		// A clone's system disk has the VM's name. Where another tool left that name free, a later disk takes it.
		first := !slices.ContainsFunc(all, func(other disk) bool { return other.Key < d.Key && !other.volume() })
		system := (stem == name && (marked || first)) || (len(local) == 1 && first)
		copied := slices.ContainsFunc(template, func(t disk) bool { return t.Key == d.Key && t.bytes() == d.bytes() })
		own := (marked && copied) || (!shareable && (system || copied))
		return !own
	})
}

func foreignDisks(config *types.VirtualMachineConfigInfo, own []string) []disk {
	return slices.DeleteFunc(disksOf(devicesOf(config)), func(d disk) bool { return !d.volume() && slices.Contains(own, d.id()) })
}

// snapshotsHold reports whether a snapshot has another's disk, which would go with the VM even if detached.
func (c call) snapshotsHold(ctx context.Context, vm *mo.VirtualMachine, own []string) (bool, error) {
	if vm.Snapshot == nil {
		return false, nil
	}
	for _, snapshot := range snapshots("", vm.Snapshot.RootSnapshotList) {
		config, err := c.readSnapshot(ctx, snapshot.Snapshot)
		if err != nil || len(foreignDisks(config, own)) > 0 {
			return err == nil, err
		}
	}
	return false, nil
}
