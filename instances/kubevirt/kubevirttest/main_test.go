package kubevirttest_test

import (
	"cmp"
	"flag"
	"log"
	"os"
	"path/filepath"
	"testing"

	"github.com/providerkit/providerkit/internal/testenv"
)

// TestMain gives the example its binaries. An example cannot skip itself, so without them, or under -short, it is skipped here.
func TestMain(m *testing.M) {
	assets := cmp.Or(os.Getenv("KUBEBUILDER_ASSETS"), filepath.Join(testenv.Root(), ".tools", "envtest"))
	_, err := os.Stat(filepath.Join(assets, "kube-apiserver"))
	flag.Parse()
	if err == nil && !testing.Short() {
		err = os.Setenv("KUBEBUILDER_ASSETS", assets)
	} else {
		err = flag.Set("test.skip", "^Example$")
	}
	if err != nil {
		log.Fatal(err)
	}
	m.Run()
}
