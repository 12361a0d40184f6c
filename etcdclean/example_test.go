package etcdclean_test

import (
	"context"
	"fmt"
	"log"
	"time"

	"github.com/providerkit/providerkit/etcdclean"
	"github.com/providerkit/providerkit/etcdclean/etcdcleantest"
)

func ExampleCleaner_Remove() {
	ctx, firstAttempt := context.Background(), time.Now()
	client := etcdcleantest.NewCluster("cp-1-0a1b2c3d", "cp-1-b-4e5f6a7b", "cp-2-8c9d0e1f")

	cleaner, err := etcdclean.New(client, etcdclean.Options{Distribution: etcdclean.RKE2})
	if err != nil {
		log.Fatal(err)
	}
	machine := etcdclean.Machine{NodeName: "cp-1", Addresses: []string{"192.0.2.1"}}
	result, err := cleaner.Remove(ctx, machine, etcdclean.CallOptions{Deadline: firstAttempt.Add(10 * time.Minute)})
	switch {
	case err != nil:
		log.Fatal(err) // bad input, or ctx ended
	case result.Done() || result.GiveUp:
		fmt.Println("destroy the VM:", result)
	default:
		fmt.Println("requeue after", result.RequeueAfter, "because", result.Message)
	}
	// Output:
	// destroy the VM: Removed (Requested): member e7cd000000000001 (cp-1-0a1b2c3d) belongs to node "cp-1"; 2 of the 2 remaining voters are healthy
}

func ExampleCleaner_Sweep() {
	ctx := context.Background()
	client := etcdcleantest.NewCluster("cp-1", "cp-2", "cp-3")
	client.SetHealth(client.ID("cp-3"), etcdcleantest.Crashed)
	cleaner, err := etcdclean.New(client, etcdclean.Options{Distribution: etcdclean.Kubeadm})
	if err != nil {
		log.Fatal(err)
	}

	result, err := cleaner.Sweep(ctx, []etcdclean.Machine{
		{NodeName: "cp-1", Addresses: []string{"192.0.2.1"}},
		{NodeName: "cp-2", Addresses: []string{"192.0.2.2"}},
		{Provisioning: true, Addresses: []string{"192.0.2.4"}},
	}, etcdclean.CallOptions{})
	if err != nil {
		log.Fatal(err)
	}
	fmt.Println(result)
	// Output:
	// Retry (Grace): member e7cd000000000003 (cp-3) matches no machine and has been failing for 0s; it is stale after 5m0s
}

func ExampleCleaner_Observe() {
	ctx := context.Background()
	client := etcdcleantest.NewCluster("cp-1", "cp-2", "cp-3")
	client.SetHealth(client.ID("cp-3"), etcdcleantest.Crashed)
	cleaner, err := etcdclean.New(client, etcdclean.Options{Distribution: etcdclean.Kubeadm})
	if err != nil {
		log.Fatal(err)
	}

	state, err := cleaner.Observe(ctx)
	if err != nil {
		log.Fatal(err)
	}
	for _, m := range state.Members {
		fmt.Println(m.Name, m.Healthy, m.Err)
	}
	step, err := etcdclean.Planner{Distribution: etcdclean.Kubeadm}.Remove(state, etcdclean.Machine{NodeName: "cp-2"})
	if err != nil {
		log.Fatal(err)
	}
	fmt.Println(step.Action, step.Reason)
	// Output:
	// cp-1 true <nil>
	// cp-2 true <nil>
	// cp-3 false connection refused
	// Refuse WouldLoseQuorum
}
