package kubevirttest_test

import (
	"strings"
	"testing"
	"time"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/client-go/dynamic"
	"k8s.io/client-go/kubernetes"

	"github.com/providerkit/providerkit/instances"
	"github.com/providerkit/providerkit/instances/kubevirt/kubevirttest"
	"github.com/providerkit/providerkit/internal/testenv/apiserver"
	"github.com/providerkit/providerkit/providerid"
)

func TestBadOptionsNameTheCause(t *testing.T) {
	t.Setenv("KUBEBUILDER_ASSETS", "")
	for want, opts := range map[string]kubevirttest.Options{
		"KUBEBUILDER_ASSETS": {},
		"etcd":               {Assets: t.TempDir()},
		"Scheme":             {Scheme: "vsphere"},
	} {
		if _, err := kubevirttest.NewServer(opts); err == nil || !strings.Contains(err.Error(), want) {
			t.Errorf("got %v; want an error with %q", err, want)
		}
	}
}

func TestCloseLeavesTheCallersServerRunningAndStopsItsOwn(t *testing.T) {
	t.Setenv("KUBEBUILDER_ASSETS", apiserver.Assets(t))
	owner, err := kubevirttest.NewServer(kubevirttest.Options{})
	if err != nil {
		t.Fatal(err)
	}
	defer owner.Close()
	guest, err := kubevirttest.NewServer(kubevirttest.Options{Scheme: providerid.SchemeKubeVirt, APIServer: owner.Admin()})
	if err != nil {
		t.Fatal(err)
	}
	defer guest.Close()
	if _, err := guest.AddVM("worker"); err != nil {
		t.Fatal(err)
	}
	if owner.DestroyVM("worker") == nil {
		t.Error("one Server destroyed another's VM")
	}

	t.Run("a CRD that is removed makes the driver fail", func(t *testing.T) { testRemovedCRD(t, guest) })

	guest.Close()
	nodes := kubernetes.NewForConfigOrDie(owner.Admin()).CoreV1().Nodes()
	if hosts, err := nodes.List(t.Context(), metav1.ListOptions{}); err != nil || len(hosts.Items) > 0 {
		t.Errorf("after the guest's Close: %v, %v", hosts, err)
	}
	owner.Close()
	if _, err := nodes.List(t.Context(), metav1.ListOptions{}); err == nil {
		t.Error("the API server still answers")
	}
}

// testRemovedCRD is here because it ruins the API server for every other test.
func testRemovedCRD(t *testing.T, s *kubevirttest.Server) {
	crds := schema.GroupVersionResource{Group: "apiextensions.k8s.io", Version: "v1", Resource: "customresourcedefinitions"}
	if err := dynamic.NewForConfigOrDie(s.Admin()).Resource(crds).Delete(t.Context(), "virtualmachineinstances.kubevirt.io", metav1.DeleteOptions{}); err != nil {
		t.Fatal(err)
	}
	d, err := s.NewDriver()
	if err != nil {
		t.Fatal(err)
	}
	for deadline := time.Now().Add(2 * time.Minute); ; time.Sleep(50 * time.Millisecond) {
		found, err := d.Find(t.Context(), instances.Query{Key: "worker"})
		if err != nil && strings.Contains(err.Error(), "CRDs installed") {
			return
		}
		if (err == nil && len(found) == 0) || time.Now().After(deadline) {
			t.Fatalf("got %v, %v; want an error about the CRDs", found, err)
		}
	}
}
