package nutanix_test

import (
	"testing"

	"github.com/providerkit/providerkit/instances/instancestest"
	"github.com/providerkit/providerkit/instances/nutanix/nutanixtest"
)

func TestConformance(t *testing.T) {
	t.Parallel()
	for _, profile := range nutanixtest.Profiles() {
		t.Run(string(profile), func(t *testing.T) {
			t.Parallel()
			instancestest.Run(t, serveWith(t, nutanixtest.Options{Profile: profile, APIKey: profile == nutanixtest.V4Only}))
		})
	}
}

// The profile HiddenFromV4 sweeps the road through v3.
func TestFaultsNeverHideAVMFoundLateInTheChain(t *testing.T) {
	t.Parallel()
	for name, test := range map[string]struct {
		profile nutanixtest.Profile
		vm      nutanixtest.VM
		node    string
	}{
		"by BIOS UUID":            {nutanixtest.PC76, nutanixtest.VM{Name: "vm"}, "named-unlike-its-vm"},
		"by name and attribute":   {nutanixtest.PC75, nutanixtest.VM{Name: "vm", ProviderID: uuidA.String()}, "vm"},
		"by attribute, in a scan": {nutanixtest.PC75, nutanixtest.VM{Name: "vm", ProviderID: uuidA.String()}, "named-unlike-its-vm"},
	} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			s := serve(t, test.profile)
			n := add(t, s, test.vm)
			must(t, s.FailOver("vm", "pe-2"))
			n.Name = test.node
			instancestest.Sweep(t, s, n)
		})
	}
}
