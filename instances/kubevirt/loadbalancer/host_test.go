package loadbalancer

import (
	"context"
	"io"
	"net/http"
	"net/http/httptest"
	"slices"
	"strings"
	"testing"

	"k8s.io/client-go/rest"

	"github.com/providerkit/providerkit/instances/kubevirt"
	"github.com/providerkit/providerkit/providerid"
)

func TestBadConfigsAreRefusedByName(t *testing.T) {
	for want, spoil := range map[string]func(*kubevirt.Config, *Options){
		"Scheme":      func(c *kubevirt.Config, _ *Options) { c.Scheme = "vsphere" },
		"namespace":   func(c *kubevirt.Config, _ *Options) { c.Namespace = "" },
		"REST":        func(c *kubevirt.Config, _ *Options) { c.REST = nil },
		"not a URL":   func(c *kubevirt.Config, _ *Options) { c.REST.Host = "https://me:s3cr3t@127.0.0.1:x y" },
		"infraLabels": func(_ *kubevirt.Config, o *Options) { o.InfraLabels = map[string]string{"team": "a b"} },
	} {
		cfg, opts := kubevirt.Config{Scheme: providerid.SchemeKubeVirt, Namespace: "vms", REST: &rest.Config{Host: "https://127.0.0.1:1"}}, Options{}
		spoil(&cfg, &opts)
		if _, err := New(cfg, opts); err == nil || !strings.Contains(err.Error(), want) || strings.Contains(err.Error(), "s3cr3t") {
			t.Errorf("got %v, want an error about %s with no password", err, want)
		}
	}
}

func TestARotatedTokenIsUsedAndFollowsNoRedirect(t *testing.T) {
	seen := make(chan string, 10)
	server := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		seen <- r.Header.Get("Authorization")
		if r.Header.Get("Authorization") == "Bearer redirected" && r.URL.Path != "/elsewhere" {
			http.Redirect(w, r, "/elsewhere", http.StatusFound)
			return
		}
		w.Header().Set("Content-Type", "application/json")
		_, _ = io.WriteString(w, `{"apiVersion": "v1", "kind": "ServiceList"}`)
	}))
	defer server.Close()
	var token string
	b, err := New(kubevirt.Config{
		Scheme: providerid.SchemeKubeVirt, Namespace: "vms", REST: &rest.Config{Host: server.URL, BearerToken: "first"},
		Credentials: func(context.Context) (kubevirt.Credentials, error) { return kubevirt.Credentials{Token: token}, nil },
	}, Options{})
	if err != nil {
		t.Fatal(err)
	}
	for _, token = range []string{"", "second", "redirected"} {
		if _, err := b.Orphans(t.Context(), nil); (err != nil) != (token == "redirected") {
			t.Errorf("with the token %q: %v", token, err)
		}
	}
	close(seen)
	var got []string
	for header := range seen {
		got = append(got, header)
	}
	if want := []string{"Bearer first", "Bearer second", "Bearer redirected"}; !slices.Equal(got, want) {
		t.Errorf("the server saw %q, want %q", got, want)
	}
}

func TestCallsFailClearlyWithoutRunOrForAnotherCluster(t *testing.T) {
	b, err := New(kubevirt.Config{Scheme: providerid.SchemeHarvester, Namespace: "vms", REST: &rest.Config{Host: "https://127.0.0.1:1"}}, Options{ClusterName: "dev"})
	if err != nil {
		t.Fatal(err)
	}
	ctx, cancel := context.WithCancel(t.Context())
	cancel()
	for cluster, want := range map[string]string{"dev": "call its Run", "prod": `ClusterName is "dev"`} {
		_, ensure := b.EnsureLoadBalancer(ctx, cluster, service(nil), nil)
		_, _, get := b.GetLoadBalancer(ctx, cluster, service(nil))
		for _, err := range []error{ensure, get, b.EnsureLoadBalancerDeleted(ctx, cluster, service(nil))} {
			if err == nil || !strings.Contains(err.Error(), want) {
				t.Errorf("for the cluster %s: got %v, want %q", cluster, err, want)
			}
		}
	}
}
