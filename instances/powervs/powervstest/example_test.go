package powervstest_test

import (
	"context"
	"fmt"
	"log"
	"net/netip"

	"github.com/providerkit/providerkit/instances/powervs"
	"github.com/providerkit/providerkit/instances/powervs/powervstest"
)

func ExampleNewServer() {
	ctx := context.Background()
	server, err := powervstest.NewServer(powervstest.Options{DHCP: true})
	if err != nil {
		log.Fatal(err)
	}
	defer server.Close()
	if _, err := server.AddVM("worker-1", netip.MustParseAddr("192.0.2.10")); err != nil {
		log.Fatal(err)
	}

	driver, err := powervs.New(server.Config())
	if err != nil {
		log.Fatal(err)
	}
	defer driver.Close(ctx)
	vms, err := driver.List(ctx)
	if err != nil {
		log.Fatal(err)
	}
	fmt.Println(vms[0].Name, vms[0].Zone, vms[0].NICs[0].Addresses[0].IP)
	// Output: worker-1 osa21 192.0.2.10
}
