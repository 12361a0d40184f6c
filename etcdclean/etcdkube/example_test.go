package etcdkube_test

import (
	"context"
	"fmt"
	"log"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/client-go/kubernetes/fake"

	"github.com/providerkit/providerkit/etcdclean"
	"github.com/providerkit/providerkit/etcdclean/etcdkube"
)

func ExampleRemove() {
	ctx, management := context.Background(), fake.NewClientset()
	var conditions []metav1.Condition

	cleaners := &etcdkube.Cleaners{Secrets: management.CoreV1(), Options: etcdclean.Options{Distribution: etcdclean.Kubeadm}}

	cleaner, err := cleaners.For(types.NamespacedName{Namespace: "default", Name: "prod"})
	if err != nil {
		log.Fatal(err)
	}
	machine := etcdclean.Machine{NodeName: "cp-1", Addresses: []string{"192.0.2.1"}}
	wait, err := etcdkube.Remove(ctx, cleaner, machine, &conditions, etcdkube.RemoveOptions{})

	// This management cluster has no kubeconfig for "prod".
	fmt.Println(wait, err, conditions[0].Status, conditions[0].Reason)
	// Output: 10s <nil> Unknown Unreachable
}
