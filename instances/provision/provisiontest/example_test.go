package provisiontest_test

import (
	"context"
	"fmt"
	"log"

	"github.com/providerkit/providerkit/instances/provision"
	"github.com/providerkit/providerkit/instances/provision/provisiontest"
)

func ExampleFake() {
	fake := provisiontest.NewFake()
	id, err := fake.AddUnmarkedVM("worker-1")
	if err != nil {
		log.Fatal(err)
	}
	machine := provision.Machine{Name: "worker-1", Owner: "my-cluster/default/worker-1", ProviderID: id}
	result, err := fake.Provisioner().Ensure(context.Background(), machine)
	fmt.Println("adopted:", result.Ready, err)

	if err := fake.DestroyVM("worker-1"); err != nil {
		log.Fatal(err)
	}
	result, err = fake.Provisioner().Ensure(context.Background(), machine)
	fmt.Println("lost:", result.Lost, err)
	// Output:
	// adopted: true <nil>
	// lost: true <nil>
}
