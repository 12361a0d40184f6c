package harvester_test

import (
	"context"
	"fmt"
	"log"

	"k8s.io/client-go/dynamic"
	"k8s.io/client-go/rest"

	"github.com/providerkit/providerkit/ipam"
	"github.com/providerkit/providerkit/ipam/harvester"
)

func ExampleNewStore() {
	client := dynamic.NewForConfigOrDie(&rest.Config{Host: "https://127.0.0.1:6443"})

	store, err := harvester.NewStore(client, "default/vm-pool")
	if err != nil {
		log.Fatal(err)
	}
	pool := ipam.NewPool(store, ipam.Options{})

	fmt.Printf("%s %+v\n", pool.Name(), store.Info())
	// Output: vm-pool {Name:vm-pool UIDs:true Times:false}
}

// Audit every IPPool of the cluster that this program runs in.
func ExampleList() {
	ctx := context.Background()
	config, err := rest.InClusterConfig()
	if err != nil {
		log.Fatal(err)
	}
	stores, err := harvester.List(ctx, dynamic.NewForConfigOrDie(config))
	if err != nil {
		log.Fatal(err)
	}
	var pools ipam.Chain
	for _, store := range stores {
		pools = append(pools, ipam.NewPool(store, ipam.Options{}))
	}
	for _, report := range pools.Audit(ctx, ipam.AuditOptions{}) {
		fmt.Println(report.Pool, report.Usage, report.Findings)
	}
}
