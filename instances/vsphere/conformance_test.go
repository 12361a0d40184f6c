package vsphere_test

import (
	"testing"

	"github.com/providerkit/providerkit/instances/instancestest"
	"github.com/providerkit/providerkit/instances/vsphere/vspheretest"
)

func TestConformance(t *testing.T) {
	s, err := vspheretest.NewServer(vspheretest.Options{})
	if err != nil {
		t.Fatal(err)
	}
	defer s.Close()
	instancestest.Run(t, s)
}
