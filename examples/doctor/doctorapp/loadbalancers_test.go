package doctorapp

import (
	"bytes"
	"encoding/json"
	"fmt"
	"io"
	"net/http"
	"net/http/httptest"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/google/go-cmp/cmp"

	"github.com/providerkit/providerkit/examples/doctor/doctorapp/internal/report"
)

// listing returns the kubeconfig of an API server that answers one GET.
func listing(t *testing.T, path, body string) string {
	server := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		if r.Method != http.MethodGet {
			t.Errorf("doctor sent %s %s", r.Method, r.URL.Path)
		}
		if r.URL.Path != path {
			http.NotFound(w, r)
			return
		}
		w.Header().Set("Content-Type", "application/json")
		_, _ = io.WriteString(w, body)
	}))
	t.Cleanup(server.Close)
	file := filepath.Join(t.TempDir(), "kube config")
	must(t, os.WriteFile(file, fmt.Appendf(nil, "apiVersion: v1\nkind: Config\ncurrent-context: c\n"+
		"contexts: [{name: c, context: {cluster: c, namespace: vms}}]\nclusters: [{name: c, cluster: {server: %q}}]\n", server.URL), 0o600))
	return file
}

func TestOrphanedLoadBalancersComeWithTheCommandThatFreesThem(t *testing.T) {
	object := func(name, cluster, ip string) string {
		return fmt.Sprintf(`{"apiVersion": "loadbalancer.harvesterhci.io/v1beta1", "kind": "LoadBalancer", "status": {"allocatedAddress": {"ip": %q}},
			"metadata": {"namespace": "vms", "name": %q, "labels": {"cloudprovider.harvesterhci.io/cluster": %q}}}`, ip, name, cluster)
	}
	host := listing(t, "/apis/loadbalancer.harvesterhci.io/v1beta1/namespaces/vms/loadbalancers", `{"kind": "LoadBalancerList", "apiVersion": "loadbalancer.harvesterhci.io/v1beta1", "items": [`+strings.Join([]string{
		object("dev-argocd-lb-09a33510", "dev", "192.0.2.1"), object("dev-lost", "dev", "192.0.2.2"), object("dev-restored", "dev", "192.0.2.3"),
		object("prod-web", "prod", "192.0.2.4"), object("kubernetes-web", "kubernetes", "192.0.2.5"),
	}, ",")+`]}`)
	guest := listing(t, "/api/v1/services", `{"kind": "ServiceList", "apiVersion": "v1", "items": [
		{"metadata": {"namespace": "argocd", "name": "lb", "uid": "305b4f79-ceff-4fc1-be08-17c740cd24f9"}, "spec": {"type": "LoadBalancer"}},
		{"metadata": {"namespace": "a", "name": "restored", "uid": "2"}, "spec": {"type": "LoadBalancer"}, "status": {"loadBalancer": {"ingress": [{"ip": "192.0.2.3"}]}}}]}`)
	broken := listing(t, "/nothing", "")

	for name, c := range map[string]struct {
		args     []string
		warnings map[string]bool // by the orphan's name
		code     int
	}{
		"its own":          {[]string{"--cluster-name=dev", "--kubeconfig", guest}, map[string]bool{"dev-lost": false, "dev-restored": true}, report.ExitFindings},
		"another's name":   {[]string{"--cluster-name=prod", "--kubeconfig", guest}, map[string]bool{"prod-web": true}, report.ExitFindings},
		"a deleted one":    {[]string{"--cluster-name=prod", "--kubeconfig", broken, "--cluster-deleted"}, map[string]bool{"prod-web": false}, report.ExitFindings},
		"the default name": {[]string{"--kubeconfig", broken, "--cluster-deleted"}, map[string]bool{"kubernetes-web": true}, report.ExitFindings},
		"none":             {[]string{"--cluster-name=new", "--kubeconfig", guest}, map[string]bool{}, report.ExitHealthy},
		"unlisted":         {[]string{"--cluster-name=dev", "--kubeconfig", broken}, map[string]bool{}, report.ExitNotChecked},
	} {
		t.Run(name, func(t *testing.T) {
			var out bytes.Buffer
			code := run(t.Context(), nil, append([]string{"loadbalancers", "-o", "json", "--cloud-config", host}, c.args...), nil, &out, io.Discard)
			var got report.Report
			must(t, json.Unmarshal(out.Bytes(), &got))
			warnings := map[string]bool{}
			for _, f := range got.Findings {
				orphan := strings.TrimPrefix(f.Object, "LoadBalancer vms/")
				warnings[orphan] = f.Warning
				want := []string{"kubectl", "--kubeconfig=" + host, "delete", "loadbalancers.loadbalancer.harvesterhci.io", orphan, "-n", "vms"}
				if diff := cmp.Diff(want, split(t, f.Command)); diff != "" {
					t.Errorf("the command (-want +got):\n%s", diff)
				}
			}
			if diff := cmp.Diff(c.warnings, warnings); diff != "" || code != c.code {
				t.Errorf("exited with %d, want %d; orphans (-want +got):\n%s\n%s", code, c.code, diff, &out)
			}
		})
	}
}

func TestOnlyTheClustersOwnHostServicesAreOrphansOnKubeVirt(t *testing.T) {
	twin := func(name, cluster string) string {
		return fmt.Sprintf(`{"metadata": {"namespace": "vms", "name": %q, "labels": {"cluster.x-k8s.io/cluster-name": %q, "cluster.x-k8s.io/tenant-service-name": "web"}}}`, name, cluster)
	}
	host := listing(t, "/api/v1/namespaces/vms/services", `{"kind": "ServiceList", "apiVersion": "v1", "items": [`+
		twin("a1", "dev")+","+twin("a2", "dev")+","+twin("a3", "prod")+`]}`)
	guest := listing(t, "/api/v1/services", `{"kind": "ServiceList", "apiVersion": "v1", "items": [
		{"metadata": {"namespace": "shop", "name": "web", "uid": "1"}, "spec": {"type": "LoadBalancer"}}]}`)
	config := filepath.Join(t.TempDir(), "cloud-config")
	must(t, os.WriteFile(config, fmt.Appendf(nil, "kubeconfig: %q\nnamespace: vms\n", host), 0o600))

	var out bytes.Buffer
	code := run(t.Context(), nil, []string{"loadbalancers", "-o", "json", "--cloud-provider=kubevirt", "--cloud-config", config, "--cluster-name=dev", "--kubeconfig", guest}, nil, &out, io.Discard)
	var got report.Report
	must(t, json.Unmarshal(out.Bytes(), &got))
	if code != report.ExitFindings || len(got.Findings) != 1 || got.Findings[0].Warning {
		t.Fatalf("exited with %d, want %d and one finding with no doubt:\n%s", code, report.ExitFindings, &out)
	}
	if diff := cmp.Diff([]string{"kubectl", "delete", "services", "a2", "-n", "vms"}, split(t, got.Findings[0].Command)); diff != "" {
		t.Errorf("the command (-want +got):\n%s", diff)
	}
}
