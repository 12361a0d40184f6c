package ccm_test

import (
	"context"
	"fmt"
	"net/netip"

	cloudfake "k8s.io/cloud-provider/fake"

	"github.com/providerkit/providerkit/instances"
	"github.com/providerkit/providerkit/instances/ccm"
	"github.com/providerkit/providerkit/instances/ccm/ccmtest"
	"github.com/providerkit/providerkit/instances/instancestest"
)

func check(err error) {
	if err != nil {
		panic(err)
	}
}

// A Node is initialised by the upstream controllers, on a fake platform and a fake API server.
func Example() {
	ctx := context.Background()
	driver := instancestest.NewFake(instances.Info{})
	vm, err := driver.AddVM("worker-1", netip.MustParseAddr("192.0.2.10"))
	check(err)
	cloud, err := ccm.New([]instances.Driver{driver}, ccm.Options{})
	check(err)

	cluster := ccmtest.NewCluster()
	controllers, err := cluster.Start(ctx, cloud, ccmtest.Options{})
	check(err)
	defer controllers.Stop()

	check(cluster.Register(ctx, vm))
	node, err := cluster.Await(ctx, "worker-1", ccmtest.Initialized)
	check(err)
	fmt.Println(node.Spec.ProviderID == vm.ProviderID, node.Status.Addresses)
	// Output: true [{InternalIP 192.0.2.10} {Hostname worker-1}]
}

// The provider that you have keeps its load balancers and routes.
func ExampleNew() {
	drivers := []instances.Driver{instancestest.NewFake(instances.Info{})}
	existing := &cloudfake.Cloud{Provider: "mycloud"}

	cloud, err := ccm.New(drivers, ccm.Options{
		Base: existing, // its load balancers and routes carry on
		ExtraLabels: func(vm instances.Instance) map[string]string {
			return map[string]string{"example.com/scope": vm.Scope}
		},
	})
	check(err)
	_, hasLoadBalancers := cloud.LoadBalancer()
	fmt.Println(cloud.ProviderName(), hasLoadBalancers)
	// Output: mycloud true
}
