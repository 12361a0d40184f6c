package loadbalancer_test

import (
	"context"
	"fmt"
	"log"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/client-go/rest"

	"github.com/providerkit/providerkit/instances/kubevirt"
	"github.com/providerkit/providerkit/instances/kubevirt/loadbalancer"
	"github.com/providerkit/providerkit/providerid"
)

// A Balancer looks for a Service's object under the name that Harvester's own controller gave it.
func ExampleNew() {
	// kubevirt.LoadHarvesterConfig reads this from the stock config file.
	host := kubevirt.Config{Scheme: providerid.SchemeHarvester, Namespace: "vms", REST: &rest.Config{Host: "https://127.0.0.1:6443"}}
	balancer, err := loadbalancer.New(host, loadbalancer.Options{ClusterName: "dev"})
	if err != nil {
		log.Fatal(err)
	}
	service := &corev1.Service{ObjectMeta: metav1.ObjectMeta{Namespace: "argocd", Name: "lb", UID: "305b4f79-ceff-4fc1-be08-17c740cd24f9"}}
	fmt.Println(balancer.GetLoadBalancerName(context.Background(), "dev", service))
	// Output: dev-argocd-lb-09a33510
}
