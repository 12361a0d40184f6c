package kubevirtprovision_test

import (
	"context"
	"encoding/json"
	"fmt"
	"slices"
	"strings"
	"time"

	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/client-go/dynamic"
	virtv1 "kubevirt.io/api/core/v1"

	"github.com/providerkit/providerkit/instances/kubevirt/kubevirtprovision"
	"github.com/providerkit/providerkit/instances/kubevirt/kubevirttest"
	"github.com/providerkit/providerkit/instances/provision"
)

// attach adds a disk as an operator would, with a template from which Harvester makes the PVC.
func (r *rig) attach(claim string, hotplug bool) { r.attachTo("web", claim, hotplug) }

func (r *rig) attachTo(vm, claim string, hotplug bool) {
	r.t.Helper()
	templates := strings.TrimSuffix(get[virtv1.VirtualMachine](r, vms, vm).Annotations["harvesterhci.io/volumeClaimTemplates"], "]") + fmt.Sprintf(
		`, {"metadata": {"name": %q}, "spec": {"accessModes": ["ReadWriteMany"], "resources": {"requests": {"storage": "1Gi"}}}}]`, claim)
	text, err := json.Marshal(templates)
	r.must(err)
	r.patch(vms, vm, fmt.Sprintf(`[
		{"op": "add", "path": "/metadata/annotations/harvesterhci.io~1volumeClaimTemplates", "value": %s},
		{"op": "add", "path": "/spec/template/spec/volumes/-", "value": {"name": %[2]q, "persistentVolumeClaim": {"claimName": %[2]q, "hotpluggable": %[3]t}}}]`,
		text, claim, hotplug))
	r.must(r.Settle())
}

// copyVM makes "copy" as kubectl get and apply would, with the marks and volumes of "web".
func (r *rig) copyVM() {
	r.t.Helper()
	vm, err := r.in(vms).Get(r.t.Context(), "web", metav1.GetOptions{})
	r.must(err)
	vm.SetName("copy")
	vm.SetResourceVersion("")
	_, err = r.in(vms).Create(r.t.Context(), vm, metav1.CreateOptions{})
	r.must(err, r.Settle())
}

func sharedWithCopy(r *rig) {
	r.up()
	claim := r.claimName(0)
	r.copyVM()
	r.equal(r.ensure().Ready, true)
	r.down()
	r.wantLeft("PersistentVolumeClaim "+claim, "Secret web-cloud-init", "VirtualMachine copy", "VirtualMachineInstance copy")
	r.equal(get[corev1.PersistentVolumeClaim](r, pvcs, claim).DeletionTimestamp == nil, true)
}

// interposed runs before between a pass's observation and its step.
type interposed struct {
	provision.Platform
	before func()
}

func (i interposed) Do(ctx context.Context, a provision.Action) error {
	i.before()
	return i.Platform.Do(ctx, a)
}

// withVMs is a client whose calls about VMs go through wrap.
type withVMs struct {
	dynamic.Interface
	wrap func(dynamic.ResourceInterface) dynamic.ResourceInterface
}

type wrappedVMs struct {
	dynamic.NamespaceableResourceInterface
	wrap func(dynamic.ResourceInterface) dynamic.ResourceInterface
}

func (w withVMs) Resource(r schema.GroupVersionResource) dynamic.NamespaceableResourceInterface {
	if r == vms {
		return wrappedVMs{w.Interface.Resource(r), w.wrap}
	}
	return w.Interface.Resource(r)
}

func (w wrappedVMs) Namespace(name string) dynamic.ResourceInterface {
	return w.wrap(w.NamespaceableResourceInterface.Namespace(name))
}

// frozen refuses each write, as a webhook would.
type frozen struct{ dynamic.ResourceInterface }

func freeze(r dynamic.ResourceInterface) dynamic.ResourceInterface { return frozen{r} }

func (frozen) Patch(context.Context, string, types.PatchType, []byte, metav1.PatchOptions, ...string) (*unstructured.Unstructured, error) {
	return nil, errDenied
}

func (frozen) Create(context.Context, *unstructured.Unstructured, metav1.CreateOptions, ...string) (*unstructured.Unstructured, error) {
	return nil, errDenied
}

var errDenied = &apierrors.StatusError{ErrStatus: metav1.Status{Code: 500, Message: `admission webhook "validator.harvesterhci.io" denied the request: over quota`}}

// postdated says that an object was made an hour later than it was, which no write can bring about.
type postdated struct{ dynamic.ResourceInterface }

func postdate(r dynamic.ResourceInterface) dynamic.ResourceInterface { return postdated{r} }

func (p postdated) Get(ctx context.Context, name string, opts metav1.GetOptions, _ ...string) (*unstructured.Unstructured, error) {
	object, err := p.ResourceInterface.Get(ctx, name, opts)
	if err == nil {
		object.SetCreationTimestamp(metav1.NewTime(object.GetCreationTimestamp().Add(time.Hour)))
	}
	return object, err
}

var ownershipTests = map[string]func(*rig){
	"adoption leaves the VM's spec alone, and deletion spares lookalikes and guest volumes": func(r *rig) {
		r.adopt()
		r.attach("pvc-of-a-pod", true)
		_, err := r.AddUnmarkedVM("web-disk-0") // all its objects have web's prefix
		r.must(err)
		generation, claim := r.vm().Generation, r.claimName(0)
		r.up()
		r.equal(r.vm().Generation, generation)
		want := slices.DeleteFunc(r.everything(), func(o string) bool {
			_, name, _ := strings.Cut(o, " ")
			return name == "web" || name == "web-cloud-init" || name == claim
		})
		r.equal(len(want), 5)
		r.down()
		r.wantLeft(want...)
	},
	"a VM is adopted under another name, and by an ID in any spelling": func(r *rig) {
		r.adopt()
		for _, id := range []string{"harvester://web", "harvester://" + strings.ToUpper(string(r.vm().UID))} {
			r.machine.Name, r.machine.ProviderID = "other", id
			r.equal(r.up().ProviderID, id)
		}
		r.down()
		r.wantLeft()
	},
	"a VM that admission lets nobody change is still deleted": func(r *rig) {
		r.adopt()
		r.cfg.Client = withVMs{r.cfg.Client, freeze}
		r.down()
		r.wantLeft()
	},
	"such a VM waits only while it lists another's PVC for removal": func(r *rig) {
		r.up()
		r.cfg.Client = withVMs{r.cfg.Client, freeze}
		const list = `{"metadata": {"annotations": {"harvesterhci.io/removedPersistentVolumeClaims": %q}}}`
		r.patch(vms, "web", fmt.Sprintf(list, r.claimName(0)+", theirs"))
		r.equal(r.delete().Condition.Reason == kubevirtprovision.ReasonRefused && r.vm().DeletionTimestamp == nil, true)
		r.patch(vms, "web", fmt.Sprintf(list, r.claimName(0)))
		r.down()
		r.wantLeft()
	},
	"a volume that the UI attached to an adopted VM stays": func(r *rig) {
		r.adopt()
		r.attach("database", false)
		r.down()
		r.wantLeft("PersistentVolumeClaim database")
	},
	"a disk that is older than the adopted VM stays": func(r *rig) {
		r.adopt()
		claim := r.claimName(0)
		r.cfg.Client = withVMs{r.cfg.Client, postdate}
		r.down()
		r.wantLeft("PersistentVolumeClaim " + claim)
	},
	"a disk that was added later outlives our VM": func(r *rig) {
		r.spec.Disks = append(r.spec.Disks, kubevirtprovision.Disk{Size: size})
		r.up()
		r.attach("web-disk-2-later", false)
		r.patch(vms, "web", `{"metadata": {"annotations": {"harvesterhci.io/removedPersistentVolumeClaims": "web-disk-2-later"}}}`)
		r.down()
		r.wantLeft("PersistentVolumeClaim web-disk-2-later")
	},
	"a copy does not inherit the mark, and keeps what it uses": sharedWithCopy,
	"what an adopted VM shares with another stays": func(r *rig) {
		r.adopt()
		sharedWithCopy(r)
	},
	"an adopted VM's PVC with another's mark stays": func(r *rig) {
		r.adopt()
		claim := r.claimName(0)
		r.patch(pvcs, claim, `{"metadata": {"annotations": {"provision.providerkit/owner": "{\"version\": 2}"}}}`)
		r.down()
		r.wantLeft("PersistentVolumeClaim " + claim)
	},
	"a PVC that was made without the template's mark goes too": func(r *rig) {
		r.up()
		r.patch(pvcs, r.claimName(0), `{"metadata": {"labels": null, "annotations": null}}`)
		r.down()
		r.wantLeft()
	},
	"another's Secret is neither overwritten nor deleted": func(r *rig) {
		_, err := r.core.CoreV1().Secrets(r.Namespace()).Create(r.t.Context(),
			&corev1.Secret{ObjectMeta: metav1.ObjectMeta{Name: "web-cloud-init"}, StringData: map[string]string{"userdata": "theirs"}}, metav1.CreateOptions{})
		r.must(err)
		r.wantCondition(provision.ConditionVMCreated, provision.ReasonNameTaken, "Secret")
		r.down()
		r.wantLeft("Secret web-cloud-init")
		r.equal(string(get[corev1.Secret](r, secrets, "web-cloud-init").Data["userdata"]), "theirs")
	},
	"another's VMI holds the name": func(r *rig) {
		_, err := r.Add(kubevirttest.VM{Name: "web", Standalone: true})
		r.must(err)
		r.wantCondition(provision.ConditionVMCreated, provision.ReasonNameTaken)
		r.down()
		r.wantLeft("VirtualMachineInstance web")
	},
	"a guest that outlives its VM holds up the deletion": func(r *rig) {
		r.up()
		r.patch(vmis, "web", `{"metadata": {"ownerReferences": null, "finalizers": ["example.com/slow"]}}`)
		r.patch(vms, "web", `{"metadata": {"finalizers": null}}`)
		r.remove(vms, "web")
		r.equal(r.ensure().Lost, true)
		r.delete()
		r.equal(get[virtv1.VirtualMachineInstance](r, vmis, "web").DeletionTimestamp != nil, true)
		r.equal(strings.Contains(r.delete().Condition.Message, "VirtualMachineInstance"), true)
		r.patch(vmis, "web", `{"metadata": {"finalizers": null}}`)
		r.down()
		r.wantLeft()
	},
	"a VM that takes the name in mid-pass is not destroyed": func(r *rig) {
		node, err := r.AddVM("web")
		r.must(err)
		r.machine.ProviderID = node.ProviderID
		p := r.provisioner()
		p.Platform = interposed{p.Platform, func() {
			r.must(r.DestroyVM("web"))
			_, err := r.AddVM("web")
			r.must(err)
		}}
		_, err = p.Delete(r.t.Context(), r.machine)
		r.must(err)
		r.wantLeft("VirtualMachine web", "VirtualMachineInstance web")
		r.equal(r.ensure().Lost, true)
	},
	"a missing namespace or a foreign providerID proves nothing": func(r *rig) {
		id := r.up().ProviderID
		for _, c := range []struct{ namespace, id, want string }{
			{"mistyped", id, "mistyped"},
			{"mistyped", "", "mistyped"},
			{r.Namespace(), "vsphere://" + string(r.vm().UID), "not Harvester's"},
		} {
			r.cfg.Namespace, r.machine.ProviderID = c.namespace, c.id
			result, err := r.provisioner().Ensure(r.t.Context(), r.machine)
			deletion, deleteErr := r.provisioner().Delete(r.t.Context(), r.machine)
			if result.Lost || deletion.Done || deleteErr == nil || err == nil || !strings.Contains(err.Error(), c.want) {
				r.t.Errorf("%+v: got %+v, %v and %+v, %v", c, result, err, deletion, deleteErr)
			}
		}
	},
}
