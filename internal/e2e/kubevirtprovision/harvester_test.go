package kubevirtprovision_test

import (
	"testing"

	"github.com/providerkit/providerkit/instances/provision/provisiontest"
	"github.com/providerkit/providerkit/internal/testenv/apiserver"
)

// TestHarvester gives each subtest a namespace on one API server.
func TestHarvester(t *testing.T) {
	config := apiserver.Start(t).Config
	t.Run("conformance", func(t *testing.T) {
		t.Parallel()
		r := newRig(t, config)
		provisiontest.Run(t, r)
		r.wantLeft()
	})
	for _, tests := range []map[string]func(*rig){createTests, sourceTests, stuckTests, ownershipTests, partTests, platformTests, explainTests} {
		for name, test := range tests {
			t.Run(name, func(t *testing.T) {
				t.Parallel()
				test(newRig(t, config))
			})
		}
	}
}
