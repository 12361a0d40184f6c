package provision_test

import (
	"context"
	"fmt"
	"log"
	"net/netip"

	"k8s.io/apimachinery/pkg/api/meta"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/providerkit/providerkit/cloudinit"
	"github.com/providerkit/providerkit/instances/provision"
	"github.com/providerkit/providerkit/instances/provision/provisiontest"
	"github.com/providerkit/providerkit/netconfig"
)

// Each turn of these loops is one reconcile of a real controller.
func Example() {
	ctx := context.Background()
	p := provisiontest.NewFake().Provisioner()
	network := netconfig.Static(netip.MustParsePrefix("192.0.2.10/24"), netip.MustParseAddr("192.0.2.1"))

	var providerID, ref string // these live in the machine's object
	var conditions []metav1.Condition
	machine := func() provision.Machine {
		return provision.Machine{
			Name: "worker-1", Owner: "my-cluster/default/worker-1", ProviderID: providerID, Ref: ref,
			BootData: func(context.Context) (cloudinit.Data, error) {
				return cloudinit.Data{Hostname: "worker-1", Network: network}, nil
			},
		}
	}

	for ready := false; !ready; {
		result, err := p.Ensure(ctx, machine())
		providerID, ref, ready = result.ProviderID, result.Ref, result.Ready
		result.SetConditions(&conditions, 1)
		if err != nil {
			log.Fatal(err)
		}
		summary := meta.FindStatusCondition(conditions, provision.ConditionReady)
		fmt.Printf("%s %q %v, again in %v\n", summary.Reason, summary.Message, result.Addresses, result.RequeueAfter)
	}

	for done := false; !done; {
		deletion, err := p.Delete(ctx, machine())
		if err != nil {
			log.Fatal(err)
		}
		done = deletion.Done
		fmt.Println(deletion.Condition.Reason)
	}
	// Output:
	// InProgress "creating the VM" [], again in 5s
	// InProgress "delivering the boot data" [], again in 5s
	// InProgress "powering the VM on" [], again in 5s
	// InProgress "recording that the VM has started" [], again in 5s
	// Ready "" [{InternalIP 192.0.2.10}], again in 5m0s
	// InProgress
	// InProgress
	// Deleted
}
