package nodes

import (
	"context"
	"fmt"
	"regexp"
	"slices"
	"strings"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/providerkit/providerkit/examples/doctor/doctorapp/internal/cluster"
	"github.com/providerkit/providerkit/examples/doctor/doctorapp/internal/provider"
	"github.com/providerkit/providerkit/examples/doctor/doctorapp/internal/report"
	"github.com/providerkit/providerkit/instances/kube"
)

// staticPod is the kind of the copies of one manifest that kubelets run by themselves.
const staticPod = "Static pod"

// A workload is a Deployment, a DaemonSet or a static pod.
type workload struct {
	metav1.ObjectMeta
	kind            string
	pod             corev1.PodTemplateSpec
	replicas, ready int32
}

func (w workload) String() string { return w.kind + " " + cluster.Key(w.ObjectMeta) }

var (
	controllerName = regexp.MustCompile(`cloud-controller-manager|cloud-provider|vsphere-cpi|(^|[-/])ccm($|[-:@])`)
	// These are named like one, but serve only load balancers, and initialise no Node.
	balancerName = regexp.MustCompile(`kube-vip|^ibm-cloud-provider-ip-`)
)

// isController reports whether w is this cluster's cloud-controller-manager.
func (w workload) isController() bool {
	return slices.ContainsFunc(w.pod.Spec.Containers, func(c corev1.Container) bool {
		// One in a pod with a kubeconfig serves a guest cluster, as KubeVirt's does. A static pod has no other way in.
		remote := w.kind != staticPod && !w.pod.Spec.HostNetwork &&
			slices.ContainsFunc(slices.Concat(c.Command, c.Args), func(arg string) bool { return strings.HasPrefix(arg, "--kubeconfig") })
		image := c.Image[strings.LastIndex(c.Image, "/")+1:] // CSI drivers are published under cloud-provider-* too
		names := []string{w.Name, c.Name, image}
		return !remote && !strings.Contains(w.Name, "operator") && slices.ContainsFunc(names, controllerName.MatchString) && !slices.ContainsFunc(names, balancerName.MatchString)
	})
}

func (d *diagnosis) checkControllers(ctx context.Context, p *provider.Command, c *cluster.Cluster, nodes []corev1.Node) error {
	all, err := listWorkloads(ctx, c)
	if err != nil {
		return err
	}
	dnsWaits := dnsIsDown(all) && slices.ContainsFunc(nodes, func(n corev1.Node) bool { return slices.ContainsFunc(n.Spec.Taints, kube.IsInitTaint) })
	controllers := slices.DeleteFunc(all, func(w workload) bool { return !w.isController() })
	if len(controllers) == 0 {
		d.Show(report.Subject{Object: "CCM", Summary: "no Deployment, DaemonSet or static pod here looks like one"})
	}
	for _, w := range controllers {
		// A migration leaves the former CCM so.
		if w.kind == "Deployment" && w.replicas == 0 && slices.ContainsFunc(controllers, func(o workload) bool { return o.replicas > 0 && o.ready > 0 }) {
			d.Show(report.Subject{Object: w.String(), Summary: "a CCM that is scaled to zero, while another runs"})
			continue
		}
		d.Show(report.Subject{Object: w.String(), Summary: fmt.Sprintf("a CCM, with %d of %d pods ready", w.ready, w.replicas)})
		d.Findings = append(d.Findings, w.findings(c.Location, nodes, dnsWaits)...)
	}
	accounts := accountsOf(controllers, p.Provider)
	if d.account != "" {
		accounts = []string{d.account}
	}
	if len(accounts) == 0 {
		d.Show(report.Subject{Object: "Rights", Summary: "no CCM here runs as a service account; name one with --service-account"})
	}
	for _, account := range accounts {
		if err := d.checkRights(ctx, c, account, rightsNeeded(p)); err != nil {
			d.Skip("the rights of "+account, err)
		}
	}
	return nil
}

func listWorkloads(ctx context.Context, c *cluster.Cluster) (all []workload, err error) {
	deployments, err := c.AppsV1().Deployments("").List(ctx, metav1.ListOptions{})
	if err != nil {
		return nil, err
	}
	daemonSets, err := c.AppsV1().DaemonSets("").List(ctx, metav1.ListOptions{})
	if err != nil {
		return nil, err
	}
	pods, err := c.CoreV1().Pods(metav1.NamespaceSystem).List(ctx, metav1.ListOptions{})
	if err != nil {
		return nil, err
	}
	for _, o := range deployments.Items {
		all = append(all, workload{o.ObjectMeta, "Deployment", o.Spec.Template, *o.Spec.Replicas, o.Status.ReadyReplicas})
	}
	for _, o := range daemonSets.Items {
		all = append(all, workload{o.ObjectMeta, "DaemonSet", o.Spec.Template, o.Status.DesiredNumberScheduled, o.Status.NumberReady})
	}
	return append(all, staticPods(pods.Items)...), nil
}

// staticPods gathers mirror pods under their manifest's name, to which each kubelet adds its Node's.
func staticPods(pods []corev1.Pod) (all []workload) {
	for _, pod := range pods {
		if !metav1.HasAnnotation(pod.ObjectMeta, corev1.MirrorPodAnnotationKey) {
			continue
		}
		name := strings.TrimSuffix(pod.Name, "-"+pod.Spec.NodeName)
		i := slices.IndexFunc(all, func(w workload) bool { return w.Name == name })
		if i < 0 {
			i = len(all)
			all = append(all, workload{ObjectMeta: metav1.ObjectMeta{Namespace: pod.Namespace, Name: name}, kind: staticPod, pod: corev1.PodTemplateSpec{ObjectMeta: pod.ObjectMeta, Spec: pod.Spec}})
		}
		all[i].replicas++
		if slices.ContainsFunc(pod.Status.Conditions, func(c corev1.PodCondition) bool { return c.Type == corev1.PodReady && c.Status == corev1.ConditionTrue }) {
			all[i].ready++
		}
	}
	return all
}

// dnsIsDown is false for a cluster whose DNS it does not recognise.
func dnsIsDown(all []workload) (down bool) {
	for _, w := range all {
		if w.pod.Labels["k8s-app"] == "kube-dns" {
			if w.ready > 0 {
				return false
			}
			down = true
		}
	}
	return down
}
