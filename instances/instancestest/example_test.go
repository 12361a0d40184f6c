package instancestest_test

import (
	"context"
	"fmt"
	"log"
	"net/http"
	"net/http/httptest"
	"net/netip"

	"github.com/providerkit/providerkit/instances"
	"github.com/providerkit/providerkit/instances/instancestest"
)

func ExampleFake() {
	ctx := context.Background()
	fake := instancestest.NewFake(instances.Info{})
	node, err := fake.AddVM("worker-1", netip.MustParseAddr("192.0.2.10"))
	if err != nil {
		log.Fatal(err)
	}
	inventory, err := instances.NewInventory([]instances.Driver{fake}, instances.Options{})
	if err != nil {
		log.Fatal(err)
	}
	defer inventory.Close(ctx)

	vm, err := inventory.Describe(ctx, node)
	fmt.Println(vm.Instance.State, vm.Selection.Addresses, err)
	// Output: running [{InternalIP 192.0.2.10}] <nil>
}

func ExampleFaults() {
	var faults instancestest.Faults
	server := httptest.NewServer(faults.Wrap(http.HandlerFunc(func(http.ResponseWriter, *http.Request) {}), nil))
	defer server.Close()

	faults.FailOnce(instancestest.Throttled, 2)
	for range 3 {
		resp, err := server.Client().Get(server.URL)
		if err != nil {
			log.Fatal(err)
		}
		resp.Body.Close()
		fmt.Println(resp.Status)
	}
	fmt.Println(faults.Traffic().Requests, "requests")
	// Output:
	// 200 OK
	// 429 Too Many Requests
	// 200 OK
	// 3 requests
}
