package nodeinit_test

import (
	"context"
	"fmt"
	"net/netip"

	"github.com/providerkit/providerkit/instances"
	"github.com/providerkit/providerkit/instances/ccm/ccmtest"
	"github.com/providerkit/providerkit/instances/nodeinit"
	"github.com/providerkit/providerkit/netconfig"
	"github.com/providerkit/providerkit/providerid"
)

func ExampleInitialize() {
	ctx, cluster := context.Background(), ccmtest.NewCluster()
	workload := cluster.Client
	vm := instances.Instance{Name: "worker-1", ProviderID: providerid.MustParse("kubevirt://worker-1")}
	vm.NICs = []netconfig.NIC{{Addresses: []netconfig.Address{{IP: netip.MustParseAddr("192.0.2.10")}}}}

	reconcile := func() {
		result, err := nodeinit.Initialize(ctx, workload.CoreV1().Nodes(), vm, nodeinit.Options{Topology: true})
		fmt.Println(result.State, result.Done(), err)
	}
	reconcile()
	if err := cluster.Register(ctx, instances.Node{Name: "worker-1"}); err != nil {
		panic(err)
	}
	reconcile()
	reconcile()
	// Output:
	// NotRegistered false <nil>
	// Initialized true <nil>
	// AlreadyInitialized true <nil>
}
