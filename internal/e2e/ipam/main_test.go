package ipam_test

import (
	"os"
	"testing"

	"k8s.io/client-go/dynamic"
	"k8s.io/client-go/kubernetes"
	"k8s.io/client-go/rest"

	"github.com/providerkit/providerkit/internal/e2e/ipam/crashtest"
	"github.com/providerkit/providerkit/internal/testenv/apiserver"
	"github.com/providerkit/providerkit/ipam"
	"github.com/providerkit/providerkit/ipam/configmap"
	"github.com/providerkit/providerkit/ipam/harvester"
)

func TestMain(m *testing.M) {
	crashtest.Worker(map[string]crashtest.Open{
		"configmap": func(config *rest.Config, _ uint64) (ipam.Store, error) {
			return configmap.NewStore(kubernetes.NewForConfigOrDie(config).CoreV1(), "default", "crash")
		},
		"rollout": newRollout,
		"harvester": func(config *rest.Config, _ uint64) (ipam.Store, error) {
			return harvester.NewStore(dynamic.NewForConfigOrDie(config), "crash")
		},
	})
	os.Exit(apiserver.Main(m))
}

func check(t *testing.T, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}
