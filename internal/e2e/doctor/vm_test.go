package doctor_test

import (
	"context"
	"fmt"
	"net/netip"
	"strings"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/utils/ptr"
	virtv1 "kubevirt.io/api/core/v1"

	"github.com/providerkit/providerkit/instances/kubevirt/kubevirttest"
)

// harvester is a namespace of the hub.
func (r *rig) harvester() *kubevirttest.Server {
	s, err := kubevirttest.NewServer(kubevirttest.Options{APIServer: r.hub.Config})
	must(r, err)
	r.Cleanup(func() {
		for _, resource := range []string{"virtualmachines", "virtualmachineinstances"} {
			must(r, r.dynamic().Resource(virtv1.GroupVersion.WithResource(resource)).Namespace(s.Namespace()).DeleteCollection(context.Background(), metav1.DeleteOptions{}, metav1.ListOptions{}))
		}
		s.Close()
	})
	return s
}

// bind gives doctor's account one of the manifest's roles, and waits until args can be checked in full.
func (r *rig) bind(namespace, kind, role string, args []string) {
	r.apply(fmt.Sprintf(`{apiVersion: rbac.authorization.k8s.io/v1, kind: RoleBinding, metadata: {name: %[3]s, namespace: %[1]s},
  roleRef: {apiGroup: rbac.authorization.k8s.io, kind: %[2]s, name: %[3]s}, subjects: [{kind: ServiceAccount, name: doctor, namespace: kube-system}]}`, namespace, kind, role))
	r.eventually(func() error {
		if code, output := r.raw(args...); code == exitNotChecked {
			return fmt.Errorf("still not checked:\n%s", output)
		}
		return nil
	})
}

var vmTests = map[string]func(*rig){
	"vm: each fault is found": func(r *rig) {
		harvester := r.harvester()
		ns := harvester.Namespace()
		r.apply(`{apiVersion: k8s.cni.cncf.io/v1, kind: NetworkAttachmentDefinition, metadata: {name: vlan1, namespace: default}, spec: {config: '{"type": "bridge"}'}}`)
		r.apply(`{apiVersion: k8s.cni.cncf.io/v1, kind: NetworkAttachmentDefinition, metadata: {name: managed, namespace: default}, spec: {config: '{"ipam": {"type": "whereabouts"}}'}}`)
		for name, key := range map[string]string{"sound": "userdata", "misspelt": "UserData"} {
			r.apply(fmt.Sprintf(`{apiVersion: v1, kind: Secret, metadata: {name: %s, namespace: %s}, stringData: {%s: "#cloud-config\npassword: %s\n"}}`, name, ns, key, canary))
		}
		add := func(name, secret string, edit func(*virtv1.VirtualMachineInstance)) []string {
			_, err := harvester.Add(kubevirttest.VM{Name: name, IPs: []netip.Addr{netip.MustParseAddr("192.0.2.1")}, Edit: func(vmi *virtv1.VirtualMachineInstance) {
				vmi.Spec.Domain.Devices.Disks = []virtv1.Disk{{Name: "root"}, {Name: "init"}}
				vmi.Spec.Volumes = []virtv1.Volume{
					{Name: "root", VolumeSource: virtv1.VolumeSource{ContainerDisk: &virtv1.ContainerDiskSource{Image: "os"}}},
					{Name: "init", VolumeSource: virtv1.VolumeSource{CloudInitNoCloud: &virtv1.CloudInitNoCloudSource{UserDataSecretRef: &corev1.LocalObjectReference{Name: secret}}}},
				}
				edit(vmi)
			}})
			must(r, err)
			return []string{"vm", name, "-n", ns}
		}
		asIs := func(*virtv1.VirtualMachineInstance) {}
		vm, vmi, secret := "VirtualMachine "+ns+"/", "VirtualMachineInstance "+ns+"/", "Secret "+ns+"/"

		well := add("well", "sound", asIs)
		r.wantUnchecked(well, "forbidden")
		r.bind(ns, "ClusterRole", "providerkit-doctor-vm", well)
		r.wantText(r.want(well), "192.0.2.1", "root, init")
		r.wantUnchecked(with(well, "--context=nobody"), "forbidden")
		r.wantUnchecked(with(well, "--context=plain"), "name Harvester's cluster")
		r.wantEachRefusalSaid(well)

		r.want(add("lint", "misspelt", asIs), secret+"misspelt: CloudInit")
		r.want(add("stuck", "lost", func(v *virtv1.VirtualMachineInstance) {
			v.Status = virtv1.VirtualMachineInstanceStatus{Phase: virtv1.Pending}
		}), secret+"lost: SecretNotFound")
		r.wantText(r.want(add("homeless", "sound", func(v *virtv1.VirtualMachineInstance) {
			v.Status = virtv1.VirtualMachineInstanceStatus{Phase: virtv1.Scheduling, Conditions: []virtv1.VirtualMachineInstanceCondition{{
				Type: "PodScheduled", Status: corev1.ConditionFalse, Reason: corev1.PodReasonUnschedulable, Message: "3 Insufficient memory",
			}}}
		}), vmi+"homeless: Unschedulable"), "Insufficient memory")
		r.want(add("unplugged", "sound", func(v *virtv1.VirtualMachineInstance) {
			v.Status, v.Spec.Networks[0].Multus.NetworkName = virtv1.VirtualMachineInstanceStatus{Phase: virtv1.Pending}, "default/lost"
		}), "NetworkAttachmentDefinition default/lost: NetworkNotFound")

		const claim = `{apiVersion: v1, kind: PersistentVolumeClaim, metadata: {name: %s, namespace: %s, annotations: {%s}},
  spec: {accessModes: [ReadWriteMany], resources: {requests: {storage: 1Gi}}, storageClassName: %q}}`
		r.apply(fmt.Sprintf(claim, "unbound", ns, "", ""))
		r.apply(fmt.Sprintf(claim, "classless", ns, "", "lost"))
		r.apply(fmt.Sprintf(claim, "imageless", ns, "harvesterhci.io/imageId: default/lost", ""))
		for name, finding := range map[string]string{
			"diskless":  "PersistentVolumeClaim " + ns + "/diskless: PVCNotFound",
			"unbound":   "PersistentVolumeClaim " + ns + "/unbound: PVCUnbound",
			"classless": "StorageClass lost: StorageClassNotFound",
			"imageless": "VirtualMachineImage default/lost: ImageNotFound",
		} {
			r.want(add(name, "sound", func(v *virtv1.VirtualMachineInstance) {
				source := &virtv1.PersistentVolumeClaimVolumeSource{}
				source.ClaimName = name
				v.Status, v.Spec.Volumes[0].VolumeSource = virtv1.VirtualMachineInstanceStatus{Phase: virtv1.Pending}, virtv1.VolumeSource{PersistentVolumeClaim: source}
			}), finding)
		}

		r.want(add("mute", "sound", func(v *virtv1.VirtualMachineInstance) {
			v.Status.Interfaces, v.Status.Conditions = nil, nil
		}), vmi+"mute: GuestAgentSilent")
		r.want(add("bridged", "sound", func(v *virtv1.VirtualMachineInstance) {
			v.Spec.Networks[0].Multus.NetworkName = "default/managed"
			v.Spec.Domain.Devices.Interfaces = []virtv1.Interface{*virtv1.DefaultBridgeNetworkInterface()}
		}), vm+"bridged: BridgeDHCP")
		got := r.want(add("blank", "sound", func(v *virtv1.VirtualMachineInstance) {
			v.Spec.Domain.Devices.Disks[1].BootOrder = ptr.To(uint(1))
		}), vm+"blank: BootOrder")
		if !strings.HasPrefix(got.Findings[0].Command, "kubectl '--kubeconfig="+r.kubeconfig+"' ") {
			r.Errorf("%s does not reach the cluster that was examined", got.Findings[0].Command)
		}
		r.want([]string{"vm", "typo", "-n", ns}, vm+"typo: VMNotFound")
	},

	"nodes: on Harvester, with its CCM's flags": func(r *rig) {
		harvester := r.harvester()
		config, err := harvester.WriteConfig(r.TempDir())
		must(r, err)
		r.node(harvester, "a", 1, nil)
		args := with([]string{"--cloud-config=" + config, "--cluster-name=prod", "--controllers=cloud-node-controller", "--management-network=default/vlan1"}, patient...)
		r.wantText(r.want(with([]string{"nodes"}, args...)), "a at harvester/")
		r.wantText(r.want(with([]string{"platform"}, args...)), "1 VM")
	},
}
