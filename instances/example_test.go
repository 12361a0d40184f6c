package instances_test

import (
	"context"
	"errors"
	"fmt"
	"net/netip"

	"github.com/providerkit/providerkit/instances"
	"github.com/providerkit/providerkit/instances/instancestest"
)

func ExampleInventory() {
	ctx := context.Background()
	driver := instancestest.NewFake(instances.Info{})
	node, err := driver.AddVM("worker-1", netip.MustParseAddr("192.0.2.10"))
	if err != nil {
		panic(err)
	}

	inventory, err := instances.NewInventory([]instances.Driver{driver}, instances.Options{})
	if err != nil {
		panic(err)
	}
	defer inventory.Close(ctx)

	d, err := inventory.Describe(ctx, node)
	fmt.Println(d.Instance.Name, d.Evidence, d.Selection.Addresses, err)

	_, err = inventory.Lookup(ctx, instances.Node{Name: "edge-1", ProviderID: "byoh://edge-1"})
	fmt.Println(errors.Is(err, instances.ErrNotManaged))

	driver.Faults().Fail(instancestest.Unavailable)
	_, err = inventory.Lookup(ctx, instances.Node{Name: "worker-2", ProviderID: "fake://2"})
	fmt.Println(errors.Is(err, instances.ErrAbsent), err)
	// Output:
	// worker-1 providerID [{InternalIP 192.0.2.10}] <nil>
	// true
	// false fake: injected fault: 503
}
