// Package apiserver runs a real kube-apiserver for the project's tests.
package apiserver

import (
	"os"
	"path/filepath"
	"testing"
	"time"

	"k8s.io/client-go/kubernetes"
	"k8s.io/client-go/rest"
	"sigs.k8s.io/controller-runtime/pkg/envtest"

	"github.com/providerkit/providerkit/internal/testenv"
)

// A Server is a running API server with RBAC on. Config and Client are an administrator's, with no rate limit.
type Server struct {
	Env    *envtest.Environment
	Config *rest.Config
	Client kubernetes.Interface
}

// Assets returns the folder that holds kube-apiserver and etcd, or skips the test.
func Assets(t testing.TB) string {
	t.Helper()
	if dir := os.Getenv("KUBEBUILDER_ASSETS"); dir != "" {
		return dir
	}
	return filepath.Dir(testenv.Tool(t, "envtest/kube-apiserver"))
}

// Start runs a server, with the CRDs in the given files or folders, until the test ends.
// It takes seconds, so share one among subtests.
func Start(t testing.TB, crdPaths ...string) *Server {
	t.Helper()
	env := &envtest.Environment{
		UseExistingCluster:       new(false),
		BinaryAssetsDirectory:    Assets(t),
		CRDInstallOptions:        envtest.CRDInstallOptions{Paths: crdPaths, ErrorIfPathMissing: true, MaxTime: time.Minute},
		ControlPlaneStartTimeout: 3 * time.Minute,
		ControlPlaneStopTimeout:  2 * time.Minute,
	}
	// Set first: a start that fails part of the way leaves processes behind.
	t.Cleanup(func() {
		if err := env.Stop(); err != nil {
			t.Errorf("stopping kube-apiserver: %v", err)
		}
	})
	config, err := env.Start()
	if err != nil {
		t.Fatalf("starting kube-apiserver: %v", err)
	}
	config.QPS = -1
	client, err := kubernetes.NewForConfig(config)
	if err != nil {
		t.Fatal(err)
	}
	return &Server{Env: env, Config: config, Client: client}
}

// Kubeconfig writes a kubeconfig for a user in the given groups, and returns its path.
func (s *Server) Kubeconfig(t testing.TB, user string, groups ...string) string {
	t.Helper()
	u, err := s.Env.AddUser(envtest.User{Name: user, Groups: groups}, nil)
	if err != nil {
		t.Fatal(err)
	}
	data, err := u.KubeConfig()
	if err != nil {
		t.Fatal(err)
	}
	path := filepath.Join(t.TempDir(), "kubeconfig")
	if err := os.WriteFile(path, data, 0o600); err != nil {
		t.Fatal(err)
	}
	return path
}
