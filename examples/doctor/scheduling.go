package main

import (
	"context"
	"fmt"
	"maps"
	"regexp"
	"slices"
	"strings"

	"github.com/go-logr/logr"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	cloudapi "k8s.io/cloud-provider/api"
	"k8s.io/component-helpers/scheduling/corev1/nodeaffinity"

	"github.com/providerkit/providerkit/instances/kube"
)

// A workload is a Deployment or a DaemonSet.
type workload struct {
	metav1.ObjectMeta
	kind            string
	pod             corev1.PodSpec
	replicas, ready int32
}

var (
	controllerName = regexp.MustCompile(`cloud-controller-manager|cloud-provider|vsphere-cpi|(^|[-/])ccm($|[-:@])`)
	// These are named like one, but serve only load balancers, and initialise no Node.
	balancerName = regexp.MustCompile(`kube-vip|^ibm-cloud-provider-ip-`)
)

// isController reports whether w is this cluster's cloud-controller-manager.
func (w workload) isController() bool {
	return slices.ContainsFunc(w.pod.Containers, func(c corev1.Container) bool {
		// One in a pod with a kubeconfig serves a guest cluster, as KubeVirt's does.
		remote := !w.pod.HostNetwork && slices.ContainsFunc(slices.Concat(c.Command, c.Args), func(arg string) bool { return strings.HasPrefix(arg, "--kubeconfig") })
		image := c.Image[strings.LastIndex(c.Image, "/")+1:] // CSI drivers are published under cloud-provider-* too
		names := []string{w.Name, c.Name, image}
		return !remote && !strings.Contains(w.Name, "operator") && slices.ContainsFunc(names, controllerName.MatchString) && !slices.ContainsFunc(names, balancerName.MatchString)
	})
}

func (d *doctor) checkControllers(ctx context.Context, c *cluster, nodes []corev1.Node) error {
	deployments, err := c.AppsV1().Deployments("").List(ctx, metav1.ListOptions{})
	if err != nil {
		return err
	}
	daemonSets, err := c.AppsV1().DaemonSets("").List(ctx, metav1.ListOptions{})
	if err != nil {
		return err
	}
	var all []workload
	for _, o := range deployments.Items {
		all = append(all, workload{o.ObjectMeta, "Deployment", o.Spec.Template.Spec, *o.Spec.Replicas, o.Status.ReadyReplicas})
	}
	for _, o := range daemonSets.Items {
		all = append(all, workload{o.ObjectMeta, "DaemonSet", o.Spec.Template.Spec, o.Status.DesiredNumberScheduled, o.Status.NumberReady})
	}
	all = slices.DeleteFunc(all, func(w workload) bool { return !w.isController() })
	if len(all) == 0 {
		d.show(subject{Object: "CCM", Summary: "no Deployment or DaemonSet here looks like one"})
	}
	for _, w := range all {
		d.show(subject{Object: w.kind + " " + key(w.ObjectMeta), Summary: fmt.Sprintf("a CCM, with %d of %d pods ready", w.ready, w.replicas)})
		d.Findings = append(d.Findings, w.findings(c.location, nodes)...)
	}
	return nil
}

func (w workload) findings(at location, nodes []corev1.Node) (found []finding) {
	add := func(reason, cause, fix, verb string, args ...string) {
		found = append(found, finding{
			Object: w.kind + " " + key(w.ObjectMeta), Reason: reason, Cause: cause, Fix: fix,
			Command: at.kubectl(append([]string{"-n", w.Namespace, verb, strings.ToLower(w.kind), w.Name}, args...)...),
		})
	}
	if !w.tolerates(corev1.Taint{Key: cloudapi.TaintExternalCloudProvider, Value: "true", Effect: corev1.TaintEffectNoSchedule}) {
		toleration := fmt.Sprintf(`{"key":%q,"operator":"Exists"}`, cloudapi.TaintExternalCloudProvider)
		path, value := "/-", toleration
		if len(w.pod.Tolerations) == 0 {
			path, value = "", "["+toleration+"]"
		}
		add("CCMIntolerant", "it does not tolerate the init taint, so it can never start on the Nodes that wait for it", "add the toleration",
			"patch", "--type=json", "-p", fmt.Sprintf(`[{"op":"add","path":"/spec/template/spec/tolerations%s","value":%s}]`, path, value))
	}
	if !w.pod.HostNetwork {
		add("CCMNeedsPodNetwork", "it needs the pod network, which may not start until this controller has lifted the init taint", "run it on the host's network",
			"patch", "-p", `{"spec":{"template":{"spec":{"hostNetwork":true}}}}`)
	}

	fitting, obstacles := w.place(nodes)
	takesPorts := w.pod.HostNetwork && slices.ContainsFunc(w.pod.Containers, func(c corev1.Container) bool { return len(c.Ports) > 0 })
	switch {
	case fitting == 0:
		add("CCMUnschedulable", "no Node can take it: "+obstacles, "correct its nodeSelector, affinity or tolerations", "edit")
	case w.kind == "DaemonSet":
	case w.replicas == 0:
		add("CCMScaledToZero", "it has no replicas", "scale it up, unless another CCM has taken over", "scale", "--replicas=1")
	case w.pod.HostNetwork && w.replicas > fitting && (takesPorts || w.ready < w.replicas):
		add("CCMTooManyReplicas", fmt.Sprintf("it wants %d replicas, but the host's network allows one on a Node, and %s can take it", w.replicas, count(int(fitting), "Node")),
			"scale it down", "scale", fmt.Sprint("--replicas=", fitting))
	}
	return found
}

func (w workload) tolerates(taint corev1.Taint) bool {
	return slices.ContainsFunc(w.pod.Tolerations, func(t corev1.Toleration) bool { return t.ToleratesTaint(logr.Discard(), &taint, true) })
}

// place counts the Nodes that could take w, and says what keeps it from the others.
func (w workload) place(nodes []corev1.Node) (fitting int32, obstacles string) {
	affinity := nodeaffinity.GetRequiredNodeAffinity(&corev1.Pod{Spec: w.pod})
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
