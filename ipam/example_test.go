package ipam_test

import (
	"context"
	"fmt"
	"log"
	"net/netip"
	"strings"

	"github.com/providerkit/providerkit/ipam"
)

func Example() {
	ctx := context.Background()
	subnet, gateway := netip.MustParsePrefix("192.0.2.0/24"), netip.MustParseAddr("192.0.2.1")

	store, err := ipam.NewMemoryStore(ipam.Spec{
		Ranges:  []ipam.Range{{Subnet: subnet, Gateway: gateway}},
		Exclude: []string{"192.0.2.200-192.0.2.210"},
	})
	if err != nil {
		log.Fatal(err)
	}
	pool := ipam.NewPool(store, ipam.Options{})

	owner := ipam.Owner{Name: "default/worker-1", UID: "5f0c"}
	lease, err := pool.Reserve(ctx, ipam.Request{Owner: owner})
	fmt.Println(lease.Address, lease.Gateway, ipam.Reason(err))

	err = pool.Release(ctx, owner)
	fmt.Println(err)
	// Output:
	// 192.0.2.2/24 192.0.2.1 AddressReserved
	// <nil>
}

func examplePool(subnet string) *ipam.Pool {
	store, err := ipam.NewMemoryStore(ipam.Spec{Ranges: []ipam.Range{{Subnet: netip.MustParsePrefix(subnet)}}})
	if err != nil {
		log.Fatal(err)
	}
	return ipam.NewPool(store, ipam.Options{})
}

func ExampleChain() {
	chain := ipam.Chain{examplePool("192.0.2.7/32"), examplePool("198.51.100.0/24")}
	for _, name := range []string{"default/a", "default/b"} {
		lease, err := chain.Reserve(context.Background(), ipam.Request{Owner: ipam.Owner{Name: name}})
		if err != nil {
			log.Fatal(err)
		}
		fmt.Println(lease.Address, "from", lease.Pool)
	}
	// Output:
	// 192.0.2.7/32 from 192.0.2.7-192.0.2.7
	// 198.51.100.1/24 from 198.51.100.1-198.51.100.254
}

func ExamplePool_Reclaim() {
	ctx, pool := context.Background(), examplePool("192.0.2.0/24")
	for _, name := range []string{"team-a/deleted", "team-b/load-balancer"} {
		if _, err := pool.Reserve(ctx, ipam.Request{Owner: ipam.Owner{Name: name}}); err != nil {
			log.Fatal(err)
		}
	}
	machineIsGone := func(_ context.Context, o ipam.Owner) (bool, error) { return o.Name == "team-a/deleted", nil }

	result, err := pool.Reclaim(ctx, ipam.ReclaimOptions{
		Scope:  func(o ipam.Owner) bool { return strings.HasPrefix(o.Name, "team-a/") },
		Gone:   machineIsGone,
		DryRun: true,
	})
	fmt.Println(len(result.Freed), "to free;", result.Waiting[0].Addr, "is too fresh;", err)
	// Output: 0 to free; 192.0.2.1 is too fresh; <nil>
}

func ExampleChain_Audit() {
	pools := ipam.Chain{examplePool("192.0.2.0/24"), examplePool("192.0.2.128/25")}
	opts := ipam.AuditOptions{InUse: []ipam.Use{{Addr: netip.MustParseAddr("192.0.2.9"), Machine: "worker-1"}}}
	for _, report := range pools.Audit(context.Background(), opts) {
		for _, f := range report.Findings {
			fmt.Println(report.Pool, f.Kind, f.Addr)
		}
	}
	// Output:
	// 192.0.2.1-192.0.2.254 Unrecorded 192.0.2.9
	// 192.0.2.1-192.0.2.254 Overlap 192.0.2.129
	// 192.0.2.129-192.0.2.254 Overlap 192.0.2.129
}
