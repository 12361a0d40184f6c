package etcdcluster

import (
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"testing"

	"github.com/providerkit/providerkit/internal/testenv"
)

// A Release is a folder with etcd and etcdctl.
type Release struct {
	Version string // such as "3.6"
	Dir     string
}

// Current returns the release that hack/tools/etcd.sh builds. See [testenv.Missing] for when there is none.
func Current(t testing.TB) Release {
	t.Helper()
	testenv.Tool(t, "etcd/etcdctl")
	return Release{"3.6", filepath.Dir(testenv.Tool(t, "etcd/etcd"))}
}

// Old returns etcd 3.4 if that is what came with kube-apiserver. Not every machine can have it,
// so the test is skipped without it even in CI.
func Old(t testing.TB) Release {
	t.Helper()
	testenv.Long(t)
	for _, dir := range []string{os.Getenv("KUBEBUILDER_ASSETS"), filepath.Join(testenv.Root(), ".tools", "envtest")} {
		if dir != "" && prints("etcd Version: 3.4.", filepath.Join(dir, "etcd"), "--version") &&
			prints("etcdctl version: 3.4.", filepath.Join(dir, "etcdctl"), "version") {
			return Release{"3.4", dir}
		}
	}
	t.Skip("needs etcd and etcdctl 3.4, which `make test` fetches where micromamba is installed")
	return Release{}
}

func prints(prefix, program, arg string) bool {
	out, err := exec.Command(program, arg).Output()
	return err == nil && strings.HasPrefix(string(out), prefix)
}
