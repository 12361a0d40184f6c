package kubevirtprovision_test

import (
	"context"
	"errors"
	"fmt"
	"net/netip"
	"strings"
	"time"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/resource"
	virtv1 "kubevirt.io/api/core/v1"

	"github.com/providerkit/providerkit/cloudinit"
	"github.com/providerkit/providerkit/instances/instancestest"
	"github.com/providerkit/providerkit/instances/kubevirt/kubevirtprovision"
	"github.com/providerkit/providerkit/instances/provision"
	"github.com/providerkit/providerkit/netconfig"
)

var size = resource.MustParse("10Gi")

func staticNetwork() netconfig.Config {
	return netconfig.Config{Interfaces: []netconfig.Interface{{Name: "eth0", Addresses: []netip.Prefix{netip.MustParsePrefix("192.0.2.10/24")}}}}
}

var createTests = map[string]func(*rig){
	"the machine has the driver's providerID and its boot data's address": func(r *rig) {
		r.boot.Network = staticNetwork()
		result := r.up()
		r.equal(fmt.Sprint(result.Addresses), fmt.Sprint([]netconfig.NodeAddress{{Role: netconfig.Internal, IP: netip.MustParseAddr("192.0.2.10")}}))
		driver, err := r.NewDriver()
		r.must(err)
		listed, err := driver.List(r.t.Context())
		r.must(err)
		r.equal(result.ProviderID, listed[0].ProviderID.String())

		before := r.Faults().Traffic().Requests
		r.ensure()
		r.equal(r.Faults().Traffic().Requests-before, 2)
	},
	"the management network gives the addresses": func(r *rig) {
		r.must(r.AddNetwork("storage"))
		r.spec.Networks, r.cfg.ManagementNetwork = []string{"storage", "vlan1"}, r.Namespace()+"/vlan1"
		r.equal(r.up().Addresses[0].IP.String(), get[virtv1.VirtualMachineInstance](r, vmis, "web").Status.Interfaces[1].IP)
	},
	"key pairs join the payload, and labels reach the VMI": func(r *rig) {
		r.must(r.AddKeyPair("ops", "ssh-ed25519 AAAA ops: #1\n"))
		r.spec.KeyPairs = append(r.spec.KeyPairs, r.Namespace()+"/ops")
		r.spec.Labels, r.spec.Annotations = map[string]string{"team": "a"}, map[string]string{"note": "b"}
		r.up()
		userData := string(get[corev1.Secret](r, secrets, "web-cloud-init").Data["userdata"])
		for _, want := range []string{token, " test", "AAAA ops: #1"} {
			r.equal(strings.Contains(userData, want), true)
		}
		vm, vmi := r.vm(), get[virtv1.VirtualMachineInstance](r, vmis, "web")
		r.equal([]string{vm.Labels["team"], vmi.Labels["team"], vm.Annotations["note"], vmi.Annotations["note"]}, []string{"a", "a", "b", "b"})
		r.equal(r.spec.Labels, map[string]string{"team": "a"})
		r.equal(vmi.Spec.Volumes[1].CloudInitNoCloud.NetworkDataSecretRef == nil, true)
	},
	"Ignition goes unchanged on a config drive": func(r *rig) {
		r.boot = cloudinit.Data{Format: cloudinit.Ignition, Hostname: "node-1", Bootstrap: []byte(`{"ignition":{"version":"3.4.0"}}`)}
		r.spec.KeyPairs = nil
		r.up()
		r.equal(get[corev1.Secret](r, secrets, "web-cloud-init").Data["userdata"], r.boot.Bootstrap)
		r.equal(r.vm().Spec.Template.Spec.Volumes[1].CloudInitConfigDrive.UserDataSecretRef.Name, "web-cloud-init")
		r.equal(r.vm().Spec.Template.Spec.Hostname, "node-1")
	},
	"what Ignition cannot carry is refused before anything is written": func(r *rig) {
		r.boot = cloudinit.Data{Format: cloudinit.Ignition, Bootstrap: []byte(`{"ignition":{"version":"3.4.0"}}`)}
		r.wantCondition(provision.ConditionBootDataDelivered, provision.ReasonInvalidBootData, "Ignition")
		var err error
		r.spec.KeyPairs = nil
		r.boot.Network, err = netconfig.ParseStatic("192.0.2.7/24", "", "192.0.2.1")
		r.must(err)
		r.wantCondition(provision.ConditionBootDataDelivered, provision.ReasonInvalidBootData, "Ignition")
		r.wantLeft()
	},
	"the hook edits the VM but cannot lose the mark": func(r *rig) {
		r.cfg.Edit = func(_ context.Context, vm *virtv1.VirtualMachine) error {
			vm.Labels, vm.Spec.Template.Spec.PriorityClassName = nil, "high"
			return nil
		}
		r.up()
		r.equal(r.vm().Spec.Template.Spec.PriorityClassName, "high")
		r.machine.ProviderID, r.machine.Name = "", "renamed"
		r.down()
		r.wantLeft()
	},
	"a hook that fails or renames writes nothing": func(r *rig) {
		r.cfg.Edit = func(context.Context, *virtv1.VirtualMachine) error { return errors.New("no GPU") }
		r.wantCondition(provision.ConditionVMCreated, provision.ReasonInvalidSpec, "no GPU")
		r.cfg.Edit = func(_ context.Context, vm *virtv1.VirtualMachine) error { vm.Name = "other"; return nil }
		r.wantCondition(provision.ConditionVMCreated, provision.ReasonInvalidSpec, "name")
		r.wantLeft()
	},
	"a refused VM is a condition, and its Secret is not leaked": func(r *rig) {
		r.cfg.Edit = func(_ context.Context, vm *virtv1.VirtualMachine) error { vm.Labels["bad key"] = ""; return nil }
		r.wantCondition(provision.ConditionVMCreated, kubevirtprovision.ReasonRefused, "bad key")
		r.wantLeft("Secret web-cloud-init")
		r.down()
		r.wantLeft()
	},
	"the Secret of an interrupted pass gets the newer boot data": func(r *rig) {
		r.cfg.Edit = func(_ context.Context, vm *virtv1.VirtualMachine) error { vm.Labels["bad key"] = ""; return nil }
		r.ensure()
		r.cfg.Edit, r.spec.KeyPairs, r.boot.Bootstrap = nil, nil, []byte("#cloud-config\nruncmd: [newer]\n")
		r.up()
		r.equal(get[corev1.Secret](r, secrets, "web-cloud-init").Data["userdata"], r.boot.Bootstrap)
	},
	"a started Harvester settles by itself": func(r *rig) {
		r.Start(func(err error) { r.t.Error(err) })
		for _, done := range []func() bool{func() bool { return r.ensure().Ready }, func() bool { return r.delete().Done }} {
			for deadline := time.Now().Add(2 * time.Minute); !done(); time.Sleep(20 * time.Millisecond) {
				if time.Now().After(deadline) {
					r.t.Fatal("the machine is stuck")
				}
			}
		}
		r.wantLeft()
	},
}

var sourceTests = map[string]func(*rig){
	"all that is missing is named before anything is created": func(r *rig) {
		good := r.spec
		r.spec.Disks = []kubevirtprovision.Disk{{Image: "no_such.img", Size: size}, {StorageClass: "no-class", Size: size}}
		r.spec.Networks, r.spec.KeyPairs = []string{"no-net", "../../secrets"}, []string{"default/no-key"}
		r.wantCondition(provision.ConditionSourceFound, kubevirtprovision.ReasonImageNotFound, "no_such.img", "no-class", "no-net", "../../secrets", "default/no-key")
		r.spec.Disks[0] = good.Disks[0]
		r.wantCondition(provision.ConditionSourceFound, kubevirtprovision.ReasonStorageClassNotFound)
		r.spec.Disks = good.Disks
		r.wantCondition(provision.ConditionSourceFound, kubevirtprovision.ReasonNetworkNotFound)
		r.spec.Networks = good.Networks
		r.wantCondition(provision.ConditionSourceFound, kubevirtprovision.ReasonKeyPairNotFound)
		r.wantLeft()
	},
	"an image's name beats a display name, and brings its class": func(r *rig) {
		r.must(r.AddImage("a-decoy", "image-1"))
		r.spec.Disks[0].Image = r.Namespace() + "/image-1"
		r.up()
		pvc := get[corev1.PersistentVolumeClaim](r, pvcs, r.claimName(0))
		r.equal(pvc.Annotations["harvesterhci.io/imageId"], r.Namespace()+"/image-1")
		r.equal(*pvc.Spec.StorageClassName, "lh-"+r.Namespace()+"-image-1")
	},
	"an image that is ambiguous, too large or not imported is refused": func(r *rig) {
		r.must(r.AddImage("image-2", r.spec.Disks[0].Image))
		r.wantCondition(provision.ConditionSourceFound, kubevirtprovision.ReasonImageAmbiguous, "image-1 and image-2")
		r.spec.Disks[0] = kubevirtprovision.Disk{Image: "image-2", Size: resource.MustParse("1Gi")}
		r.wantCondition(provision.ConditionSourceFound, provision.ReasonInvalidSpec, "at least 2Gi")
		r.patch(images, "image-2", `{"status": {"conditions": [{"type": "Imported", "status": "Unknown"}]}}`)
		r.wantCondition(provision.ConditionSourceFound, kubevirtprovision.ReasonImageNotReady, "image-2")
		r.wantLeft()
	},
	"an invalid spec is named, and hinders no adoption or deletion": func(r *rig) {
		r.spec = kubevirtprovision.Spec{
			Memory: resource.MustParse("4096"), Labels: map[string]string{"bad key": ""},
			Disks: []kubevirtprovision.Disk{{Image: "a", StorageClass: "b", BootOrder: 1}, {Size: size, BootOrder: 1}},
		}
		r.machine.Name = "Web/1"
		r.wantCondition(provision.ConditionSourceFound, provision.ReasonInvalidSpec,
			"Web/1", "CPUs", "Memory", "Networks", "Disks[0].Size", "Disks[0] has both", "Disks[1] repeats", "bad key")
		r.machine.Name = "web"
		r.adopt()
		r.up()
		r.down()
		r.wantLeft()
	},
	"a 404 for the route is no missing source": func(r *rig) {
		for n := 1; n <= 4; n++ {
			r.Faults().FailOnce(instancestest.RouteNotFound, n)
			err := r.provisioner().Platform.CheckSource(r.t.Context(), r.machine)
			if err == nil || errors.As(err, new(*provision.Problem)) {
				r.t.Errorf("with a 404 at request %d: %v", n, err)
			}
		}
	},
}
