package ccm_test

import (
	"context"
	"errors"
	"fmt"
	"net/netip"
	"testing"
	"time"

	"github.com/go-logr/logr"
	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/client-go/kubernetes/fake"

	"github.com/providerkit/providerkit/instances"
	"github.com/providerkit/providerkit/instances/ccm"
	"github.com/providerkit/providerkit/instances/ccm/ccmtest"
	"github.com/providerkit/providerkit/instances/instancestest"
	"github.com/providerkit/providerkit/netconfig"
)

// startCloud returns a Cloud over these Nodes, with no controllers.
func startCloud(tb testing.TB, d instances.Driver, opts instances.Options, nodes ...*corev1.Node) *ccm.Cloud {
	objects := make([]runtime.Object, len(nodes))
	for i, node := range nodes {
		objects[i] = node
	}
	cloud, err := ccm.New([]instances.Driver{d}, ccm.Options{Client: fake.NewSimpleClientset(objects...), Inventory: opts})
	if err != nil {
		tb.Fatal(err)
	}
	cloud.Initialize(nil, tb.Context().Done())
	return cloud
}

// A logging driver fails if what it logs would be lost.
type logging struct{ *instancestest.Fake }

func (d logging) Find(ctx context.Context, q instances.Query) ([]instances.Instance, error) {
	if _, err := logr.FromContext(ctx); err != nil {
		return nil, err
	}
	return d.Fake.Find(ctx, q)
}

func TestDriversGetALoggerThoughUpstreamGivesNone(t *testing.T) {
	d := logging{instancestest.NewFake(instances.Info{})}
	n, err := d.AddVM("node", netip.MustParseAddr("192.0.2.1"))
	node := ccmtest.NewNode(n)
	cloud := startCloud(t, d, instances.Options{MaxAge: time.Nanosecond}, node)
	_, metaErr := cloud.InstanceMetadata(t.Context(), node)
	_, existsErr := cloud.InstanceExists(t.Context(), node)
	_, shutdownErr := cloud.InstanceShutdown(t.Context(), node)
	if err := errors.Join(err, metaErr, existsErr, shutdownErr); err != nil {
		t.Error(err)
	}
}

// BenchmarkOneNodeAmong5000 measures the calls that look at every other Node.
func BenchmarkOneNodeAmong5000(b *testing.B) {
	d := instancestest.NewFake(instances.Info{})
	nodes := make([]*corev1.Node, 5000)
	for i := range nodes {
		ip := netip.AddrFrom4([4]byte{198, 18, byte(i >> 7), byte(i&127 + 1)})
		n, err := d.AddVM(fmt.Sprint("node-", i), ip)
		if err != nil {
			b.Fatal(err)
		}
		n.Ready, n.NodeIPs, n.Addresses = true, []netip.Addr{ip}, []netconfig.NodeAddress{{Role: netconfig.Internal, IP: ip}}
		nodes[i] = ccmtest.NewNode(n)
	}
	joining := ccmtest.NewNode(instances.Node{Name: "node-0", Initializing: true})
	nodes[0] = joining

	b.Run("claim by name", func(b *testing.B) {
		cloud := startCloud(b, d, instances.Options{}, nodes...)
		for b.Loop() {
			if _, err := cloud.InstanceMetadata(b.Context(), joining); err != nil {
				b.Fatal(err)
			}
		}
	})
	b.Run("proof of absence", func(b *testing.B) {
		dead := ccmtest.NewNode(instances.Node{Name: "dead", ProviderID: "fake://dead", Created: time.Now().Add(-time.Hour)})
		cloud := startCloud(b, d, instances.Options{ProofInterval: time.Nanosecond}, append(nodes, dead)...)
		for b.Loop() {
			if _, err := cloud.InstanceExists(b.Context(), dead); err != nil {
				b.Fatal(err)
			}
		}
	})
}
