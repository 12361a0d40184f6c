package kubevirtprovision_test

import (
	"slices"

	corev1 "k8s.io/api/core/v1"
	storagev1 "k8s.io/api/storage/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/utils/ptr"

	"github.com/providerkit/providerkit/instances/kubevirt/kubevirtprovision"
	"github.com/providerkit/providerkit/instances/kubevirt/kubevirttest"
	"github.com/providerkit/providerkit/instances/provision"
)

// wantStuck checks that the condition and Explain give the same reason.
func (r *rig) wantStuck(kind, reason string, mentions ...string) {
	r.t.Helper()
	r.wantCondition(kind, reason, mentions...)
	if found := r.explain().Findings; len(found) == 0 || found[0].Reason != reason || found[0].Warning {
		r.t.Errorf("Explain gave %+v, want %s first", found, reason)
	}
}

func troubled(trouble kubevirttest.Trouble, kind, reason, mention string) func(*rig) {
	return func(r *rig) {
		r.machine.StartIfStopped = true
		r.SetTrouble("web", trouble)
		r.ensure()
		r.must(r.Settle())
		r.wantStuck(kind, reason, mention)
		r.SetTrouble("web", kubevirttest.NoTrouble)
		r.up()
		r.wantFindings()
	}
}

var stuckTests = map[string]func(*rig){
	"unschedulable": troubled(kubevirttest.Unschedulable, provision.ConditionPoweredOn, kubevirtprovision.ReasonUnschedulable, "Insufficient memory"),
	"unbound PVC":   troubled(kubevirttest.UnboundPVC, provision.ConditionPoweredOn, kubevirtprovision.ReasonPVCUnbound, "web-disk-0-"),
	"silent agent":  troubled(kubevirttest.SilentAgent, provision.ConditionAddressesReported, kubevirtprovision.ReasonGuestAgentSilent, "qemu-guest-agent"),
	"a VM that has no VMI yet is not called stopped": func(r *rig) {
		r.ensure()
		r.wantStuck(provision.ConditionPoweredOn, kubevirtprovision.ReasonPVCNotFound, "not made it yet")
	},
	"a missing Secret is named, and made again": func(r *rig) {
		r.ensure()
		r.remove(secrets, "web-cloud-init")
		r.must(r.Settle())
		bootData := r.machine.BootData
		r.machine.BootData = nil
		r.wantStuck(provision.ConditionBootDataDelivered, kubevirtprovision.ReasonSecretNotFound, "web-cloud-init")

		// The volume has no networkDataSecretRef, so this would be dropped in silence.
		plain := r.boot
		r.machine.BootData, r.boot.Network = bootData, staticNetwork()
		r.wantCondition(provision.ConditionBootDataDelivered, provision.ReasonInvalidBootData)
		r.boot = plain
		r.up()
	},
	"an adopted VM's missing Secret is only named": func(r *rig) {
		r.adopt()
		r.remove(secrets, "web-cloud-init")
		r.equal(r.ensure().Ready, true)
		r.wantFindings("warning SecretNotFound")
		r.remove(vmis, "web")
		r.must(r.Settle())
		r.wantStuck(provision.ConditionBootDataDelivered, kubevirtprovision.ReasonSecretNotFound)
		r.equal(slices.Contains(r.everything(), "Secret web-cloud-init"), false)
	},
	"an image that went after the VM was made": func(r *rig) {
		r.ensure()
		r.must(r.RemoveImage("image-1"), r.Settle())
		r.wantStuck(provision.ConditionPoweredOn, kubevirtprovision.ReasonImageNotFound, "image-1")
		r.down()
		r.wantLeft()
	},
	"a class that went after the VM was made": func(r *rig) {
		r.ensure()
		r.must(r.core.StorageV1().StorageClasses().Delete(r.t.Context(), "lh-"+r.Namespace()+"-image-1", metav1.DeleteOptions{}), r.Settle())
		r.wantStuck(provision.ConditionPoweredOn, kubevirtprovision.ReasonStorageClassNotFound, "lh-")
	},
	"a network that went after the VM was made": func(r *rig) {
		r.ensure()
		r.remove(networks, "vlan1")
		r.must(r.Settle())
		r.wantStuck(provision.ConditionPoweredOn, kubevirtprovision.ReasonNetworkNotFound, "vlan1")
	},
	"a PVC that waits for a host is not the cause": func(r *rig) {
		_, err := r.core.StorageV1().StorageClasses().Create(r.t.Context(), &storagev1.StorageClass{
			ObjectMeta: metav1.ObjectMeta{Name: r.Namespace()}, Provisioner: "local", VolumeBindingMode: ptr.To(storagev1.VolumeBindingWaitForFirstConsumer),
		}, metav1.CreateOptions{})
		r.must(err)
		r.spec.Disks = []kubevirtprovision.Disk{{StorageClass: r.Namespace(), Size: size}}
		r.SetTrouble("web", kubevirttest.UnboundPVC)
		r.ensure()
		r.must(r.Settle())
		r.equal(get[corev1.PersistentVolumeClaim](r, pvcs, r.claimName(0)).Status.Phase, corev1.ClaimPending)
		r.wantStuck(provision.ConditionPoweredOn, kubevirtprovision.ReasonUnschedulable)
	},
	"halted for the quota": func(r *rig) {
		r.up()
		r.must(r.StopVM("web"))
		r.wantStuck(provision.ConditionPoweredOn, provision.ReasonStopped)
		r.patch(vms, "web", `{"metadata": {"annotations": {"harvesterhci.io/insufficient-resource-quota": "memory insufficient"}}}`)
		r.wantStuck(provision.ConditionPoweredOn, kubevirtprovision.ReasonQuotaExceeded, "memory insufficient")
	},
	"KubeVirt's own failure is passed on": func(r *rig) {
		r.up()
		r.patch(vmis, "web", `{"status": {"phase": "Failed"}}`)
		r.wantStuck(provision.ConditionPoweredOn, provision.ReasonInProgress)
		r.patch(vms, "web", `{"status": {"printableStatus": "CrashLoopBackOff"}}`)
		r.wantStuck(provision.ConditionPoweredOn, kubevirtprovision.ReasonStartFailed, "CrashLoopBackOff")
		r.patch(vms, "web", `{"status": {"conditions": [{"type": "Failure", "status": "True", "message": "no such device"}]}}`)
		r.wantStuck(provision.ConditionPoweredOn, kubevirtprovision.ReasonStartFailed, "no such device")
	},
	"an agent that reports no address is not silent": func(r *rig) {
		r.up()
		r.must(r.SetIPs("web"))
		r.wantStuck(provision.ConditionAddressesReported, provision.ReasonWaitingForAddresses, "DHCP")
	},
}
