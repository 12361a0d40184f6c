package nutanix_test

import (
	"context"
	"fmt"
	"log"

	"github.com/providerkit/providerkit/instances/nutanix"
	"github.com/providerkit/providerkit/instances/nutanix/nutanixtest"
	"github.com/providerkit/providerkit/netconfig"
)

func ExampleNICs() {
	vmJSON := []byte(`{"nics": [{"networkInfo": {
		"ipv4Info": {"learnedIpAddresses": [{"value": "192.0.2.10"}, {"value": "192.0.2.21"}]}}}]}`)

	nics, err := nutanix.NICs(vmJSON)
	if err != nil {
		log.Fatal(err)
	}
	policy := netconfig.Policy{Exclude: []string{"192.0.2.10"}} // the control plane's VIP
	selection, err := policy.Select(nics, netconfig.Hints{})
	if err != nil {
		log.Fatal(err)
	}
	fmt.Println(selection.Addresses[0].IP)
	// Output: 192.0.2.21
}

func ExampleDriver_Report() {
	ctx := context.Background()
	server, err := nutanixtest.NewServer(nutanixtest.Options{Profile: nutanixtest.PC73OverAOS70})
	if err != nil {
		log.Fatal(err)
	}
	defer server.Close()

	config := server.Config()
	config.Addresses.Families = []netconfig.Family{netconfig.IPv4, netconfig.IPv6}
	driver, err := nutanix.New(config)
	if err != nil {
		log.Fatal(err)
	}
	defer driver.Close(ctx)

	report, err := driver.Report(ctx)
	if err != nil {
		log.Fatal(err)
	}
	fmt.Println(report)
	// Output:
	// Prism Central: pc.7.3.1.3
	// AOS: 7.0.1 (cluster pe-1)
	// vmm API: v4.1
	// clustermgmt API: v4.1
	// prism API: v4.1
	// v3 API: supported
	// search by BIOS UUID: unsupported (among more than 1000 VMs, one whose BIOS UUID is not its extId needs its Node's name)
	// custom attributes: unsupported (the providerid attribute and the metro label need vmm v4.2)
	// cluster list: supported
	// unmet: IPv6 needs AOS 7.3 or later; cluster pe-1 runs 7.0.1
}
