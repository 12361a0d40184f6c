package kubevirttest_test

import (
	"strings"
	"testing"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/client-go/kubernetes"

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
