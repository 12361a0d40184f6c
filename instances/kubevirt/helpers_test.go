package kubevirt_test

import (
	"context"
	"strings"
	"testing"

	"github.com/providerkit/providerkit/instances/kubevirt"
	"github.com/providerkit/providerkit/providerid"
)

const (
	harvester = providerid.SchemeHarvester
	plain     = providerid.SchemeKubeVirt
)

func must(t *testing.T, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

func wantError(t *testing.T, err error, parts ...string) {
	t.Helper()
	for _, part := range parts {
		if err == nil || !strings.Contains(err.Error(), part) {
			t.Errorf("got the error %v; want one with %q", err, part)
		}
	}
}

func load(scheme, path string) (kubevirt.Config, error) {
	if scheme == harvester {
		return kubevirt.LoadHarvesterConfig(path, kubevirt.LoadOptions{})
	}
	return kubevirt.LoadKubeVirtConfig(path, kubevirt.LoadOptions{})
}

func newDriver(t *testing.T, cfg kubevirt.Config) *kubevirt.Driver {
	t.Helper()
	d, err := kubevirt.New(cfg)
	must(t, err)
	t.Cleanup(func() { must(t, d.Close(context.Background())) })
	return d
}
