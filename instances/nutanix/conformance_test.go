package nutanix_test

import (
	"testing"

	"github.com/providerkit/providerkit/instances/instancestest"
	"github.com/providerkit/providerkit/instances/nutanix/nutanixtest"
)

// Package nutanixtest runs the suite on every profile, without the network.
func TestConformance(t *testing.T) {
	t.Parallel()
	instancestest.Run(t, serve(t, nutanixtest.PC73))
}
