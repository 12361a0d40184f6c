package provisiontest

import (
	"github.com/providerkit/providerkit/instances/instancestest"
	"github.com/providerkit/providerkit/instances/provision"
)

// A Rig is a simulated platform, as the conformance suite needs it. The suite's tests run one at a time,
// each with VM names of its own. A Rig may also be a [TaskRig], a [DiskRig] and a [SightRig].
type Rig interface {
	// NewProvisioner returns one for a spec that works. The suite calls it for every pass, so it should
	// be cheap, and reuse a driver.
	NewProvisioner() (*provision.Provisioner, error)
	// SetSource takes away the template or image that the spec names, or puts it back.
	SetSource(present bool) error
	// Settle is called between passes. It lets the platform catch up: tasks end, what was asked for is
	// made or removed, and each running guest reports an address.
	Settle() error
	// Objects lists all that exists for VMs of that name, such as the VM, its disks and its Secret.
	// A second VM must make the list longer.
	Objects(name string) ([]string, error)

	// AddUnmarkedVM makes a running VM that reports an address, as some other tool would have.
	AddUnmarkedVM(name string) (providerID string, err error)
	// StopVM and DestroyVM do so as an operator would.
	StopVM(name string) error
	DestroyVM(name string) error

	// Faults returns what stands in front of every request of a provisioner, and of no other.
	Faults() *instancestest.Faults
}

// A TaskRig is a [Rig] whose platform creates VMs in tasks. The suite then tests those too.
type TaskRig interface {
	Rig

	// HoldCreates keeps the creations that start from now on running, whatever Settle does, until
	// release is called. With a failure they then fail, with that text in their cause.
	HoldCreates() (release func(failure string))
}

// A DiskRig is a [Rig] whose VMs can be given more disks. The suite then checks that those survive.
type DiskRig interface {
	Rig

	// AttachDisk attaches a disk of someone else's to a VM, as an operator would. The function that it
	// returns removes the disk, and fails if it is already gone. Objects must not list it.
	AttachDisk(vm string) (remove func() error, err error)
}

// A SightRig is a [Rig] whose account can lose its rights. The suite then checks that nothing seems gone.
type SightRig interface {
	Rig

	// Hide takes away the provisioners' right to see a VM and the place that holds it, until restore is called.
	Hide(vm string) (restore func(), err error)
}
