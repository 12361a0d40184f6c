package loadbalancertest

import (
	"cmp"
	"context"
	"encoding/base64"
	"encoding/json"
	"encoding/pem"
	"errors"
	"fmt"
	"net/http"
	"net/http/httptest"
	"testing"
	"time"

	admissionv1 "k8s.io/api/admission/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/apimachinery/pkg/util/wait"
	"k8s.io/client-go/dynamic"
	"k8s.io/client-go/rest"
	"k8s.io/utils/ptr"
)

var (
	loadBalancers = schema.GroupVersionResource{Group: "loadbalancer.harvesterhci.io", Version: "v1beta1", Resource: "loadbalancers"}
	crds          = schema.GroupVersionResource{Group: "apiextensions.k8s.io", Version: "v1", Resource: "customresourcedefinitions"}
	webhooks      = schema.GroupVersionResource{Group: "admissionregistration.k8s.io", Version: "v1", Resource: "mutatingwebhookconfigurations"}
)

// Like Harvester's, this CRD has no status subresource.
const crd = `{
	"apiVersion": "apiextensions.k8s.io/v1", "kind": "CustomResourceDefinition",
	"metadata": {"name": "loadbalancers.loadbalancer.harvesterhci.io"},
	"spec": {
		"group": "loadbalancer.harvesterhci.io", "scope": "Namespaced", "names": {"kind": "LoadBalancer", "plural": "loadbalancers"},
		"versions": [{
			"name": "v1beta1", "served": true, "storage": true,
			"schema": {"openAPIV3Schema": {"type": "object", "x-kubernetes-preserve-unknown-fields": true}}
		}]
	}
}`

const webhook = `{
	"apiVersion": "admissionregistration.k8s.io/v1", "kind": "MutatingWebhookConfiguration",
	"metadata": {"name": "loadbalancertest-%[1]s"},
	"webhooks": [{
		"name": "loadbalancers.loadbalancertest.invalid", "admissionReviewVersions": ["v1"], "sideEffects": "None", "timeoutSeconds": 30,
		"clientConfig": {"url": %[2]q, "caBundle": %[3]q},
		"namespaceSelector": {"matchLabels": {"kubernetes.io/metadata.name": %[1]q}},
		"rules": [{"apiGroups": ["loadbalancer.harvesterhci.io"], "apiVersions": ["v1beta1"], "resources": ["loadbalancers"], "operations": ["CREATE", "UPDATE"]}]
	}]
}`

// StartHarvester installs the LoadBalancer CRD if it is missing, and serves the objects of a namespace that exists.
// One that asks for no network, and names no management network, is put on default/vlan1.
func StartHarvester(t testing.TB, admin *rest.Config, namespace string) *Host {
	t.Helper()
	h, client := newHost(), connect(t, admin)
	objects := client.Resource(loadBalancers).Namespace(namespace)
	server := httptest.NewTLSServer(http.HandlerFunc(admit))
	t.Cleanup(server.Close)
	ca := base64.StdEncoding.EncodeToString(pem.EncodeToMemory(&pem.Block{Type: "CERTIFICATE", Bytes: server.Certificate().Raw}))
	install(t, client.Resource(crds), crd)
	install(t, client.Resource(webhooks), fmt.Sprintf(webhook, namespace, server.URL, ca))
	t.Cleanup(func() {
		// The API server may have gone first.
		_ = client.Resource(webhooks).Delete(context.Background(), "loadbalancertest-"+namespace, metav1.DeleteOptions{})
	})

	probe := &unstructured.Unstructured{Object: map[string]any{
		"apiVersion": loadBalancers.GroupVersion().String(), "kind": "LoadBalancer",
		"metadata": map[string]any{"name": "probe"}, "spec": map[string]any{"workloadType": "cluster"},
	}}
	var last error
	if err := wait.PollUntilContextTimeout(t.Context(), 20*time.Millisecond, 3*time.Minute, true, func(ctx context.Context) (bool, error) {
		var made *unstructured.Unstructured
		made, last = objects.Create(ctx, probe, metav1.CreateOptions{DryRun: []string{metav1.DryRunAll}})
		return last == nil && len(made.GetAnnotations()) > 0, nil
	}); err != nil {
		t.Fatalf("waiting for the CRD and its webhook: %v", errors.Join(err, last))
	}

	h.revisit = control(t, client, loadBalancers, namespace, func(ctx context.Context, o *unstructured.Unstructured) error {
		if done, err := h.finalize(ctx, objects, o, "wrangler.cattle.io/harvester-lb-controller"); done {
			return err
		}
		switch {
		case text(o, "status", "allocatedAddress", "ip") != "":
			return nil
		case text(o, "spec", "ipam") == "dhcp":
			return setStatus(ctx, objects, o, map[string]any{"ip": "0.0.0.0"})
		}
		return h.allocate(o, func(ip string) error {
			if ip == "" {
				return setStatus(ctx, objects, o, nil)
			}
			return setStatus(ctx, objects, o, map[string]any{"ip": ip, "ipPool": "pool", "mask": "255.254.0.0", "gateway": "198.19.255.254"})
		})
	})
	return h
}

func install(t testing.TB, client dynamic.ResourceInterface, manifest string) {
	t.Helper()
	var o unstructured.Unstructured
	err := o.UnmarshalJSON([]byte(manifest))
	if err == nil {
		_, err = client.Create(t.Context(), &o, metav1.CreateOptions{})
	}
	if err != nil && !apierrors.IsAlreadyExists(err) {
		t.Fatal(err)
	}
}

func setStatus(ctx context.Context, client dynamic.ResourceInterface, o *unstructured.Unstructured, allocated map[string]any) error {
	status := map[string]any{"conditions": []any{map[string]any{"type": "Ready", "status": "False", "message": "no available IP"}}}
	if allocated != nil {
		status = map[string]any{"conditions": []any{map[string]any{"type": "Ready", "status": "True"}}, "allocatedAddress": allocated}
	}
	if address := text(o, "status", "address"); address != "" {
		status["address"] = address
	}
	o.Object["status"] = status
	_, err := client.Update(ctx, o, metav1.UpdateOptions{})
	return err
}

// admit refuses a change of mode, and overwrites the annotations by which a pool is chosen.
func admit(w http.ResponseWriter, r *http.Request) {
	var review admissionv1.AdmissionReview
	var o, old unstructured.Unstructured
	if json.NewDecoder(r.Body).Decode(&review) != nil || review.Request == nil || o.UnmarshalJSON(review.Request.Object.Raw) != nil {
		http.Error(w, "want an AdmissionReview", http.StatusBadRequest)
		return
	}
	review.Response = &admissionv1.AdmissionResponse{UID: review.Request.UID, Allowed: true}
	updated := old.UnmarshalJSON(review.Request.OldObject.Raw) == nil
	if updated && (text(&o, "spec", "ipam") != text(&old, "spec", "ipam") || text(&o, "spec", "workloadType") != text(&old, "spec", "workloadType")) {
		review.Response.Allowed, review.Response.Result = false, &metav1.Status{Message: "ipam and workloadType cannot change"}
	} else {
		const prefix = "loadbalancer.harvesterhci.io/"
		annotations := o.GetAnnotations()
		if annotations == nil {
			annotations = map[string]string{}
		}
		annotations[prefix+"namespace"], annotations[prefix+"project"] = review.Request.Namespace, "local/p-test"
		annotations[prefix+"network"] = cmp.Or(annotations[prefix+"network"], annotations["cloudprovider.harvesterhci.io/managementNetwork"], "default/vlan1")
		review.Response.PatchType = ptr.To(admissionv1.PatchTypeJSONPatch)
		review.Response.Patch, _ = json.Marshal([]map[string]any{{"op": "add", "path": "/metadata/annotations", "value": annotations}}) // strings always encode
	}
	review.Request = nil
	_ = json.NewEncoder(w).Encode(review) // a lost reply fails the API server's request
}
