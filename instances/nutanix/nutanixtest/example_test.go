package nutanixtest_test

import (
	"context"
	"fmt"
	"log"
	"net/netip"

	"github.com/providerkit/providerkit/instances"
	"github.com/providerkit/providerkit/instances/nutanix"
	"github.com/providerkit/providerkit/instances/nutanix/nutanixtest"
)

func Example() {
	ctx := context.Background()
	server, err := nutanixtest.NewServer(nutanixtest.Options{Profile: nutanixtest.HiddenFromV4})
	if err != nil {
		log.Fatal(err)
	}
	defer server.Close()
	node, err := server.AddVM("worker-1", netip.MustParseAddr("192.0.2.21"))
	if err != nil {
		log.Fatal(err)
	}

	driver, err := nutanix.New(server.Config())
	if err != nil {
		log.Fatal(err)
	}
	defer driver.Close(ctx)
	vms, err := driver.Find(ctx, instances.Query{Name: node.Name, SystemUUID: node.SystemUUID})
	if err != nil {
		log.Fatal(err)
	}
	fmt.Println(vms[0].Name, vms[0].State, vms[0].Zone)
	// Output: worker-1 running pe-1
}
