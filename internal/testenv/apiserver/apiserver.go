// Package apiserver runs a real kube-apiserver for the project's tests.
package apiserver

import (
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"sync"
	"testing"
	"time"

	"k8s.io/client-go/kubernetes"
	"k8s.io/client-go/rest"
	"k8s.io/utils/ptr"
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
	testenv.Long(t)
	if dir := os.Getenv("KUBEBUILDER_ASSETS"); dir != "" {
		return dir
	}
	return filepath.Dir(testenv.Tool(t, "envtest/kube-apiserver"))
}

// Start runs a server, with the CRDs in the given files or folders, until the test ends.
// It takes seconds, so prefer [Shared] unless the test needs a second cluster or ruins its own.
func Start(t testing.TB, crdPaths ...string) *Server {
	t.Helper()
	s, err := start(Assets(t))
	if err != nil {
		t.Fatal(err)
	}
	t.Cleanup(func() {
		if err := s.Env.Stop(); err != nil {
			t.Errorf("stopping kube-apiserver: %v", err)
		}
	})
	s.install(t, crdPaths)
	return s
}

var shared struct {
	once   sync.Once
	server *Server
	err    error
}

// Shared returns the test binary's one server, with those CRDs added. TestMain must call [Main].
func Shared(t testing.TB, crdPaths ...string) *Server {
	t.Helper()
	assets := Assets(t)
	shared.once.Do(func() { shared.server, shared.err = start(assets) })
	if shared.err != nil {
		t.Fatal(shared.err)
	}
	shared.server.install(t, crdPaths)
	return shared.server
}

// Main runs the tests, stops the shared server, and returns the exit code.
func Main(m *testing.M) int {
	code := m.Run()
	if shared.server != nil {
		if err := shared.server.Env.Stop(); err != nil {
			fmt.Fprintln(os.Stderr, "stopping kube-apiserver:", err)
			return 1
		}
	}
	return code
}

func start(assets string) (*Server, error) {
	s := &Server{Env: &envtest.Environment{
		UseExistingCluster:       ptr.To(false),
		BinaryAssetsDirectory:    assets,
		ControlPlaneStartTimeout: 3 * time.Minute,
		ControlPlaneStopTimeout:  2 * time.Minute,
	}}
	var err error
	if s.Config, err = s.Env.Start(); err == nil {
		s.Config.QPS = -1
		s.Client, err = kubernetes.NewForConfig(s.Config)
	}
	if err != nil {
		// A start that fails part of the way leaves processes behind.
		return nil, errors.Join(fmt.Errorf("starting kube-apiserver: %w", err), s.Env.Stop())
	}
	return s, nil
}

func (s *Server) install(t testing.TB, crdPaths []string) {
	t.Helper()
	if _, err := envtest.InstallCRDs(s.Config, envtest.CRDInstallOptions{Paths: crdPaths, ErrorIfPathMissing: true, MaxTime: time.Minute}); err != nil {
		t.Fatalf("installing %s: %v", crdPaths, err)
	}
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
