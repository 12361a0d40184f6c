package doctor_test

import (
	"encoding/json"
	"errors"
	"net/http"
	"net/http/httptest"
	"net/http/httputil"
	"net/url"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"sync"

	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/client-go/rest"
	"k8s.io/client-go/tools/clientcmd"
	clientcmdapi "k8s.io/client-go/tools/clientcmd/api"
)

// A gate stands before the stage's servers. It notes what is asked for, and can forbid one path.
type gate struct {
	mu        sync.Mutex
	asked     []string
	forbidden string
}

func (g *gate) admits(path string) bool {
	g.mu.Lock()
	defer g.mu.Unlock()
	if !slices.Contains(g.asked, path) {
		g.asked = append(g.asked, path)
	}
	return path != g.forbidden
}

// forbid returns the paths that have been asked for.
func (g *gate) forbid(path string) []string {
	g.mu.Lock()
	defer g.mu.Unlock()
	g.forbidden = path
	return slices.Clone(g.asked)
}

// gate returns a kubeconfig with the stage's contexts, which leads through one.
func (r *rig) gate() (g *gate, kubeconfig string) {
	config, err := clientcmd.LoadFromFile(r.kubeconfig)
	must(r, err)
	g = &gate{}
	for name := range config.Contexts {
		direct, err := clientcmd.NewDefaultClientConfig(*config, &clientcmd.ConfigOverrides{CurrentContext: name}).ClientConfig()
		must(r, err)
		target, err := url.Parse(direct.Host)
		must(r, err)
		proxy := httputil.NewSingleHostReverseProxy(target)
		proxy.Transport, err = rest.TransportFor(direct)
		must(r, err)
		server := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, req *http.Request) {
			if req.Method != http.MethodGet {
				r.Errorf("doctor sent %s %s", req.Method, req.URL)
			}
			if g.admits(name + req.URL.Path) {
				proxy.ServeHTTP(w, req)
				return
			}
			status := apierrors.NewForbidden(schema.GroupResource{Resource: req.URL.Path}, "", errors.New("by the test")).Status()
			status.APIVersion, status.Kind = "v1", "Status"
			w.Header().Set("Content-Type", "application/json")
			w.WriteHeader(http.StatusForbidden)
			_ = json.NewEncoder(w).Encode(status)
		}))
		r.Cleanup(server.Close)
		config.Clusters[name] = &clientcmdapi.Cluster{Server: server.URL}
	}
	kubeconfig = filepath.Join(r.TempDir(), "gated")
	must(r, clientcmd.WriteToFile(*config, kubeconfig))
	return g, kubeconfig
}

// wantEachRefusalSaid takes a healthy run, and forbids each of its reads in turn.
// None may pass for health, or for a fault.
func (r *rig) wantEachRefusalSaid(args []string) {
	r.Helper()
	g, kubeconfig := r.gate()
	args = with(args, "--kubeconfig="+kubeconfig)
	r.want(args)
	paths := g.forbid("")
	if len(paths) == 0 {
		r.Fatal("nothing went through the gate")
	}
	for _, path := range paths {
		// Several tests make the same reads, and each costs a process.
		read := args[0] + " " + path
		if slices.Contains(r.refused, read) && os.Getenv("PROVIDERKIT_SLOW") == "" {
			continue
		}
		r.refused = append(r.refused, read)
		g.forbid(path)
		got := r.doctor(args...)
		said := slices.ContainsFunc(got.NotChecked, func(n notChecked) bool {
			return strings.Contains(n.Cause, "is forbidden") && strings.Contains(n.Fix, "rbac.yaml")
		})
		if got.code != exitNotChecked || !said || len(got.Findings) > 0 {
			r.Errorf("with %s forbidden, doctor %q exited with %d:\n%s", path, args, got.code, got.json)
		}
	}
}
