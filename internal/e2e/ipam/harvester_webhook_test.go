package ipam_test

import (
	"context"
	"encoding/json"
	"encoding/pem"
	"errors"
	"net/http"
	"net/http/httptest"
	"sync/atomic"
	"testing"
	"time"

	admissionv1 "k8s.io/api/admission/v1"
	registration "k8s.io/api/admissionregistration/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/apimachinery/pkg/util/wait"
	"k8s.io/utils/ptr"

	"github.com/providerkit/providerkit/ipam"
	"github.com/providerkit/providerkit/ipam/harvester/harvestertest"
)

// webhook has the API server apply Harvester's rules to the pools labelled webhook, as Harvester does: with 500.
func (c *ipPools) webhook(t *testing.T, networks func() []string) *httptest.Server {
	server := httptest.NewTLSServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		var review admissionv1.AdmissionReview
		var pool unstructured.Unstructured
		all, err := c.pools.List(r.Context(), metav1.ListOptions{LabelSelector: "webhook"})
		if err = errors.Join(err, json.NewDecoder(r.Body).Decode(&review)); err != nil || pool.UnmarshalJSON(review.Request.Object.Raw) != nil {
			http.Error(w, "cannot judge", http.StatusBadRequest)
			return
		}
		review.Response = &admissionv1.AdmissionResponse{UID: review.Request.UID, Allowed: true}
		if err := harvestertest.Admit(&pool, all.Items, networks()); err != nil {
			review.Response.Allowed, review.Response.Result = false, &apierrors.NewInternalError(err).ErrStatus
		}
		_ = json.NewEncoder(w).Encode(review)
	}))
	t.Cleanup(server.Close)
	configs := c.Client.AdmissionregistrationV1().ValidatingWebhookConfigurations()
	_, err := configs.Create(t.Context(), &registration.ValidatingWebhookConfiguration{
		ObjectMeta: metav1.ObjectMeta{Name: "ippools"},
		Webhooks: []registration.ValidatingWebhook{{
			Name: "validator.example.com", AdmissionReviewVersions: []string{"v1"}, SideEffects: ptr.To(registration.SideEffectClassNone),
			TimeoutSeconds: ptr.To[int32](30),
			ObjectSelector: &metav1.LabelSelector{MatchLabels: map[string]string{"webhook": "on"}},
			ClientConfig: registration.WebhookClientConfig{
				URL: &server.URL, CABundle: pem.EncodeToMemory(&pem.Block{Type: "CERTIFICATE", Bytes: server.Certificate().Raw}),
			},
			Rules: []registration.RuleWithOperations{{
				Operations: []registration.OperationType{registration.Create, registration.Update},
				Rule:       registration.Rule{APIGroups: []string{"loadbalancer.harvesterhci.io"}, APIVersions: []string{"*"}, Resources: []string{"ippools"}},
			}},
		}},
	}, metav1.CreateOptions{})
	check(t, err)
	t.Cleanup(func() { check(t, configs.Delete(context.Background(), "ippools", metav1.DeleteOptions{})) })
	return server
}

func (c *ipPools) denials(t *testing.T) {
	const labels = "metadata: {labels: {webhook: 'on'}}\n"
	name := c.create(t, labels+"spec: {ranges: [{subnet: 192.0.2.0/24}], selector: {network: default/vlan1}}")
	overlapping := c.create(t, labels+"spec: {ranges: [{subnet: 198.51.100.0/24}]}")
	c.create(t, labels+"spec: {ranges: [{subnet: 198.51.100.0/25}], selector: {network: default/vlan2}}")
	stray := c.create(t, labels+"spec: {ranges: [{subnet: 203.0.113.0/25}]}\nstatus: {total: 0, available: 0, lastAllocated: '', allocated: {203.0.113.200: ns/stray}}")
	var networkGone atomic.Bool
	server := c.webhook(t, func() []string {
		if networkGone.Load() {
			return nil
		}
		return []string{"default/vlan1"}
	})
	check(t, wait.PollUntilContextTimeout(t.Context(), 20*time.Millisecond, time.Minute, true, func(ctx context.Context) (bool, error) {
		_, err := c.pools.Patch(ctx, stray, types.MergePatchType, []byte(`{}`), metav1.PatchOptions{DryRun: []string{metav1.DryRunAll}})
		return apierrors.IsInternalError(err), nil
	}))
	refuses := func(why, name string) {
		p, owner := c.pool(t, name), ipam.Owner{Name: "ns/new"}
		_, err := p.Reserve(t.Context(), ipam.Request{Owner: owner})
		equal(t, why+": refused, for certain", errors.Is(err, ipam.ErrRefused) && !errors.Is(err, ipam.ErrUnknownOutcome), true)
		equal(t, why+": releasing an owner that holds nothing", p.Release(t.Context(), owner), nil)
	}
	refuses("overlap", overlapping)
	refuses("a held address outside the ranges", stray)
	release(t, c.pool(t, stray), "ns/stray")

	p, holder := c.pool(t, name), ipam.Owner{Name: "ns/a", UID: "5f0c"}
	lease, err := ipam.Chain{c.pool(t, overlapping), p}.Reserve(t.Context(), ipam.Request{Owner: holder, Network: "vlan1"})
	check(t, err)
	equal(t, "the pool that takes writes", lease.Pool, name)
	networkGone.Store(true)
	refuses("no network", name)
	equal(t, "a holder's lease", reserve(t, p, "ns/a"), "192.0.2.2/24")
	equal(t, "a holder's release", errors.Is(p.Release(t.Context(), holder), ipam.ErrRefused), true)
	networkGone.Store(false)
	check(t, p.Release(t.Context(), holder))
	server.Close()
	refuses("the webhook is down", name)
}

func (c *ipPools) uids(t *testing.T) {
	name := c.create(t, plainSpec)
	as := func(uid string) string {
		_, err := c.pool(t, name).Reserve(t.Context(), ipam.Request{Owner: ipam.Owner{Name: "ns/a", UID: uid}})
		return ipam.Reason(err)
	}
	equal(t, "first", as("5f0c"), ipam.ReasonReserved)
	equal(t, "allocated", c.field(t, name, "status", "allocated"), `{"192.0.2.2":"ns/a"}`)
	equal(t, "history", c.field(t, name, "status", "allocatedHistory"), `{"192.0.2.2":"ns/a uid=5f0c"}`)
	equal(t, "another UID", as("77aa"), ipam.ReasonOwnerConflict)
	// Another program frees the address, and gives it to the same name again.
	c.patch(t, name, `status: {allocatedHistory: {192.0.2.2: ns/a}}`)
	equal(t, "afterwards", as("77aa"), ipam.ReasonReserved)
}
