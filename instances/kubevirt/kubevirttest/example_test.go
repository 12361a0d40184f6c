package kubevirttest_test

import (
	"context"
	"fmt"
	"log"
	"net/netip"

	"github.com/providerkit/providerkit/instances/kubevirt"
	"github.com/providerkit/providerkit/instances/kubevirt/kubevirttest"
)

// This example needs kube-apiserver and etcd in $KUBEBUILDER_ASSETS.
func Example() {
	server, err := kubevirttest.NewServer(kubevirttest.Options{})
	if err != nil {
		log.Panic(err)
	}
	defer server.Close()
	if _, err := server.AddVM("worker-1", netip.MustParseAddr("192.0.2.10")); err != nil {
		log.Panic(err)
	}
	driver, err := kubevirt.New(server.Config())
	if err != nil {
		log.Panic(err)
	}
	defer driver.Close(context.Background())
	vms, err := driver.List(context.Background())
	if err != nil {
		log.Panic(err)
	}
	for _, vm := range vms {
		fmt.Println(vm.Name, vm.Zone, vm.NICs[0].Addresses[0].IP)
	}
	// Output: worker-1 zone-a 192.0.2.10
}
