package ccmtest_test

import (
	"context"
	"fmt"
	"log"
	"net/netip"
	"time"

	"github.com/providerkit/providerkit/instances"
	"github.com/providerkit/providerkit/instances/ccm"
	"github.com/providerkit/providerkit/instances/ccm/ccmtest"
	"github.com/providerkit/providerkit/instances/instancestest"
)

func Example() {
	ctx, cancel := context.WithTimeout(context.Background(), 2*time.Minute)
	defer cancel()
	platform := instancestest.NewFake(instances.Info{})
	cloud, err := ccm.New([]instances.Driver{platform}, ccm.Options{})
	check(err)

	cluster := ccmtest.NewCluster()
	controllers, err := cluster.Start(ctx, cloud, ccmtest.Options{})
	check(err)
	defer controllers.Stop()

	vm, err := platform.AddVM("worker-1", netip.MustParseAddr("192.0.2.10"))
	check(err)
	check(cluster.Register(ctx, vm))
	node, err := cluster.Await(ctx, "worker-1", ccmtest.Initialized)
	check(err)
	fmt.Println(node.Spec.ProviderID == vm.ProviderID, node.Status.Addresses[0].Address)
	// Output: true 192.0.2.10
}

func check(err error) {
	if err != nil {
		log.Fatal(err)
	}
}
