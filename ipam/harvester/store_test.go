package harvester_test

import (
	"fmt"
	"net/http"
	"net/http/httptest"
	"testing"

	"k8s.io/client-go/dynamic"
	"k8s.io/client-go/rest"

	"github.com/providerkit/providerkit/ipam"
	"github.com/providerkit/providerkit/ipam/harvester"
)

func TestBadReferencesAreRefused(t *testing.T) {
	for _, ref := range []string{"", "ns/", "a/b/c", "..", "Pool", "p?watch=1"} {
		_, err := harvester.NewStore(&dynamic.DynamicClient{}, ref)
		equal(t, ref, ipam.Reason(err), ipam.ReasonInvalid)
	}
	_, err := harvester.NewStore(nil, "p")
	equal(t, "no client", ipam.Reason(err), ipam.ReasonInvalid)
}
func TestA404ForTheRouteReleasesNothing(t *testing.T) {
	server := httptest.NewServer(http.NotFoundHandler())
	defer server.Close()
	client := dynamic.NewForConfigOrDie(&rest.Config{Host: server.URL})
	store, err := harvester.NewStore(client, "p")
	check(t, err)
	equal(t, "Release", ipam.Reason(ipam.NewPool(store, ipam.Options{}).Release(t.Context(), ipam.Owner{Name: "ns/a"})), ipam.ReasonFailed)
	stores, err := harvester.List(t.Context(), client)
	check(t, err)
	equal(t, "pools", len(stores), 0)
}

func TestA404AboutSomethingElseReleasesNothing(t *testing.T) {
	for details, want := range map[string]string{
		`null`: ipam.ReasonFailed,
		`{}`:   ipam.ReasonFailed,
		`{"name": "c-m-1", "group": "management.cattle.io", "kind": "clusters"}`:    ipam.ReasonFailed,
		`{"name": "p", "group": "loadbalancer.harvesterhci.io", "kind": "ippools"}`: ipam.Reason(nil),
	} {
		server := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, _ *http.Request) {
			w.Header().Set("Content-Type", "application/json")
			w.WriteHeader(http.StatusNotFound)
			_, _ = fmt.Fprintf(w, `{"apiVersion": "v1", "kind": "Status", "status": "Failure", "reason": "NotFound", "code": 404, "details": %s}`, details)
		}))
		t.Cleanup(server.Close)
		store, err := harvester.NewStore(dynamic.NewForConfigOrDie(&rest.Config{Host: server.URL}), "p")
		check(t, err)
		equal(t, details, ipam.Reason(ipam.NewPool(store, ipam.Options{}).Release(t.Context(), ipam.Owner{Name: "ns/a"})), want)
	}
}

func check(t *testing.T, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

func equal[T comparable](t *testing.T, what string, got, want T) {
	t.Helper()
	if got != want {
		t.Errorf("%s = %v, want %v", what, got, want)
	}
}
