package nodeinit_test

import (
	"net/netip"
	"testing"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/providerkit/providerkit/instances"
	"github.com/providerkit/providerkit/instances/ccm/ccmtest"
	"github.com/providerkit/providerkit/instances/kube"
	"github.com/providerkit/providerkit/instances/nodeinit"
	"github.com/providerkit/providerkit/netconfig"
	"github.com/providerkit/providerkit/providerid"
)

func TestTaintStaysUntilTheNodeHasAnAddress(t *testing.T) {
	own, reported := netip.MustParseAddr("192.0.2.1"), netip.MustParseAddr("192.0.2.2")
	nics := []netconfig.NIC{{Addresses: []netconfig.Address{{IP: reported}}}}
	has := []netconfig.NodeAddress{{Role: netconfig.Internal, IP: own}}
	for name, c := range map[string]struct {
		has  []netconfig.NodeAddress
		nics []netconfig.NIC
		want netip.Addr
	}{
		"neither has one":        {},
		"the VM has one":         {nics: nics, want: reported},
		"the Node has one":       {has: has, want: own},
		"the Node keeps its own": {has, nics, own},
	} {
		cluster := ccmtest.NewCluster()
		nodes := cluster.Client.CoreV1().Nodes()
		if err := cluster.Register(t.Context(), instances.Node{Name: "vm", Addresses: c.has}); err != nil {
			t.Fatal(err)
		}
		vm := instances.Instance{Name: "vm", ProviderID: providerid.MustParse("fake://vm"), NICs: c.nics}
		result, err := nodeinit.Initialize(t.Context(), nodes, vm, nodeinit.Options{})
		node, getErr := nodes.Get(t.Context(), "vm", metav1.GetOptions{})
		if err != nil || getErr != nil {
			t.Fatal(err, getErr)
		}
		n, done := kube.Node(node), c.want.IsValid()
		if result.Done() != done || n.Initializing == done || (done && (len(n.Addresses) != 1 || n.Addresses[0].IP != c.want)) {
			t.Errorf("%s: got %+v and %+v", name, result, n)
		}
	}
}
