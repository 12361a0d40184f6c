package nutanix

import (
	"fmt"
	"testing"
	"time"

	corev1 "k8s.io/api/core/v1"

	"github.com/providerkit/providerkit/bench/internal/harness"
	"github.com/providerkit/providerkit/instances"
	"github.com/providerkit/providerkit/instances/ccm"
	"github.com/providerkit/providerkit/instances/ccm/ccmtest"
	"github.com/providerkit/providerkit/instances/kube"
	"github.com/providerkit/providerkit/instances/nutanix/nutanixtest"
)

func must(tb testing.TB, err error) {
	tb.Helper()
	if err != nil {
		tb.Fatal(err)
	}
}

func newPrism(tb testing.TB, vms int) (*nutanixtest.Server, []instances.Node) {
	server, err := nutanixtest.NewServer(nutanixtest.Options{VMReadsPerSecond: 2})
	must(tb, err)
	tb.Cleanup(server.Close)
	return server, harness.AddVMs(tb, server, vms)
}

// BenchmarkDeletion times the dearest single proof, on the largest platform that a search reads in
// full, and a scale-down.
func BenchmarkDeletion(b *testing.B) {
	for _, c := range []struct{ gone, nodes, vms int }{{1, 2, 1001}, {60, 200, 200}} {
		b.Run(fmt.Sprintf("%d gone of %d among %d VMs", c.gone, c.nodes, c.vms), func(b *testing.B) {
			for range b.N {
				server, nodes := newPrism(b, c.vms)
				harness.ScaleDown(b, server, nodes[:c.nodes], c.gone, instances.Options{}, 5*time.Second).Report(b)
			}
		})
	}
}

// BenchmarkAddressChange times how 300 Nodes among 10,000 VMs follow one, with a refresh each 70 s.
func BenchmarkAddressChange(b *testing.B) {
	for range b.N {
		server, nodes := newPrism(b, 10_000)
		cluster := harness.New(b, server, nil).Cluster
		for _, n := range nodes[:300] {
			n.Ready = true
			must(b, cluster.Add(b.Context(), n))
		}
		ip := harness.IP(20_000)
		must(b, server.SetIPs(nodes[0].Name, ip))
		driver, err := server.NewDriver()
		must(b, err)
		cloud, err := ccm.New([]instances.Driver{driver}, ccm.Options{})
		must(b, err)
		harness.Measure(b, server, func() {
			running, err := cluster.Start(b.Context(), cloud, ccmtest.Options{RefreshPeriod: 70 * time.Second})
			must(b, err)
			b.Cleanup(running.Stop)
			_, err = cluster.Await(b.Context(), nodes[0].Name, func(node *corev1.Node) bool {
				has := kube.Node(node).Addresses
				return len(has) > 0 && has[0].IP == ip
			})
			must(b, err)
		}).Report(b)
	}
}
