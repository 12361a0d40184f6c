package kubevirtprovision

import (
	"context"
	"slices"
	"strings"
	"time"

	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"
	virtv1 "kubevirt.io/api/core/v1"

	"github.com/providerkit/providerkit/instances/provision"
)

// destroy first marks what came with the VM, since nothing else will tell once the VM is gone.
func (p platform) destroy(ctx context.Context, vm *virtv1.VirtualMachine, owner string) error {
	all, err := vms.list(ctx, p.Config, p.Namespace, "")
	if err != nil {
		return err
	}
	shared := usedBy(slices.DeleteFunc(all, func(other *virtv1.VirtualMachine) bool { return other.UID == vm.UID }))
	var doomed []string
	for _, part := range partsOf(vm, owner) {
		if shared[part] {
			continue
		}
		ours, err := p.take(ctx, vm, part, owner)
		if err != nil {
			return err
		}
		if ours && part.kind == pvcs.kind {
			doomed = append(doomed, part.name)
		}
	}
	if err := p.listForRemoval(ctx, vm, doomed); err != nil {
		return err
	}
	return vms.remove(ctx, p.Config, vm)
}

// listForRemoval covers a PVC that Harvester is making just now, and overrules an older list.
func (p platform) listForRemoval(ctx context.Context, vm *virtv1.VirtualMachine, claims []string) error {
	var ch change
	ch.Metadata.Annotations = map[string]string{removedAnnotation: strings.Join(claims, ",")}
	err := vms.patch(ctx, p.Config, vm, ch)
	// Admission can refuse every change to a broken VM, which must still be deletable. The marks then suffice.
	if listsOnly(vm, claims) && (refused(err) || apierrors.IsInternalError(err)) {
		return nil
	}
	return err
}

// listsOnly reports whether Harvester would delete no PVC with vm but these.
func listsOnly(vm *virtv1.VirtualMachine, claims []string) bool {
	for name := range strings.SplitSeq(vm.Annotations[removedAnnotation], ",") {
		if name = strings.TrimSpace(name); name != "" && !slices.Contains(claims, name) {
			return false
		}
	}
	return true
}

// A part is a PVC or a Secret in the VMs' namespace.
type part struct {
	kind kind
	name string
}

// partsOf returns what was made with vm, and not what was attached to it later.
func partsOf(vm *virtv1.VirtualMachine, owner string) []part {
	var parts []part
	spec, adopted := templateOf(vm), ownerOf(vm) == ""
	claims, _ := claimTemplates(vm) // if they cannot be read, only PVCs that bear the mark go
	for _, claim := range claims {
		// Harvester's UI writes a template for an existing volume too, so one alone does not show who made the PVC.
		builtIn := strings.HasPrefix(claim.Name, vm.Name+"-") &&
			slices.ContainsFunc(spec.Volumes, func(v virtv1.Volume) bool { return claimOf(v) == claim.Name && !hotplugged(v) })
		if validName(claim.Name) && (ownerOf(&claim) == owner || (adopted && builtIn)) {
			parts = append(parts, part{pvcs.kind, claim.Name})
		}
	}
	if name := secretName(vm.Name); adopted && slices.Contains(secretsOf(spec), name) {
		parts = append(parts, part{secrets.kind, name})
	}
	return parts
}

func usedBy(all []*virtv1.VirtualMachine) map[part]bool {
	used := map[part]bool{}
	for _, vm := range all {
		for _, v := range templateOf(vm).Volumes {
			used[part{pvcs.kind, claimOf(v)}] = true
		}
		for _, name := range secretsOf(templateOf(vm)) {
			used[part{secrets.kind, name}] = true
		}
	}
	return used
}

// clockSkew allows for API servers whose clocks differ.
const clockSkew = 10 * time.Second

// take marks a part, unless it is another's, or is a PVC that was there before the VM.
func (p platform) take(ctx context.Context, vm *virtv1.VirtualMachine, part part, owner string) (ours bool, err error) {
	object, err := kindOf[metav1.PartialObjectMetadata]{part.kind}.get(ctx, p.Config, p.local(part.name))
	if err != nil || object == nil {
		return err == nil, err
	}
	if present := ownerOf(object); present != "" {
		return present == owner, nil
	}
	if part.kind == pvcs.kind && vm.CreationTimestamp.Sub(object.CreationTimestamp.Time) > clockSkew {
		return false, nil
	}
	var (
		marks metav1.ObjectMeta
		ch    change
	)
	stamp(&marks, part.name, owner)
	ch.Metadata.Labels, ch.Metadata.Annotations = marks.Labels, marks.Annotations
	return true, part.kind.patch(ctx, p.Config, object, ch)
}

// A leftover is an object of a machine that has no VM.
type leftover struct {
	kind
	object metav1.Object
}

// leftovers also returns a VMI that holds the machine's name and is not the machine's.
func (p platform) leftovers(ctx context.Context, m provision.Machine, id identity) (left []leftover, stranger *virtv1.VirtualMachineInstance, _ error) {
	vmi, err := vmis.get(ctx, p.Config, p.local(m.Name))
	if err != nil {
		return nil, nil, err
	}
	// A guest can outlive its VM, and holds its address until it ends.
	if vmi != nil && (ownerOf(vmi) == m.Owner || (ownerOf(vmi) == "" && parentOf(vmi) != "" && id.names(parentOf(vmi), vmi.Name))) {
		left = append(left, leftover{vmis.kind, vmi})
	} else {
		stranger = vmi
	}
	for _, k := range []kind{secrets.kind, pvcs.kind} {
		objects, err := kindOf[metav1.PartialObjectMetadata]{k}.list(ctx, p.Config, p.Namespace, selector(m.Owner))
		if err != nil {
			return nil, nil, err
		}
		for _, object := range objects {
			if ownerOf(object) == m.Owner {
				left = append(left, leftover{k, object})
			}
		}
	}
	if len(left) == 0 {
		return nil, stranger, nil
	}
	all, err := vms.list(ctx, p.Config, p.Namespace, "")
	if err != nil {
		return nil, nil, err
	}
	used := usedBy(all)
	return slices.DeleteFunc(left, func(l leftover) bool {
		if l.kind == vmis.kind {
			return slices.ContainsFunc(all, func(vm *virtv1.VirtualMachine) bool { return vm.UID == parentOf(vmi) })
		}
		return used[part{l.kind, l.object.GetName()}]
	}), stranger, nil
}

func parentOf(vmi *virtv1.VirtualMachineInstance) types.UID {
	if parent := metav1.GetControllerOf(vmi); parent != nil {
		return parent.UID
	}
	return ""
}

func (p platform) cleanUp(ctx context.Context, m provision.Machine) error {
	id, err := identityOf(m)
	if err != nil {
		return err
	}
	left, _, err := p.leftovers(ctx, m, id)
	if err != nil {
		return err
	}
	for _, l := range left {
		if l.object.GetDeletionTimestamp() != nil {
			continue
		}
		if err := l.remove(ctx, p.Config, l.object); err != nil {
			return err
		}
	}
	return nil
}
