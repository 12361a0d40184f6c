package nodeinit_test

import (
	"context"
	"errors"
	"fmt"
	"net/netip"
	"slices"
	"strings"
	"sync"
	"testing"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"
	typedcorev1 "k8s.io/client-go/kubernetes/typed/core/v1"

	"github.com/providerkit/providerkit/instances"
	"github.com/providerkit/providerkit/instances/ccm/ccmtest"
	"github.com/providerkit/providerkit/instances/kube"
	"github.com/providerkit/providerkit/instances/nodeinit"
	"github.com/providerkit/providerkit/internal/testenv/apiserver"
	"github.com/providerkit/providerkit/netconfig"
	"github.com/providerkit/providerkit/providerid"
)

// A racer lets another writer in just before each patch.
type racer struct {
	typedcorev1.NodeInterface
	before func()
}

func (r racer) Patch(ctx context.Context, name string, pt types.PatchType, data []byte, opts metav1.PatchOptions, sub ...string) (*corev1.Node, error) {
	r.before()
	return r.NodeInterface.Patch(ctx, name, pt, data, opts, sub...)
}

func newVM(name string) instances.Instance {
	return instances.Instance{
		Name: name, ProviderID: providerid.MustParse("fake://" + name), Zone: "Rack 1",
		NICs: []netconfig.NIC{{Addresses: []netconfig.Address{{IP: netip.MustParseAddr("192.0.2.1")}}}},
	}
}

func must(t *testing.T, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

func TestOnARealAPIServer(t *testing.T) {
	cluster := &ccmtest.Cluster{Client: apiserver.Start(t).Client}
	nodes := cluster.Client.CoreV1().Nodes()
	everything := nodeinit.Options{Addresses: &netconfig.Policy{}, Topology: true}
	get := func(t *testing.T, name string) *corev1.Node {
		node, err := nodes.Get(t.Context(), name, metav1.GetOptions{})
		must(t, err)
		return node
	}
	want := func(t *testing.T, vm instances.Instance, opts nodeinit.Options, state nodeinit.State) {
		t.Helper()
		if result, err := nodeinit.Initialize(t.Context(), nodes, vm, opts); err != nil || result.State != state {
			t.Fatalf("got %+v, %v; want %s", result, err, state)
		}
	}

	t.Run("SetsWhatIsAskedAndIsIdempotent", func(t *testing.T) {
		want(t, newVM("a"), everything, nodeinit.NotRegistered)
		node := ccmtest.NewNode(instances.Node{Name: "a", Initializing: true})
		node.Status.Addresses = []corev1.NodeAddress{{Type: corev1.NodeHostName, Address: "a"}}
		_, err := nodes.Create(t.Context(), node, metav1.CreateOptions{})
		must(t, err)

		want(t, newVM("a"), everything, nodeinit.Initialized)
		first := get(t, "a")
		got := fmt.Sprintln(first.Spec.ProviderID, first.Status.Addresses, first.Labels[corev1.LabelTopologyZone], kube.Node(first).Initializing)
		if got != "fake://a [{InternalIP 192.0.2.1} {Hostname a}] Rack_1 false\n" {
			t.Errorf("got %s", got)
		}
		silent := newVM("a")
		silent.NICs = nil
		want(t, silent, everything, nodeinit.AlreadyInitialized)
		if get(t, "a").ResourceVersion != first.ResourceVersion {
			t.Error("the second call wrote")
		}
	})

	t.Run("KeepsATaintAddedMeanwhile", func(t *testing.T) {
		must(t, cluster.Register(t.Context(), instances.Node{Name: "b"}))
		theirs := corev1.Taint{Key: "example.com/maintenance", Effect: corev1.TaintEffectNoSchedule}
		_, err := nodeinit.Initialize(t.Context(), racer{nodes, sync.OnceFunc(func() {
			node := get(t, "b")
			node.Spec.Taints = append(node.Spec.Taints, theirs)
			_, err := nodes.Update(t.Context(), node, metav1.UpdateOptions{})
			must(t, err)
		})}, newVM("b"), nodeinit.Options{})
		must(t, err)
		node := get(t, "b")
		if !slices.Contains(node.Spec.Taints, theirs) || kube.Node(node).Initializing || len(node.Status.Addresses) != 1 || len(node.Labels) > 0 {
			t.Errorf("got %+v", node)
		}
	})

	t.Run("IsNotDoneWhenTheContextEnds", func(t *testing.T) {
		must(t, cluster.Register(t.Context(), instances.Node{Name: "late"}))
		ctx, cancel := context.WithCancel(t.Context())
		defer cancel()
		for _, during := range []string{"the patch", "the search"} {
			result, err := nodeinit.Initialize(ctx, racer{nodes, cancel}, newVM("late"), nodeinit.Options{})
			if result.Done() || !errors.Is(err, context.Canceled) {
				t.Errorf("ended during %s: got %+v, %v", during, result, err)
			}
		}
	})

	t.Run("RefusesANodeWithAnotherProviderID", func(t *testing.T) {
		must(t, cluster.Add(t.Context(), instances.Node{Name: "c", ProviderID: "fake:///c", Initializing: true}))
		before := get(t, "c").ResourceVersion
		_, err := nodeinit.Initialize(t.Context(), nodes, newVM("c"), everything)
		if !errors.Is(err, nodeinit.ErrOtherProviderID) || !strings.Contains(err.Error(), "only in slashes") || get(t, "c").ResourceVersion != before {
			t.Errorf("got %v", err)
		}
	})

	t.Run("KeepsTheTaintUntilThereIsAnAddress", func(t *testing.T) {
		must(t, cluster.Register(t.Context(), instances.Node{Name: "d"}))
		vm := newVM("d")
		vm.NICs = nil
		want(t, vm, everything, nodeinit.WaitingForVM)
		if !kube.Node(get(t, "d")).Initializing {
			t.Error("the taint was lifted")
		}
	})

	t.Run("FindsANodeNamedUnlikeItsVM", func(t *testing.T) {
		vm := newVM("e")
		vm.SystemUUIDs = []providerid.UUID{{1}}
		must(t, cluster.Register(t.Context(), instances.Node{Name: "e"}))
		must(t, cluster.Register(t.Context(), instances.Node{Name: "e.example.com", SystemUUID: providerid.UUID{1}.Swapped()}))
		want(t, vm, nodeinit.Options{}, nodeinit.Initialized)
		if get(t, "e.example.com").Spec.ProviderID != "fake://e" || get(t, "e").Spec.ProviderID != "" {
			t.Error("the name outranked the system UUID")
		}
	})
}
