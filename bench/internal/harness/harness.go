// Package harness measures what a cluster costs a simulated platform, under the upstream
// controllers with one worker each, a fake Kubernetes client and providerkit's default options.
package harness

import (
	"context"
	"fmt"
	"net/netip"
	"slices"
	"sync"
	"testing"
	"time"

	"github.com/go-logr/logr"
	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/watch"
	cloudprovider "k8s.io/cloud-provider"
	"k8s.io/klog/v2"

	"github.com/providerkit/providerkit/instances"
	"github.com/providerkit/providerkit/instances/ccm"
	"github.com/providerkit/providerkit/instances/ccm/ccmtest"
	"github.com/providerkit/providerkit/instances/instancestest"
	"github.com/providerkit/providerkit/instances/kube"
)

const patience = 5 * time.Minute

var setUp = sync.OnceFunc(func() {
	watch.DefaultChanSize = 100_000
	klog.SetLogger(logr.Discard())
})

// Cost is what one step took. It counts every request to the platform, logins included.
type Cost struct {
	instancestest.Traffic
	Elapsed time.Duration
}

// Report makes c the benchmark's result.
func (c Cost) Report(b *testing.B) {
	b.ReportMetric(float64(c.Elapsed.Nanoseconds()), "ns/op")
	b.ReportMetric(float64(c.Requests), "requests")
	b.ReportMetric(float64(c.Bytes)/1000, "kB")
}

// IP returns the ith address of the range set aside for benchmarks.
func IP(i int) netip.Addr {
	return netip.AddrFrom4([4]byte{198, 18, byte(i / 250), byte(i%250 + 1)})
}

// AddVMs adds the VMs node-0 and so on, with IP(0) and so on, and returns their Nodes.
func AddVMs(tb testing.TB, p instancestest.Platform, count int) []instances.Node {
	tb.Helper()
	nodes := make([]instances.Node, count)
	for i := range nodes {
		var err error
		nodes[i], err = p.AddVM(fmt.Sprintf("node-%d", i), IP(i))
		must(tb, err)
	}
	return nodes
}

// A Run is one cluster on one platform. Its steps check that the Nodes come out right.
type Run struct {
	Cluster *ccmtest.Cluster

	tb       testing.TB
	ctx      context.Context
	platform instancestest.Platform
	driver   instances.Driver
	nodes    []instances.Node
	running  *ccmtest.Controllers
}

// New registers nodes, tainted and with no providerID, and makes a driver that has not logged in.
func New(tb testing.TB, p instancestest.Platform, nodes []instances.Node) *Run {
	tb.Helper()
	setUp()
	ctx, cancel := context.WithTimeout(tb.Context(), patience)
	tb.Cleanup(cancel)
	driver, err := p.NewDriver()
	must(tb, err)
	r := &Run{Cluster: ccmtest.NewCluster(), tb: tb, ctx: ctx, platform: p, driver: driver, nodes: nodes}
	tb.Cleanup(r.Close)
	for _, n := range nodes {
		must(tb, r.Cluster.Register(ctx, n))
	}
	return r
}

// Initialize runs the controllers over a providerkit CCM until every Node is initialised.
func (r *Run) Initialize() Cost { return r.InitializeWith(r.newCloud()) }

// InitializeWith does the same over another cloud provider, such as a baseline.
func (r *Run) InitializeWith(cloud cloudprovider.Interface) Cost {
	return r.measure(func() {
		r.start(cloud)
		for _, n := range r.nodes {
			r.awaitInitialized(n)
		}
	})
}

// Join registers one more Node, and waits for it to be initialised.
func (r *Run) Join(n instances.Node) Cost {
	return r.measure(func() {
		must(r.tb, r.Cluster.Register(r.ctx, n))
		r.awaitInitialized(n)
	})
}

// Refresh gives one Node's VM a new address, and measures a pass over all Nodes that shows it.
// In place of a minute's wait for the cache to expire, the pass gets an empty one over the same driver.
func (r *Run) Refresh(name string, ip netip.Addr) Cost {
	r.running.Stop()
	must(r.tb, r.platform.SetIPs(name, ip))
	return r.measure(func() {
		r.start(r.newCloud())
		shows := func(node *corev1.Node) bool {
			return node != nil && slices.ContainsFunc(node.Status.Addresses, func(a corev1.NodeAddress) bool { return a.Address == ip.String() })
		}
		// Upstream makes a pass at start, but does not say when it ends, so the cost includes further passes.
		_, err := r.Cluster.Await(r.ctx, name, func(node *corev1.Node) bool {
			must(r.tb, r.running.Refresh(r.ctx))
			return shows(node)
		})
		must(r.tb, err)
	})
}

// Close stops the controllers and logs out. The test's end does so too.
func (r *Run) Close() {
	if r.running != nil {
		r.running.Stop()
	}
	if c, ok := r.driver.(instances.Closer); ok {
		// The simulator may have gone first.
		_ = c.Close(context.Background())
	}
}

// newCloud hides the driver's Close, so that its session outlives one cache.
func (r *Run) newCloud() *ccm.Cloud {
	var d instances.Driver = struct{ instances.Driver }{r.driver}
	if counter, ok := r.driver.(instances.Counter); ok {
		d = struct {
			instances.Driver
			instances.Counter
		}{r.driver, counter}
	}
	if batcher, ok := r.driver.(instances.Batcher); ok {
		d = struct {
			instances.Driver
			instances.Batcher
		}{r.driver, batcher}
	}
	cloud, err := ccm.New([]instances.Driver{d}, ccm.Options{})
	must(r.tb, err)
	return cloud
}

func (r *Run) start(cloud cloudprovider.Interface) {
	var err error
	r.running, err = r.Cluster.Start(r.ctx, cloud, ccmtest.Options{})
	must(r.tb, err)
}

func (r *Run) awaitInitialized(want instances.Node) {
	node, err := r.Cluster.Await(r.ctx, want.Name, ccmtest.Initialized)
	must(r.tb, err)
	if got := kube.Node(node).ProviderID; got != want.ProviderID {
		r.tb.Fatalf("Node %s got the providerID %q, want %q", want.Name, got, want.ProviderID)
	}
}

func (r *Run) measure(step func()) Cost {
	before, start := r.platform.Faults().Traffic(), time.Now()
	step()
	elapsed, after := time.Since(start), r.platform.Faults().Traffic()
	return Cost{instancestest.Traffic{Requests: after.Requests - before.Requests, Bytes: after.Bytes - before.Bytes}, elapsed}
}

func must(tb testing.TB, err error) {
	tb.Helper()
	if err != nil {
		tb.Fatal(err)
	}
}
