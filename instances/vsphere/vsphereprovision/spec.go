package vsphereprovision

import (
	"errors"
	"fmt"
	"slices"
	"strings"
	"unicode/utf8"

	"github.com/providerkit/providerkit/instances/provision"
)

// A Spec describes the VM to clone. Only Template is always required, and the Spec can be a field of a CRD.
//
// An object is given by its name, its inventory path, enough of the path's end to tell it from others,
// or its managed object ID. Failing those, it is read as govmomi's finder would read it, such as
// a pattern or an NSX segment's ID. A change does nothing to a VM that exists.
type Spec struct {
	// Template is the name, path, instance UUID or BIOS UUID of a template or VM.
	// A relative path starts at the datacenter's VM folder.
	Template string `json:"template"`
	// Linked asks for a linked clone, which needs a snapshot, and whose disk cannot grow.
	Linked bool `json:"linked,omitempty"`
	// Snapshot names the one that a linked clone starts from: the current one by default.
	Snapshot string `json:"snapshot,omitempty"`

	// Datacenter is needed if the driver has several.
	Datacenter string `json:"datacenter,omitempty"`
	// Folder is the datacenter's VM folder by default.
	Folder string `json:"folder,omitempty"`
	// ResourcePool is a pool, or a cluster or standalone host for its root pool.
	// It is needed if the datacenter has several clusters or standalone hosts.
	ResourcePool string `json:"resourcePool,omitempty"`
	// Datastore is a datastore, or a datastore cluster, in which Storage DRS then chooses. By default it is
	// the template's or, with a StoragePolicy, the cluster's emptiest that meets it.
	Datastore string `json:"datastore,omitempty"`
	// StoragePolicy is the name or ID of one for the VM and its disks: the datastore's own by default.
	StoragePolicy string `json:"storagePolicy,omitempty"`
	// Networks replaces the template's NICs with one vmxnet3 NIC on each, in this order.
	Networks []string `json:"networks,omitempty"`

	// CPUs is the template's by default.
	CPUs int32 `json:"cpus,omitempty"`
	// MemoryMiB is the template's by default.
	MemoryMiB int64 `json:"memoryMiB,omitempty"`
	// DiskGiB grows the template's first disk.
	DiskGiB int32 `json:"diskGiB,omitempty"`
	// DataDisks are added after the template's, and are destroyed with the VM.
	DataDisks []DataDisk `json:"dataDisks,omitempty"`
}

// A DataDisk is blank. SizeGiB is required.
type DataDisk struct {
	SizeGiB int32 `json:"sizeGiB"`
	// Provisioning is "Thin", the default, or "Thick" or "EagerlyZeroed" to take all of the space at once.
	Provisioning string `json:"provisioning,omitempty"`
}

const thin, thick, eagerlyZeroed = "Thin", "Thick", "EagerlyZeroed"

// DeepCopyInto is what the generated code of a CRD's type calls.
func (s *Spec) DeepCopyInto(out *Spec) {
	*out = *s
	out.Networks, out.DataDisks = slices.Clone(s.Networks), slices.Clone(s.DataDisks)
}

// The reasons that vSphere adds to those of package provision.
const (
	ReasonTemplateNotFound      = "TemplateNotFound"
	ReasonSnapshotNotFound      = "SnapshotNotFound"
	ReasonDatacenterNotFound    = "DatacenterNotFound"
	ReasonFolderNotFound        = "FolderNotFound"
	ReasonResourcePoolNotFound  = "ResourcePoolNotFound"
	ReasonDatastoreNotFound     = "DatastoreNotFound"
	ReasonNetworkNotFound       = "NetworkNotFound"
	ReasonStoragePolicyNotFound = "StoragePolicyNotFound"
	ReasonNoPlacement           = "NoPlacement" // Storage DRS is off, or finds no room

	ReasonDisconnected        = "Disconnected"        // vCenter has lost touch with the VM's host or files
	ReasonConvertedToTemplate = "ConvertedToTemplate" // the VM is neither started nor destroyed
	ReasonToolsNotRunning     = "ToolsNotRunning"     // so the guest reports no address
)

const nameLimit = 80

func (s Spec) validate(name string) error {
	var faults []error
	refuse := func(wrong bool, format string, args ...any) {
		if wrong {
			faults = append(faults, problem(provision.ReasonInvalidSpec, format, args...))
		}
	}
	refuse(s.Template == "", "the spec names no template")
	refuse(s.Snapshot != "" && !s.Linked, "the spec names a snapshot, which only a linked clone uses")
	refuse(s.CPUs < 0 || s.MemoryMiB < 0 || s.DiskGiB < 0, "the spec's CPUs, memory or disk is negative")
	refuse(s.MemoryMiB%4 != 0, "the spec's memory of %d MiB is not a multiple of 4", s.MemoryMiB)
	refuse(slices.Contains(s.Networks, ""), "one of the spec's networks has no name")
	for i, d := range s.DataDisks {
		refuse(d.SizeGiB <= 0, "data disk %d has no size", i)
		refuse(!slices.Contains([]string{"", thin, thick, eagerlyZeroed}, d.Provisioning), "data disk %d has the provisioning %q; want Thin, Thick or EagerlyZeroed", i, d.Provisioning)
	}
	refuse(utf8.RuneCountInString(name) > nameLimit, "the VM's name is longer than vSphere's limit of %d characters", nameLimit)
	refuse(strings.ContainsAny(name, `%/\`), `the VM's name %q has a %%, / or \, which vSphere would change`, name)
	return errors.Join(faults...)
}

func problem(reason, format string, args ...any) error {
	return &provision.Problem{Reason: reason, Message: fmt.Sprintf(format, args...)}
}

func isProblem(err error) bool {
	return errors.As(err, new(*provision.Problem))
}
