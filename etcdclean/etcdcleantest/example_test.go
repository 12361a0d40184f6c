package etcdcleantest_test

import (
	"context"
	"fmt"
	"log"

	"github.com/providerkit/providerkit/etcdclean"
	"github.com/providerkit/providerkit/etcdclean/etcdcleantest"
)

func ExampleCluster() {
	cluster := etcdcleantest.NewCluster("cp-1", "cp-2", "cp-3")
	cluster.SetHealth(cluster.ID("cp-3"), etcdcleantest.Crashed)
	cleaner, err := etcdclean.New(cluster, etcdclean.Options{Distribution: etcdclean.Kubeadm})
	if err != nil {
		log.Fatal(err)
	}

	for _, name := range []string{"cp-2", "cp-3"} {
		result, err := cleaner.Remove(context.Background(), etcdclean.Machine{NodeName: name}, etcdclean.CallOptions{})
		fmt.Println(name, result.Reason, len(cluster.Removed()), err)
	}
	// Output:
	// cp-2 WouldLoseQuorum 0 <nil>
	// cp-3 Requested 1 <nil>
}
