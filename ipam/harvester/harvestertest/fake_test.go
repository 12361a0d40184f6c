package harvestertest_test

import (
	"context"
	"errors"
	"fmt"
	"log"
	"net/netip"
	"strings"
	"testing"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/client-go/dynamic/fake"

	"github.com/providerkit/providerkit/ipam"
	"github.com/providerkit/providerkit/ipam/harvester"
	"github.com/providerkit/providerkit/ipam/harvester/harvestertest"
	"github.com/providerkit/providerkit/ipam/ipamtest"
)

var spec = ipam.Spec{Network: "default/vlan1", Ranges: []ipam.Range{{Subnet: netip.MustParsePrefix("192.0.2.0/24")}}}

func Example() {
	ctx := context.Background()

	client := harvestertest.New("default/vlan1")
	store, err := harvester.NewStore(client, "vm-pool")
	if err != nil {
		log.Fatal(err)
	}
	err = store.Ensure(ctx, spec)

	fmt.Println(err)
	pool, owner := ipam.NewPool(store, ipam.Options{}), ipam.Owner{Name: "default/worker-1", UID: "5f0c"}
	lease, err := pool.Reserve(ctx, ipam.Request{Owner: owner, Network: "vlan1"})
	fmt.Println(lease.Address, lease.Network, err)
	client.SetNetworks()
	fmt.Println(errors.Is(pool.Release(ctx, owner), ipam.ErrRefused))
	// Output:
	// <nil>
	// 192.0.2.2/24 default/vlan1 <nil>
	// true
}

func TestTheStoreConformsOnTheFake(t *testing.T) {
	ipamtest.Run(t, func(t *testing.T, spec ipam.Spec) ipamtest.Fixture {
		client := harvestertest.New(spec.Network)
		open := func() *harvester.Store {
			store, _ := harvester.NewStore(client, "p") // the name is valid
			return store
		}
		if err := open().Ensure(t.Context(), spec); err != nil {
			t.Fatal(err)
		}
		return ipamtest.Fixture{Open: func() ipam.Store { return open() }, KeepsHeldInRange: true, SetSpec: func(spec ipam.Spec) error {
			r := spec.Ranges[0]
			patch := fmt.Appendf(nil, `{"spec": {"ranges": [{"subnet": %q, "rangeStart": %q, "rangeEnd": %q}]}}`, r.Subnet, r.Start, r.End)
			_, err := client.Resource(schema.GroupVersionResource{Group: "loadbalancer.harvesterhci.io", Version: "v1beta1", Resource: "ippools"}).
				Patch(t.Context(), "p", types.MergePatchType, patch, metav1.PatchOptions{})
			return err
		}}
	})
}

func TestOverlapIsRefusedOnAnyNetwork(t *testing.T) {
	client, spec := harvestertest.New("a/x", "b/x"), spec
	for i, want := range []error{nil, ipam.ErrRefused} {
		spec.Network = []string{"a/x", "b/x"}[i]
		store, _ := harvester.NewStore(client, fmt.Sprint("p", i))
		if err := store.Ensure(t.Context(), spec); !errors.Is(err, want) {
			t.Errorf("pool %d: %v, want %v", i, err, want)
		}
	}
}

func TestClientGosFakeGetsATrueError(t *testing.T) {
	store, _ := harvester.NewStore(fake.NewSimpleDynamicClient(runtime.NewScheme()), "p")
	if err := store.Ensure(t.Context(), spec); err != nil {
		t.Fatal(err)
	}
	_, err := ipam.NewPool(store, ipam.Options{}).Reserve(t.Context(), ipam.Request{Owner: ipam.Owner{Name: "a"}})
	if !errors.Is(err, ipam.ErrUnsupported) || !strings.Contains(err.Error(), "harvestertest") {
		t.Errorf("got %v", err)
	}
}
