package main

import (
	"cmp"
	"encoding/base64"
	"errors"
	"fmt"
	"strings"

	"github.com/vmware/govmomi/object"
	"github.com/vmware/govmomi/vim25/mo"
	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/meta"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/runtime/schema"
	clusterv1 "sigs.k8s.io/cluster-api/api/core/v1beta2"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/providerkit/providerkit/instances/provision"
	"github.com/providerkit/providerkit/internal/testenv"
	"github.com/providerkit/providerkit/ipam/claims"
)

// underClusterAPI writes only what a user would. Cluster API's own controllers do the rest: owner
// references, certificates, bootstrap data, phases, draining and deletion.
func underClusterAPI(w *world) {
	// kustomize would add this label, by which Cluster API finds the version to use.
	crd := &unstructured.Unstructured{}
	crd.SetGroupVersionKind(schema.GroupVersionKind{Group: "apiextensions.k8s.io", Version: "v1", Kind: "CustomResourceDefinition"})
	crd.SetName("kubeadmconfigs.bootstrap.cluster.x-k8s.io")
	w.patch(crd, `{"metadata": {"labels": {"cluster.x-k8s.io/v1beta2": "v1beta2"}}}`)
	w.remove(w.cluster())
	cluster := w.cluster()
	cluster.Spec.ControlPlaneEndpoint = clusterv1.APIEndpoint{Host: "192.0.2.100", Port: 6443} // only a guest would dial it
	w.create(cluster)
	defer w.start(testenv.Tool(w, "cluster-api/controllers"), "--namespace="+w.namespace)()
	defer w.startController()()

	w.declare("cp", "cloud-config", w.spec())
	w.declare("vsphere", "cloud-config", w.spec())
	w.platform = "harvester"
	w.declare("harvester", "cloud-config", w.spec())
	plain := w.spec()
	plain.Pool, plain.DNS, plain.Harvester.KeyPairs = claims.PoolRef{}, nil, nil
	w.declare("flatcar", "ignition", plain)

	// No guest boots yet, so the payload is still where it was delivered.
	eventually(w.T, func() error {
		w.vcenter.AwaitTasks()
		if m := w.get("cp"); !meta.IsStatusConditionTrue(m.Status.Conditions, provision.ConditionPoweredOn) {
			return fmt.Errorf("cp is not on: %+v", m.Status)
		}
		return nil
	})
	if got, want := w.guestUserData("cp"), w.secret(w.namespace, "cp", "value"); got != want || !strings.Contains(got, "PRIVATE KEY") || !strings.Contains(got, "kubeadm init") {
		w.Errorf("the guest gets %d bytes that are not the %d of kubeadm init's payload", len(got), len(want))
	}

	workers := []string{"vsphere", "harvester", "flatcar"}
	for _, name := range append([]string{"cp"}, workers...) {
		w.awaitMachine(name, func(m *clusterv1.Machine) bool {
			if kit := w.get(name); ready(kit) {
				w.register(name)
				return m.Status.Phase == string(clusterv1.MachinePhaseRunning) && m.Status.NodeRef.Name == name &&
					m.Spec.ProviderID == kit.Spec.ProviderID && len(m.Status.Addresses) > 0 && m.Status.Addresses[0].Address == address(kit)
			}
			return false
		})
	}
	if got := w.guestUserData("cp"); got != "" {
		w.Errorf("%d bytes of user-data outlast the boot", len(got))
	}
	if got := w.secret(w.host.Namespace(), "flatcar-cloud-init", "userdata"); got != w.secret(w.namespace, "flatcar", "value") || !strings.Contains(got, `"ignition"`) {
		w.Error("the Ignition payload was changed on its way")
	}

	gone := func(m *clusterv1.Machine) bool { return m == nil }
	for _, name := range workers {
		w.remove(w.machine(name))
	}
	for _, name := range workers {
		w.awaitMachine(name, gone)
	}
	nodes, err := w.Client.CoreV1().Nodes().List(w.Context(), metav1.ListOptions{})
	if left := w.objects(w.T, "harvester"); err != nil || len(nodes.Items) != 1 || len(left) > 0 || len(w.held()) != 1 {
		w.Fatalf("with only cp left there are %d Nodes (%v), the leases %v, and on Harvester %q", len(nodes.Items), err, w.held(), left)
	}
	w.remove(w.cluster())
	w.awaitMachine("cp", gone)
	w.platform = "vsphere"
}

// declare makes a KitMachine, a KubeadmConfig and their Machine. The one named "cp" is the control plane.
func (w *world) declare(name, format string, spec KitMachineSpec) {
	w.Helper()
	kit, machine := w.kit(name), w.machine(name)
	kit.Spec = spec
	w.create(kit)
	var config unstructured.Unstructured
	must(w.T, config.UnmarshalJSON(fmt.Appendf(nil, `{"apiVersion": "bootstrap.cluster.x-k8s.io/v1beta2", "kind": "KubeadmConfig",
		"metadata": {"namespace": %q, "name": %q}, "spec": {"format": %q}}`, w.namespace, name, format)))
	w.create(&config)
	machine.Labels = map[string]string{clusterv1.ClusterNameLabel: clusterName} // as the webhook would
	if name == "cp" {
		machine.Labels[clusterv1.MachineControlPlaneLabel] = ""
	}
	machine.Spec = clusterv1.MachineSpec{
		ClusterName: clusterName, Version: "v1.34.0",
		Bootstrap:         clusterv1.Bootstrap{ConfigRef: clusterv1.ContractVersionedObjectReference{APIGroup: "bootstrap.cluster.x-k8s.io", Kind: "KubeadmConfig", Name: name}},
		InfrastructureRef: clusterv1.ContractVersionedObjectReference{APIGroup: kitMachineKind.Group, Kind: kitMachineKind.Kind, Name: name},
	}
	w.create(machine)
}

// awaitMachine lets both platforms run. done gets nil once the Machine is gone.
func (w *world) awaitMachine(name string, done func(*clusterv1.Machine) bool) {
	w.Helper()
	eventually(w.T, func() error {
		m, err := find(w.Context(), w.admin, w.key(name), &clusterv1.Machine{})
		if must(w.T, errors.Join(err, w.settle("vsphere"), w.settle("harvester"))); !done(m) {
			return fmt.Errorf("the Machine %s is at %+v", name, cmp.Or(m, &clusterv1.Machine{}).Status)
		}
		return nil
	})
}

func (w *world) secret(namespace, name, key string) string {
	w.Helper()
	var secret corev1.Secret
	must(w.T, w.admin.Get(w.Context(), client.ObjectKey{Namespace: namespace, Name: name}, &secret))
	return string(secret.Data[key])
}

func (w *world) guestUserData(name string) string {
	w.Helper()
	ref, err := w.vcenter.Ref(name)
	must(w.T, err)
	var vm mo.VirtualMachine
	must(w.T, object.NewCommon(w.vcenter.Client(), ref).Properties(w.Context(), ref, []string{"config.extraConfig"}, &vm))
	encoded, _ := object.OptionValueList(vm.Config.ExtraConfig).GetString("guestinfo.userdata")
	text, err := base64.StdEncoding.DecodeString(encoded)
	must(w.T, err)
	return string(text)
}
