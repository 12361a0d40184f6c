package loadbalancertest

import (
	"context"
	"net/netip"
	"testing"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/client-go/dynamic"
	"k8s.io/client-go/rest"
)

var (
	services       = schema.GroupVersionResource{Version: "v1", Resource: "services"}
	endpointSlices = schema.GroupVersionResource{Group: "discovery.k8s.io", Version: "v1", Resource: "endpointslices"}
)

// StartKubeVirt gives addresses to the LoadBalancer Services of a namespace, and collects the EndpointSlices of those that are deleted.
func StartKubeVirt(t testing.TB, admin *rest.Config, namespace string) *Host {
	t.Helper()
	h, client := newHost(), connect(t, admin)
	twins := client.Resource(services).Namespace(namespace)
	h.revisit = control(t, client, services, namespace, func(ctx context.Context, svc *unstructured.Unstructured) error {
		if svc.GetDeletionTimestamp() != nil {
			if err := collect(ctx, client.Resource(endpointSlices).Namespace(namespace), svc); err != nil {
				return err
			}
		}
		if done, err := h.finalize(ctx, twins, svc, "service.kubernetes.io/load-balancer-cleanup"); done {
			return err
		}
		if text(svc, "spec", "type") != "LoadBalancer" || ingress(svc) != "" {
			return nil
		}
		return h.allocate(svc, func(ip string) error { return setIngress(ctx, twins, svc, ip) })
	})
	return h
}

func collect(ctx context.Context, client dynamic.ResourceInterface, owner metav1.Object) error {
	all, err := client.List(ctx, metav1.ListOptions{})
	if err != nil {
		return err
	}
	for i := range all.Items {
		if o := &all.Items[i]; metav1.IsControlledBy(o, owner) {
			if err := client.Delete(ctx, o.GetName(), metav1.DeleteOptions{}); err != nil {
				return err
			}
		}
	}
	return nil
}

// StartKubeVIP writes the status of each LoadBalancer Service of a guest cluster from its annotation kube-vip.io/loadbalancerIPs.
// For 0.0.0.0 it takes a lease, which lasts for as long as the Service keeps the annotations that record it.
func StartKubeVIP(t testing.TB, admin *rest.Config) {
	t.Helper()
	client, lease := connect(t, admin), netip.MustParseAddr("198.19.0.0")
	control(t, client, services, "", func(ctx context.Context, svc *unstructured.Unstructured) error {
		annotations, writer := svc.GetAnnotations(), client.Resource(services).Namespace(svc.GetNamespace())
		ip := annotations["kube-vip.io/loadbalancerIPs"]
		switch {
		case ip == "" || text(svc, "spec", "type") != "LoadBalancer" || svc.GetDeletionTimestamp() != nil:
			return nil
		case annotations["kube-vip.io/vipHost"] == "":
			annotations["kube-vip.io/vipHost"] = "control-plane-0"
		case ip != "0.0.0.0":
			return setIngress(ctx, writer, svc, ip)
		case annotations["kube-vip.io/hwaddr"] != "" && annotations["kube-vip.io/requestedIP"] != "":
			return setIngress(ctx, writer, svc, annotations["kube-vip.io/requestedIP"])
		default:
			lease = lease.Next()
			annotations["kube-vip.io/hwaddr"], annotations["kube-vip.io/requestedIP"] = "00:00:5e:00:53:01", lease.String()
		}
		svc.SetAnnotations(annotations)
		_, err := writer.Update(ctx, svc, metav1.UpdateOptions{})
		return err
	})
}

func ingress(svc *unstructured.Unstructured) string {
	all, _, _ := unstructured.NestedSlice(svc.Object, "status", "loadBalancer", "ingress")
	if len(all) == 0 {
		return ""
	}
	first, _ := all[0].(map[string]any)
	ip, _ := first["ip"].(string)
	return ip
}

func setIngress(ctx context.Context, client dynamic.ResourceInterface, svc *unstructured.Unstructured, ip string) error {
	if ip == ingress(svc) {
		return nil
	}
	svc.Object["status"] = map[string]any{"loadBalancer": map[string]any{"ingress": []any{map[string]any{"ip": ip}}}}
	_, err := client.UpdateStatus(ctx, svc, metav1.UpdateOptions{})
	return err
}
