package kube_test

import (
	"context"
	"fmt"
	"log"
	"net/netip"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/providerkit/providerkit/instances"
	"github.com/providerkit/providerkit/instances/instancestest"
	"github.com/providerkit/providerkit/instances/kube"
)

// From a Kubernetes Node to its VM, and back to what the Node should hold.
func Example() {
	ctx := context.Background()
	driver := instancestest.NewFake(instances.Info{Hostname: instances.HostnameNodeName})
	if _, err := driver.AddVM("worker-1", netip.MustParseAddr("192.0.2.10")); err != nil {
		log.Panic(err)
	}
	inventory, err := instances.NewInventory([]instances.Driver{driver}, instances.Options{})
	if err != nil {
		log.Panic(err)
	}
	defer inventory.Close(ctx)

	node := &corev1.Node{ObjectMeta: metav1.ObjectMeta{Name: "worker-1"}}
	d, err := inventory.Describe(ctx, kube.Node(node))
	fmt.Println(kube.Addresses(d), err)
	// Output: [{InternalIP 192.0.2.10} {Hostname worker-1}] <nil>
}

func ExampleLabelValue() {
	fmt.Println(kube.LabelValue("Rack 7 (east)"))
	// Output: Rack_7_east
}
