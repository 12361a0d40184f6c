package doctor_test

import (
	"fmt"

	appsv1 "k8s.io/api/apps/v1"

	"github.com/providerkit/providerkit/instances"
)

func (r *rig) controller(name string, replicas, ready int, pod string) {
	r.apply(fmt.Sprintf(`{apiVersion: apps/v1, kind: Deployment, metadata: {name: %[1]s, namespace: kube-system}, spec: {replicas: %[2]d, selector: {matchLabels: {k8s-app: %[1]s}},
  template: {metadata: {labels: {k8s-app: %[1]s}}, spec: {containers: [{name: main, image: example, env: [{name: PASSWORD, value: %[4]s}]}], %[3]s}}},
  status: {replicas: %[2]d, readyReplicas: %[5]d}}`, name, replicas, pod, canary, ready))
}

// mirror plants what a kubelet shows of a static pod.
func (r *rig) mirror(name, node, ready string, hostNetwork bool) {
	r.apply(fmt.Sprintf(`{apiVersion: v1, kind: Pod, metadata: {name: %[1]s-%[2]s, namespace: kube-system, annotations: {kubernetes.io/config.mirror: hash}},
  spec: {nodeName: %[2]s, hostNetwork: %[4]t, containers: [{name: main, image: example, args: [--kubeconfig=/etc/ccm.conf]}]},
  status: {conditions: [{type: Ready, status: %[3]q}]}}`, name, node, ready, hostNetwork))
}

const soundPod = `hostNetwork: true, tolerations: [{key: node.cloudprovider.kubernetes.io/uninitialized, operator: Exists}]`

var deployments = appsv1.SchemeGroupVersion.WithResource("deployments")

var controllerTests = map[string]func(*rig){
	"nodes: a CCM that can never schedule": func(r *rig) {
		platform, config := r.vsphere()
		r.node(platform, "a", 1, nil)
		r.controller("bare-ccm", 1, 0, "")
		r.controller("picky-ccm", 1, 0, soundPod+", nodeSelector: {node-role.kubernetes.io/master: ''}")
		r.controller("crowded-ccm", 3, 0, soundPod)
		r.controller("idle-ccm", 0, 0, soundPod)
		r.controller("web", 1, 1, "")
		r.controller("kube-vip-cloud-provider", 1, 1, "")
		r.controller("ibm-cloud-provider-ip-192-0-2-9", 1, 1, "")
		args := with([]string{"nodes", "--cloud-config=" + config}, patient...)
		const in = "Deployment kube-system/"
		rest := []string{in + "picky-ccm: CCMUnschedulable", in + "crowded-ccm: CCMTooManyReplicas"}
		got := r.want(args, with(rest, in+"idle-ccm: CCMScaledToZero", in+"bare-ccm: CCMIntolerant", in+"bare-ccm: CCMNeedsPodNetwork")...)
		r.paste(got, "CCMIntolerant", deployments)
		r.paste(got, "CCMNeedsPodNetwork", deployments)
		r.want(args, with(rest, in+"idle-ccm: CCMScaledToZero", in+"bare-ccm: CCMNotRunning")...)

		// Once another runs, the idle one is only what a migration leaves.
		r.controller("bare-ccm", 1, 1, soundPod)
		r.want(args, rest...)
	},

	"nodes: a CCM that waits for the cluster's DNS, which waits for it": func(r *rig) {
		platform, config := r.vsphere()
		r.node(platform, "a", 1, nil)
		r.controller("ccm", 1, 1, soundPod+", dnsPolicy: ClusterFirstWithHostNet")
		r.controller("other-ccm", 1, 1, soundPod+", dnsPolicy: ClusterFirst")
		r.controller("kube-dns", 1, 0, "")
		args := with([]string{"nodes", "a", "--cloud-config=" + config}, patient...)
		r.want(args)

		r.node(platform, "new", 2, func(n *instances.Node) { n.ProviderID, n.Initializing = "", true })
		got := r.want(args, "Deployment kube-system/ccm: CCMNeedsClusterDNS")
		r.controller("kube-dns", 1, 1, "")
		r.want(args)
		r.controller("kube-dns", 1, 0, "")
		r.paste(got, "CCMNeedsClusterDNS", deployments)
		r.want(args)
	},

	"nodes: a CCM in static pods": func(r *rig) {
		platform, config := r.vsphere()
		r.node(platform, "a", 1, nil)
		r.mirror("cloud-controller-manager", "a", "True", true)
		r.mirror("cloud-controller-manager", "b", "False", true)
		r.mirror("crashing-ccm", "a", "False", true)
		r.mirror("bare-ccm", "a", "False", false)
		r.mirror("etcd", "ccm-1", "False", true)
		const in = "Static pod kube-system/"
		got := r.want(with([]string{"nodes", "--cloud-config=" + config}, patient...), in+"crashing-ccm: CCMNotRunning", in+"bare-ccm: CCMNeedsPodNetwork")
		r.wantText(got, "1 of 2 pods ready", "describe pod crashing-ccm-a", "in its manifest")
		for _, f := range got.Findings {
			if f.Reason == "CCMNeedsPodNetwork" && f.Command != "" {
				r.Errorf("%s cannot change a static pod", f.Command)
			}
		}
	},
}
