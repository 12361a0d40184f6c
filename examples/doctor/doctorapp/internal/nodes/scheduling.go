package nodes

import (
	"fmt"
	"maps"
	"slices"
	"strconv"
	"strings"

	corev1 "k8s.io/api/core/v1"
	cloudapi "k8s.io/cloud-provider/api"
	"k8s.io/component-helpers/scheduling/corev1/nodeaffinity"

	"github.com/providerkit/providerkit/examples/doctor/doctorapp/internal/cluster"
	"github.com/providerkit/providerkit/examples/doctor/doctorapp/internal/report"
	"github.com/providerkit/providerkit/instances/kube"
)

// findings are what keeps a CCM from running. dnsWaits says that the cluster's DNS is down while Nodes have the init taint.
func (w workload) findings(at cluster.Location, nodes []corev1.Node, dnsWaits bool) (found []report.Finding) {
	add := func(reason, cause, fix, verb string, args ...string) {
		f := report.Finding{Object: w.String(), Reason: reason, Cause: cause, Fix: fix}
		switch {
		case w.kind != staticPod:
			f.Command = at.Kubectl(append([]string{"-n", w.Namespace, verb, strings.ToLower(w.kind), w.Name}, args...)...)
		case verb == "describe":
			f.Command = at.Kubectl("-n", w.Namespace, verb, "pod", w.pod.Name)
		default:
			f.Fix += ", in its manifest on each Node that runs it"
		}
		found = append(found, f)
	}
	spec := w.pod.Spec
	// The scheduler, which enforces the taint, never sees a static pod.
	if w.kind != staticPod && !w.tolerates(corev1.Taint{Key: cloudapi.TaintExternalCloudProvider, Value: "true", Effect: corev1.TaintEffectNoSchedule}) {
		toleration := fmt.Sprintf(`{"key":%q,"operator":"Exists"}`, cloudapi.TaintExternalCloudProvider)
		path, value := "/-", toleration
		if len(spec.Tolerations) == 0 {
			path, value = "", "["+toleration+"]"
		}
		add("CCMIntolerant", "it does not tolerate the init taint, so it can never start on the Nodes that wait for it", "add the toleration",
			"patch", "--type=json", "-p", fmt.Sprintf(`[{"op":"add","path":"/spec/template/spec/tolerations%s","value":%s}]`, path, value))
	}
	if !spec.HostNetwork {
		add("CCMNeedsPodNetwork", "it needs the pod network, which may not start until this controller has lifted the init taint", "run it on the host's network",
			"patch", "-p", `{"spec":{"template":{"spec":{"hostNetwork":true}}}}`)
	}
	// On the host's network, ClusterFirst falls back on the Node's resolver.
	if dnsWaits && spec.DNSPolicy == corev1.DNSClusterFirstWithHostNet {
		add("CCMNeedsClusterDNS", "its dnsPolicy sends lookups to the cluster's DNS, which has no ready pod, and may not get one until this controller has lifted the init taint",
			"if it reaches the platform by name, set dnsPolicy to Default", "patch", "-p", `{"spec":{"template":{"spec":{"dnsPolicy":"Default"}}}}`)
	}

	fitting, obstacles := w.place(nodes)
	takesPorts := slices.ContainsFunc(spec.Containers, func(c corev1.Container) bool { return len(c.Ports) > 0 })
	switch {
	case w.kind == staticPod:
	case fitting == 0:
		add("CCMUnschedulable", "no Node can take it: "+obstacles, "correct its nodeSelector, affinity or tolerations", "edit")
	case w.kind == "DaemonSet":
	case w.replicas == 0:
		add("CCMScaledToZero", "it has no replicas, and no other CCM here runs", "scale it up, unless a CCM outside the cluster has taken over", "scale", "--replicas=1")
	case spec.HostNetwork && w.replicas > fitting && (takesPorts || w.ready < w.replicas):
		add("CCMTooManyReplicas", fmt.Sprintf("it wants %d replicas, but the host's network allows one on a Node, and %s can take it", w.replicas, report.Count(int(fitting), "Node")),
			"scale it down", "scale", fmt.Sprint("--replicas=", fitting))
	}
	if len(found) == 0 && w.ready == 0 {
		add("CCMNotRunning", "none of its pods is ready, so it initialises and deletes no Node", "read its pods' events and logs", "describe")
	}
	return found
}

// tolerates does without Toleration.ToleratesTaint, whose signature differs between the versions that we build on.
func (w workload) tolerates(taint corev1.Taint) bool {
	return slices.ContainsFunc(w.pod.Spec.Tolerations, func(t corev1.Toleration) bool {
		matches := t.Value == taint.Value
		have, haveErr := strconv.ParseInt(taint.Value, 10, 64)
		bound, boundErr := strconv.ParseInt(t.Value, 10, 64)
		switch t.Operator {
		case corev1.TolerationOpExists:
			matches = true
		case "Lt":
			matches = haveErr == nil && boundErr == nil && have < bound
		case "Gt":
			matches = haveErr == nil && boundErr == nil && have > bound
		}
		return matches && (t.Key == "" || t.Key == taint.Key) && (t.Effect == "" || t.Effect == taint.Effect)
	})
}

// place counts the Nodes that could take w, and says what keeps it from the others.
func (w workload) place(nodes []corev1.Node) (fitting int32, obstacles string) {
	affinity := nodeaffinity.GetRequiredNodeAffinity(&corev1.Pod{Spec: w.pod.Spec})
	barred := map[string]int{}
	for i := range nodes {
		taints := nodes[i].Spec.Taints
		blocking := slices.IndexFunc(taints, func(t corev1.Taint) bool { return lasts(t) && !w.tolerates(t) })
		if matches, _ := affinity.Match(&nodes[i]); !matches { // a term that cannot be parsed matches nothing
			barred["outside its nodeSelector or affinity"]++
		} else if blocking >= 0 {
			barred["tainted "+taints[blocking].Key]++
		} else {
			fitting++
		}
	}
	var parts []string
	for _, why := range slices.Sorted(maps.Keys(barred)) {
		parts = append(parts, fmt.Sprint(barred[why], " ", why))
	}
	return fitting, strings.Join(parts, "; ")
}

// lasts reports whether a taint keeps a pod away for good. The kubelet's conditions pass by
// themselves, but for not-ready, which may wait for the CCM. The init taint has a finding of its own.
func lasts(t corev1.Taint) bool {
	if t.Key == corev1.TaintNodeNotReady {
		return t.Effect == corev1.TaintEffectNoSchedule
	}
	return t.Effect != corev1.TaintEffectPreferNoSchedule && !kube.IsInitTaint(t) && !strings.HasPrefix(t.Key, "node.kubernetes.io/")
}
