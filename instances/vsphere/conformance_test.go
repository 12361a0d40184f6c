package vsphere_test

import (
	"testing"

	"github.com/providerkit/providerkit/instances/instancestest"
	"github.com/providerkit/providerkit/instances/vsphere/vspheretest"
)

func TestConformance(t *testing.T) {
	if testing.Short() {
		t.Skip("takes many seconds; run by `make test`")
	}
	instancestest.Run(t, newServer(t, vspheretest.Options{Clusters: 2}))
}

// This VM takes a missed search and a read of guestinfo more.
func TestFaultSweepOfAVMInTheOtherByteOrder(t *testing.T) {
	s := newServer(t, vspheretest.Options{})
	n := ok(s.AddVM("worker", ips("192.0.2.10", "192.0.2.11")...))
	n.ProviderID = "vsphere://" + n.SystemUUID.Swapped().String()
	instancestest.Sweep(t, s, n)
}
