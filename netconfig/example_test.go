package netconfig_test

import (
	"fmt"
	"net/netip"

	"github.com/providerkit/providerkit/netconfig"
)

func ExamplePolicy_Select() {
	nics := []netconfig.NIC{{Network: "vm-network", Addresses: []netconfig.Address{
		{IP: netip.MustParseAddr("192.0.2.10")}, // the control plane's virtual IP
		{IP: netip.MustParseAddr("192.0.2.21")},
		{IP: netip.MustParseAddr("fe80::1")},
	}}}
	policy := netconfig.Policy{Exclude: []string{"192.0.2.10"}}

	selection, err := policy.Select(nics, netconfig.Hints{})
	if err != nil {
		panic(err)
	}
	for _, d := range selection.Decisions {
		fmt.Println(d)
	}
	// Output:
	// 192.0.2.10 dropped: it is excluded by 192.0.2.10
	// 192.0.2.21 kept as [InternalIP]: no rule sets it apart
	// fe80::1 dropped: it is link-local
}
