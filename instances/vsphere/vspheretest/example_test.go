package vspheretest_test

import (
	"context"
	"fmt"
	"log"

	"github.com/vmware/govmomi/find"

	"github.com/providerkit/providerkit/instances/vsphere/vspheretest"
)

func ExampleServer_Client() {
	server, err := vspheretest.NewServer(vspheretest.Options{Datacenters: 2})
	if err != nil {
		log.Fatal(err)
	}
	defer server.Close()
	if _, err := server.Add(vspheretest.VM{Name: "worker-1", Cluster: "DC1_C0"}); err != nil {
		log.Fatal(err)
	}
	vm, err := find.NewFinder(server.Client()).VirtualMachine(context.Background(), "/DC1/vm/worker-1")
	if err != nil {
		log.Fatal(err)
	}
	fmt.Println(vm.PowerState(context.Background()))
	// Output: poweredOn <nil>
}
