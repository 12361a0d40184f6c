package loadbalancer_test

import (
	"errors"
	"fmt"
	"slices"
	"strings"

	"github.com/google/go-cmp/cmp"
	corev1 "k8s.io/api/core/v1"
	discoveryv1 "k8s.io/api/discovery/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/labels"
	"k8s.io/client-go/dynamic"
	"k8s.io/utils/ptr"

	"github.com/providerkit/providerkit/internal/testenv"
	"github.com/providerkit/providerkit/internal/testenv/apiserver"
	"github.com/providerkit/providerkit/internal/testenv/lbrig"
)

const workers = "cluster.x-k8s.io/cluster-name=dev,cluster.x-k8s.io/role=worker"

// stockKubeVirt does for svc what KubeVirt's controller does, with those annotations and more of a spec.
func (r *rig) stockKubeVirt(svc *corev1.Service, annotations, spec string) holding {
	r.Helper()
	r.patch(svc, `{"metadata":{"finalizers":[%q]}}`, finalizer)
	r.plant(r.objects(), `{apiVersion: v1, kind: Service, metadata: {name: %s, annotations: {%s}, labels: {
  cluster.x-k8s.io/tenant-service-name: %s, cluster.x-k8s.io/tenant-service-namespace: %s, cluster.x-k8s.io/cluster-name: dev}},
  spec: {type: LoadBalancer, ports: [{name: web, protocol: TCP, port: 80, targetPort: %d}], %s}}`,
		r.name(svc), annotations, svc.Name, svc.Namespace, svc.Spec.Ports[0].NodePort, spec)
	r.Await(func() error { return same("having an address", ip(r.twin(svc)) != "", true) })
	svc = r.get(svc)
	svc.Status = r.twin(svc).Status
	_, err := r.services().UpdateStatus(r.Context(), svc, metav1.UpdateOptions{})
	r.must(err)
	return r.served(svc)
}

func (r *rig) awaitTwin(svc *corev1.Service, check func(*corev1.Service) error) {
	r.Helper()
	r.Await(func() error { return check(r.twin(svc)) })
}

func selects(twin *corev1.Service, want string) error {
	return same("the selector", labels.Set(twin.Spec.Selector).String(), want)
}

var kubeVirtTests = map[string]func(*rig){
	"stock Services keep their addresses and objects through the swap": func(r *rig) {
		usual, apart := r.create("usual", 80, "pool", "a"), r.create("apart", 80, "pool", "edited-since")
		r.patch(apart, `{"spec":{"loadBalancerIP":"192.0.2.7","externalTrafficPolicy":"Local"}}`)
		held := map[*corev1.Service]holding{
			usual: r.stockKubeVirt(usual, "pool: a", "selector: {cluster.x-k8s.io/role: worker, cluster.x-k8s.io/cluster-name: dev}"),
			apart: r.stockKubeVirt(apart, "pool: a, host: own", "selector: {edited: by-hand}"),
		}
		before := map[*corev1.Service]*corev1.Service{usual: r.twin(usual), apart: r.twin(apart)}
		r.Start(plain)
		for svc, want := range held {
			r.awaitEvent(svc, "Ensured load balancer")
			r.keeps(svc, want)
			after := r.twin(svc)
			delete(after.Annotations, "loadbalancer.providerkit/copied")
			if diff := cmp.Diff([]any{before[svc].Spec, before[svc].Labels, before[svc].Annotations}, []any{after.Spec, after.Labels, after.Annotations}); diff != "" {
				r.Errorf("the swap changed %s (-before +after):\n%s", svc.Name, diff)
			}
		}
		r.annotate(apart, "pool", ptr.To("b"))
		r.awaitTwin(apart, func(twin *corev1.Service) error {
			return errors.Join(same("the pool", twin.Annotations["pool"], "b"), same("the host's annotation", twin.Annotations["host"], "own"),
				same("loadBalancerIP", twin.Spec.LoadBalancerIP, ""), selects(twin, "edited=by-hand"))
		})
		r.remove(usual, apart)
		r.wantEmpty()
	},

	"edits reach the host, and drift is mended": func(r *rig) {
		p := plain
		p.InfraLabels = map[string]string{"team": "blue"}
		r.Start(p)
		svc := r.create("web", 80, "old", "x")
		held, nodePort := r.served(svc), r.twin(svc).Spec.Ports[0].NodePort
		r.patch(svc, `{"metadata":{"annotations":{"old":null,"new":"y"}},"spec":{"externalTrafficPolicy":"Local","loadBalancerSourceRanges":["192.0.2.0/24"],
			"ports":[{"name":"web","port":80},{"name":"quic","port":80,"protocol":"UDP"}]}}`)
		svc = r.get(svc)
		follows := func(twin *corev1.Service) error {
			if len(twin.Spec.Ports) != 2 {
				return fmt.Errorf("the ports are %v", twin.Spec.Ports)
			}
			return errors.Join(selects(twin, workers), same("the label", twin.Labels["team"], "blue"),
				same("the annotations", twin.Annotations["old"]+twin.Annotations["new"], "y"),
				same("the policy", twin.Spec.ExternalTrafficPolicy, "Local"), same("the ranges", strings.Join(twin.Spec.LoadBalancerSourceRanges, ","), "192.0.2.0/24"),
				same("the host's node port", twin.Spec.Ports[0].NodePort, nodePort), same("the target", twin.Spec.Ports[1].TargetPort.IntVal, svc.Spec.Ports[1].NodePort))
		}
		r.awaitTwin(svc, follows)
		r.patchObject(svc, `{"metadata":{"labels":{"team":"red"},"annotations":{"new":null}},"spec":{"selector":{"stray":"x"},"loadBalancerSourceRanges":null,"ports":[{"name":"web","port":80,"nodePort":%d}]}}`, nodePort)
		r.awaitTwin(svc, follows)
		r.patch(svc, `{"spec":{"externalTrafficPolicy":"Cluster"}}`)
		r.awaitTwin(svc, func(twin *corev1.Service) error {
			return same("the policy", twin.Spec.ExternalTrafficPolicy, "Cluster")
		})
		r.keeps(svc, held)
	},

	"a health check port that is taken on the host is no obstacle": func(r *rig) {
		// Ports this low are never given out unasked while higher ones are free.
		r.plant(r.objects(), `{apiVersion: v1, kind: Service, metadata: {name: neighbour}, spec: {type: NodePort, ports: [{port: 80, nodePort: 30007}]}}`)
		defer func() { r.must(r.objects().Delete(r.Context(), "neighbour", metav1.DeleteOptions{})) }()
		svc := r.create("web", 80)
		r.patch(svc, `{"spec":{"externalTrafficPolicy":"Local","healthCheckNodePort":30007}}`)
		r.Start(plain)
		r.served(svc)
	},
}

func (r *rig) slices(s *apiserver.Server) dynamic.ResourceInterface {
	return dynamic.NewForConfigOrDie(s.Config).Resource(discoveryv1.SchemeGroupVersion.WithResource("endpointslices")).Namespace(r.Namespace)
}

func (r *rig) plantHostSlice(name, service, manager string) {
	r.Helper()
	r.plant(r.slices(r.Host), `{apiVersion: discovery.k8s.io/v1, kind: EndpointSlice, addressType: IPv4, endpoints: [{addresses: [10.9.9.9]}],
  metadata: {name: %s, labels: {kubernetes.io/service-name: %s, endpointslice.kubernetes.io/managed-by: %s}}}`, name, service, manager)
}

// plantPods puts endpoints of the Service web on the Nodes a and b, and one on none.
func (r *rig) plantPods() {
	r.Helper()
	for i, name := range []string{"a", "b", "idle"} {
		r.plantVM(name, cluster, fmt.Sprintf(`[{"name": "second", "ipAddress": "10.7.0.1"}, {"name": "default", "ipAddress": "10.1.0.%d"}]`, i+1))
	}
	r.plant(r.slices(r.Guest), `{apiVersion: discovery.k8s.io/v1, kind: EndpointSlice, addressType: IPv4, metadata: {name: web-1, labels: {kubernetes.io/service-name: web}},
  endpoints: [{addresses: [10.2.0.1], nodeName: a}, {addresses: [10.2.0.2], nodeName: a}, {addresses: [10.2.0.3], nodeName: b}, {addresses: [10.2.0.4]}]}`)
}

// awaitSlices waits for the host's slices to be exactly those, each as "name: addresses that are not unready".
func (r *rig) awaitSlices(want ...string) {
	r.Helper()
	r.Await(func() error {
		all, err := r.Host.Client.DiscoveryV1().EndpointSlices(r.Namespace).List(r.Context(), metav1.ListOptions{})
		r.must(err)
		var got []string
		for _, slice := range all.Items {
			text := slice.Name + ":"
			for _, e := range slice.Endpoints {
				if ptr.Deref(e.Conditions.Ready, true) {
					text += " " + e.Addresses[0]
				}
			}
			got = append(got, text)
		}
		return same("the slices", strings.Join(got, "; "), strings.Join(slices.Sorted(slices.Values(want)), "; "))
	})
}

func (r *rig) withSlices(selectorless bool) lbrig.Process {
	r.Grant(r.Guest, lbrig.Rule("discovery.k8s.io", "endpointslices", "list", "watch"))
	r.Grant(r.Host, lbrig.Rule("discovery.k8s.io", "endpointslices", "list", "watch", "create", "update", "delete"), lbrig.Rule("", "endpoints", "delete"))
	p := plain
	p.EndpointSlices, p.Selectorless = true, selectorless
	return p
}

var sliceTests = map[string]func(*rig){
	"stock slices are taken over, and follow the pods and the VMs": func(r *rig) {
		r.plantPods()
		svc := r.create("web", 80)
		held := r.stockKubeVirt(svc, "", "")
		r.plantHostSlice("stock-x7k2p", r.name(svc), "kubevirt-eps-controller")
		// Another cluster has a Service of the same name.
		r.plant(r.objects(), `{apiVersion: v1, kind: Service, spec: {ports: [{port: 80}]}, metadata: {name: theirs, labels: {
  cluster.x-k8s.io/tenant-service-name: web, cluster.x-k8s.io/tenant-service-namespace: %s, cluster.x-k8s.io/cluster-name: other}}}`, r.Namespace)
		r.plantHostSlice("theirs", "theirs", "kubevirt-eps-controller")
		const theirs = "theirs: 10.9.9.9"

		r.Start(r.withSlices(true))
		r.awaitSlices("stock-x7k2p: 10.1.0.1 10.1.0.2", theirs)
		slice, err := r.Host.Client.DiscoveryV1().EndpointSlices(r.Namespace).Get(r.Context(), "stock-x7k2p", metav1.GetOptions{})
		r.must(err)
		r.must(errors.Join(same("the port", *slice.Ports[0].Port, svc.Spec.Ports[0].NodePort), same("the host", *slice.Endpoints[0].NodeName, "host-0")))
		r.patchVM("a", `{"status":{"interfaces":[{"name":"default","ipAddress":"10.1.0.8"}]}}`)
		r.patchVM("b", `{"status":{"phase":"Failed"}}`)
		r.awaitSlices("stock-x7k2p: 10.1.0.8", theirs)
		r.must(r.slices(r.Host).Delete(r.Context(), "stock-x7k2p", metav1.DeleteOptions{}))
		r.awaitSlices(r.name(svc)+"-ipv4-0: 10.1.0.8", theirs)
		r.keeps(svc, held)
		r.remove(svc)
		r.awaitSlices(theirs)
	},

	"a change of policy moves between the selector and slices": func(r *rig) {
		r.plantPods()
		r.Start(r.withSlices(false))
		svc := r.create("web", 80)
		held := r.served(svc)
		r.must(selects(r.twin(svc), workers))
		r.plantHostSlice("by-selector", r.name(svc), "endpointslice-controller.k8s.io")
		r.patch(svc, `{"spec":{"externalTrafficPolicy":"Local"}}`)
		r.awaitSlices(r.name(svc) + "-ipv4-0: 10.1.0.1 10.1.0.2")
		r.must(selects(r.twin(svc), ""))
		r.patch(svc, `{"spec":{"externalTrafficPolicy":"Cluster"}}`)
		r.awaitSlices()
		r.must(selects(r.twin(svc), workers))
		r.keeps(svc, held)
	},

	"a kill at every request leaves one slice": func(r *rig) {
		testenv.Slow(r.T)
		r.plantPods()
		p := r.withSlices(true)
		for n, killed := 1, true; killed; n++ {
			svc := r.create("web", 80)
			killed = r.killedAt(n, p, func() error { _, err := r.holds(svc); return err })
			stop := r.Start(p)
			r.served(svc)
			r.awaitSlices(r.name(svc) + "-ipv4-0: 10.1.0.1 10.1.0.2")
			r.remove(svc)
			r.awaitSlices()
			stop()
		}
	},

	"selectorless alone leaves the slices to their writer": func(r *rig) {
		r.plantPods()
		p := r.withSlices(true)
		p.EndpointSlices = false
		svc := r.create("web", 80)
		r.plantHostSlice("hypershift", r.name(svc), "control-plane-operator.hypershift.openshift.io")
		r.Start(p)
		r.served(svc)
		r.must(selects(r.twin(svc), ""))
		r.awaitSlices("hypershift: 10.9.9.9")
	},

	"under the stock role the address comes, and the missing right is named": func(r *rig) {
		r.Grant(r.Guest, lbrig.Rule("discovery.k8s.io", "endpointslices", "list", "watch"))
		p := plain
		p.EndpointSlices, p.Selectorless = true, true
		r.Start(p)
		svc := r.create("web", 80)
		r.served(svc)
		r.awaitEvent(svc, `cannot list resource "endpointslices"`)
	},
}
