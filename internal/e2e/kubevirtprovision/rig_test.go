package kubevirtprovision_test

import (
	"context"
	"errors"
	"strings"
	"testing"

	"github.com/google/go-cmp/cmp"
	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/meta"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/client-go/dynamic"
	"k8s.io/client-go/kubernetes"
	"k8s.io/client-go/rest"
	virtv1 "kubevirt.io/api/core/v1"

	"github.com/providerkit/providerkit/cloudinit"
	"github.com/providerkit/providerkit/instances/kubevirt/kubevirtprovision"
	"github.com/providerkit/providerkit/instances/kubevirt/kubevirttest"
	"github.com/providerkit/providerkit/instances/provision"
	"github.com/providerkit/providerkit/instances/provision/provisiontest"
)

var (
	vms      = virtv1.GroupVersion.WithResource("virtualmachines")
	vmis     = virtv1.GroupVersion.WithResource("virtualmachineinstances")
	secrets  = corev1.SchemeGroupVersion.WithResource("secrets")
	pvcs     = corev1.SchemeGroupVersion.WithResource("persistentvolumeclaims")
	images   = schema.GroupVersionResource{Group: "harvesterhci.io", Version: "v1beta1", Resource: "virtualmachineimages"}
	networks = schema.GroupVersionResource{Group: "k8s.cni.cncf.io", Version: "v1", Resource: "network-attachment-definitions"}
)

// token stands for all that is secret in boot data.
const token = "s3cr3t-join-token"

// A rig is a Harvester with one machine, "web". It is also the conformance suite's Rig.
type rig struct {
	*kubevirttest.Server
	*kubevirttest.Harvester
	t     *testing.T
	admin dynamic.Interface
	core  kubernetes.Interface

	cfg     kubevirtprovision.Config
	spec    kubevirtprovision.Spec
	boot    cloudinit.Data
	machine provision.Machine
}

func newRig(t *testing.T, apiServer *rest.Config) *rig {
	r := &rig{t: t, boot: cloudinit.Data{Bootstrap: []byte("#cloud-config\nruncmd: [join " + token + "]\n")}}
	var err error
	r.Server, err = kubevirttest.NewServer(kubevirttest.Options{APIServer: apiServer})
	r.must(err)
	t.Cleanup(r.Close)
	r.Harvester, err = kubevirttest.NewHarvester(r.Server)
	r.must(err)
	r.admin, r.core = dynamic.NewForConfigOrDie(r.Admin()), kubernetes.NewForConfigOrDie(r.Admin())
	r.cfg, r.spec = r.Harvester.Config(), r.Spec()
	r.machine = provision.Machine{Name: "web", Owner: "prod/default/web", BootData: func(context.Context) (cloudinit.Data, error) { return r.boot, nil }}
	return r
}

func (r *rig) NewProvisioner() (*provision.Provisioner, error) {
	return kubevirtprovision.New(r.cfg, r.spec)
}

func (r *rig) SetSource(present bool) error {
	if present {
		return r.AddImage("image-1", r.spec.Disks[0].Image)
	}
	return r.RemoveImage("image-1")
}

var (
	_ provisiontest.DiskRig  = (*rig)(nil)
	_ provisiontest.SightRig = (*rig)(nil)
)

func (r *rig) AttachDisk(vm string) (func() error, error) {
	claim := "data-of-" + vm
	r.attachTo(vm, claim, false)
	return func() error {
		if get[corev1.PersistentVolumeClaim](r, pvcs, claim).DeletionTimestamp != nil {
			return errors.New("it is being deleted")
		}
		r.remove(pvcs, claim)
		return r.Settle()
	}, nil
}

// Hide gives the provisioners an account that has no rights.
func (r *rig) Hide(string) (func(), error) {
	seeing, nobody := r.cfg.Client, rest.CopyConfig(r.Admin())
	nobody.Impersonate.UserName = "nobody"
	var err error
	r.cfg.Client, err = dynamic.NewForConfig(nobody)
	return func() { r.cfg.Client = seeing }, err
}

func (r *rig) must(errs ...error) {
	r.t.Helper()
	if err := errors.Join(errs...); err != nil {
		r.t.Fatal(err)
	}
}

func (r *rig) provisioner() *provision.Provisioner {
	r.t.Helper()
	p, err := r.NewProvisioner()
	r.must(err)
	return p
}

// ensure runs one pass, and does not settle.
func (r *rig) ensure() provision.Result {
	r.t.Helper()
	result, err := r.provisioner().Ensure(r.t.Context(), r.machine)
	r.must(err)
	r.machine.ProviderID = result.ProviderID
	return result
}

func (r *rig) up() (result provision.Result) {
	r.t.Helper()
	for range 5 {
		if result = r.ensure(); result.Ready {
			return result
		}
		r.must(r.Settle())
	}
	r.t.Fatalf("not ready: %+v", result.Conditions)
	return result
}

func (r *rig) delete() provision.Deletion {
	r.t.Helper()
	d, err := r.provisioner().Delete(r.t.Context(), r.machine)
	r.must(err)
	return d
}

func (r *rig) down() {
	r.t.Helper()
	for range 5 {
		if r.delete().Done {
			return
		}
		r.must(r.Settle())
	}
	r.t.Fatalf("not deleted: %+v", r.delete().Condition)
}

func (r *rig) adopt() {
	r.t.Helper()
	var err error
	r.machine.ProviderID, err = r.AddUnmarkedVM("web")
	r.must(err)
}

// wantCondition runs one pass, and checks one false condition.
func (r *rig) wantCondition(kind, reason string, mentions ...string) {
	r.t.Helper()
	result := r.ensure()
	got := meta.FindStatusCondition(result.Conditions, kind)
	if got.Status != metav1.ConditionFalse || got.Reason != reason {
		r.t.Fatalf("want %s false for %s, got %+v", kind, reason, result.Conditions)
	}
	for _, text := range mentions {
		if !strings.Contains(got.Message, text) {
			r.t.Errorf("%q does not mention %q", got.Message, text)
		}
	}
}

func (r *rig) everything() []string {
	r.t.Helper()
	all, err := r.Objects("")
	r.must(err)
	return all
}

func (r *rig) wantLeft(want ...string) {
	r.t.Helper()
	r.equal(r.everything(), want)
}

func (r *rig) equal(got, want any) {
	r.t.Helper()
	if diff := cmp.Diff(want, got); diff != "" {
		r.t.Errorf("(-want +got):\n%s", diff)
	}
}

func (r *rig) in(resource schema.GroupVersionResource) dynamic.ResourceInterface {
	return r.admin.Resource(resource).Namespace(r.Namespace())
}

func get[T any](r *rig, resource schema.GroupVersionResource, name string) *T {
	r.t.Helper()
	raw, err := r.in(resource).Get(r.t.Context(), name, metav1.GetOptions{})
	r.must(err)
	object := new(T)
	r.must(runtime.DefaultUnstructuredConverter.FromUnstructured(raw.Object, object))
	return object
}

func (r *rig) vm() *virtv1.VirtualMachine { return get[virtv1.VirtualMachine](r, vms, "web") }

func (r *rig) claimName(i int) string {
	return r.vm().Spec.Template.Spec.Volumes[i].PersistentVolumeClaim.ClaimName
}

// patch takes a JSON patch, or a merge patch.
func (r *rig) patch(resource schema.GroupVersionResource, name, patch string) {
	r.t.Helper()
	kind := types.MergePatchType
	if patch[0] == '[' {
		kind = types.JSONPatchType
	}
	_, err := r.in(resource).Patch(r.t.Context(), name, kind, []byte(patch), metav1.PatchOptions{})
	r.must(err)
}

func (r *rig) remove(resource schema.GroupVersionResource, name string) {
	r.t.Helper()
	r.must(r.in(resource).Delete(r.t.Context(), name, metav1.DeleteOptions{}))
}
