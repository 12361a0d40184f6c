package configmap_test

import (
	"context"
	"fmt"
	"log"
	"net/netip"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/client-go/kubernetes/fake"

	"github.com/providerkit/providerkit/ipam"
	"github.com/providerkit/providerkit/ipam/configmap"
)

func ExampleStore_Apply() {
	// The fake keeps no resourceVersions, so it will do for Apply but not for a Pool.
	ctx, clientset := context.Background(), fake.NewClientset()
	spec := ipam.Spec{Ranges: []ipam.Range{{Subnet: netip.MustParsePrefix("192.0.2.0/24")}}}

	store, err := configmap.NewStore(clientset.CoreV1(), "default", "workers")
	if err != nil {
		log.Fatal(err)
	}
	if err := store.Apply(ctx, spec); err != nil {
		log.Fatal(err)
	}

	cm, _ := clientset.CoreV1().ConfigMaps("default").Get(ctx, "workers", metav1.GetOptions{})
	fmt.Print(cm.Data["format"], "\n", cm.Data["spec"])
	// Output:
	// ipam.providerkit/v2
	// ranges:
	//   - subnet: 192.0.2.0/24
}
