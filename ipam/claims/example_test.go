package claims_test

import (
	"context"
	"fmt"
	"log"

	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/client-go/dynamic/fake"

	"github.com/providerkit/providerkit/ipam"
	"github.com/providerkit/providerkit/ipam/claims"
)

func Example() {
	ctx, client := context.Background(), fake.NewSimpleDynamicClient(runtime.NewScheme())

	allocator, err := claims.New(client, claims.Config{
		Pool:        claims.PoolRef{APIGroup: "ipam.cluster.x-k8s.io", Kind: "InClusterIPPool", Name: "workers"},
		OwnerKind:   schema.GroupVersionKind{Group: "infrastructure.example.com", Version: "v1", Kind: "ExampleMachine"},
		ClusterName: "prod",
	})
	if err != nil {
		log.Fatal(err)
	}
	_, err = allocator.Reserve(ctx, ipam.Request{Owner: ipam.Owner{Name: "default/worker-1", UID: "5f0c"}})
	fmt.Println(ipam.Reason(err))
	fmt.Println(err)
	// Output:
	// AddressPending
	// IPAddressClaim default/worker-1: pending: InClusterIPPool workers has yet to give it an address
}
