package vsphere_test

import (
	"context"
	"fmt"
	"log"
	"net/netip"
	"os"

	"github.com/vmware/govmomi/vim25/types"

	"github.com/providerkit/providerkit/instances"
	"github.com/providerkit/providerkit/instances/vsphere"
	"github.com/providerkit/providerkit/instances/vsphere/vspheretest"
	"github.com/providerkit/providerkit/netconfig"
)

func Example() {
	ctx := context.Background()
	server, err := vspheretest.NewServer(vspheretest.Options{})
	if err != nil {
		log.Fatal(err)
	}
	defer server.Close()
	node, err := server.AddVM("worker-1", netip.MustParseAddr("192.0.2.10"))
	if err != nil {
		log.Fatal(err)
	}
	driver, err := vsphere.New(server.Config())
	if err != nil {
		log.Fatal(err)
	}
	defer driver.Close(ctx)

	found, err := driver.Find(ctx, instances.Query{SystemUUID: node.SystemUUID})
	if err != nil {
		log.Fatal(err)
	}
	fmt.Println(found[0].Name, found[0].State, found[0].Region, found[0].Type)
	// Output: worker-1 running region-0 vsphere-vm.cpu-2.mem-4gb.os-ubuntu
}

func ExampleLoadConfig() {
	configs, err := vsphere.LoadConfig("testdata/vsphere.yaml", vsphere.LoadOptions{Environ: os.Environ()})
	if err != nil {
		log.Fatal(err)
	}
	var drivers []instances.Driver
	for _, cfg := range configs {
		driver, err := vsphere.New(cfg)
		if err != nil {
			log.Fatal(err)
		}
		drivers = append(drivers, driver)
	}
	fmt.Println(drivers[len(drivers)-1].Info().Scheme)
	// Output: vsphere
}

func ExampleNICs() {
	guest := &types.GuestInfo{Net: []types.GuestNicInfo{
		{DeviceConfigId: -1, IpAddress: []string{"10.244.0.1"}},
		{DeviceConfigId: 4000, Network: "VM Network", IpAddress: []string{"fe80::1", "192.0.2.10"}},
	}}
	selection, err := netconfig.Policy{}.Select(vsphere.NICs(guest), netconfig.Hints{})
	if err != nil {
		log.Fatal(err)
	}
	fmt.Println(len(selection.Addresses), selection.Addresses[0].IP)
	// Output: 1 192.0.2.10
}
