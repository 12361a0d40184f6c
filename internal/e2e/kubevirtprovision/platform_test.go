package kubevirtprovision_test

import (
	"context"

	corev1 "k8s.io/api/core/v1"
	storagev1 "k8s.io/api/storage/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/client-go/dynamic"
	virtv1 "kubevirt.io/api/core/v1"

	"github.com/providerkit/providerkit/instances/kubevirt/kubevirtprovision"
	"github.com/providerkit/providerkit/instances/provision"
)

// withProfile is a client for a cluster whose CDI says that every class is a shared file system.
type withProfile struct{ dynamic.Interface }

type profiles struct {
	dynamic.NamespaceableResourceInterface
}

func (w withProfile) Resource(r schema.GroupVersionResource) dynamic.NamespaceableResourceInterface {
	if r.Resource == "storageprofiles" {
		return profiles{}
	}
	return w.Interface.Resource(r)
}

func (p profiles) Namespace(string) dynamic.ResourceInterface { return p }

func (profiles) Get(context.Context, string, metav1.GetOptions, ...string) (*unstructured.Unstructured, error) {
	var profile unstructured.Unstructured
	return &profile, profile.UnmarshalJSON([]byte(`{"kind": "StorageProfile", "status": {"claimPropertySets": [{"accessModes": ["ReadWriteMany"], "volumeMode": "Filesystem"}]}}`))
}

// blankDisks asks for one on a class that is not Longhorn's, and one on the default class.
func (r *rig) blankDisks() {
	_, err := r.core.StorageV1().StorageClasses().Create(r.t.Context(),
		&storagev1.StorageClass{ObjectMeta: metav1.ObjectMeta{Name: r.Namespace()}, Provisioner: "lvm.driver.harvesterhci.io"}, metav1.CreateOptions{})
	r.must(err)
	r.spec.Disks = append(r.spec.Disks, kubevirtprovision.Disk{StorageClass: r.Namespace(), Size: size}, kubevirtprovision.Disk{Size: size})
}

func (r *rig) wantVolume(i int, access corev1.PersistentVolumeAccessMode, mode corev1.PersistentVolumeMode) {
	r.t.Helper()
	spec := get[corev1.PersistentVolumeClaim](r, pvcs, r.claimName(i)).Spec
	r.equal(spec.AccessModes, []corev1.PersistentVolumeAccessMode{access})
	r.equal(*spec.VolumeMode, mode)
}

var platformTests = map[string]func(*rig){
	"a blank disk asks for no more than its class has": func(r *rig) {
		r.blankDisks()
		r.up()
		r.wantVolume(1, corev1.ReadWriteOnce, corev1.PersistentVolumeBlock)
		r.wantVolume(2, corev1.ReadWriteMany, corev1.PersistentVolumeBlock)
	},
	"a blank disk follows its class's storage profile": func(r *rig) {
		r.blankDisks()
		r.cfg.Client = withProfile{r.cfg.Client}
		r.ensure()
		r.must(r.Settle())
		r.wantVolume(1, corev1.ReadWriteMany, corev1.PersistentVolumeFilesystem)
	},
	"a webhook's denial with status 500 is a refusal": func(r *rig) {
		r.cfg.Client = withVMs{r.cfg.Client, freeze}
		r.wantCondition(provision.ConditionVMCreated, kubevirtprovision.ReasonRefused, "over quota")
	},
	"a zone comes only from the spec's annotations": func(r *rig) {
		r.spec.Annotations = map[string]string{corev1.LabelTopologyZone: "rack-1"}
		in := r.up().Instance
		r.equal([]string{in.Zone, in.Region}, []string{"rack-1", ""})
	},
	"the network is tied to the MACs that the hook leaves, in a restored Secret too": func(r *rig) {
		r.boot.Network = staticNetwork()
		r.cfg.Edit = func(_ context.Context, vm *virtv1.VirtualMachine) error {
			vm.Spec.Template.Spec.Domain.Devices.Interfaces[0].MacAddress = "02:00:00:00:53:01"
			return nil
		}
		r.equal(r.up().Addresses[0].IP.String(), "192.0.2.10")
		r.cfg.Edit = nil
		r.remove(secrets, "web-cloud-init")
		r.remove(vmis, "web")
		r.equal(r.up().Addresses[0].IP.String(), "192.0.2.10")
	},
	"a network for a NIC that the VM lacks writes nothing": func(r *rig) {
		r.boot.Network = staticNetwork()
		r.boot.Network.Interfaces[0].MAC = "02:00:00:00:53:02"
		r.wantCondition(provision.ConditionBootDataDelivered, provision.ReasonInvalidBootData, "02:00:00:00:53:02")
		r.wantLeft()
	},
	"a guest gives no address to a NIC that the config does not find": func(r *rig) {
		r.boot.Network = staticNetwork()
		r.boot.Network.Interfaces[0].Match.Name = "eth*"
		r.boot.NetworkVersion = 2
		r.ensure()
		r.must(r.Settle())
		r.wantCondition(provision.ConditionAddressesReported, provision.ReasonWaitingForAddresses)
	},
}
