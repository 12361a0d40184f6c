package kubevirt_test

import (
	"fmt"
	"net/netip"
	"testing"

	"golang.org/x/sync/errgroup"
	rbacv1 "k8s.io/api/rbac/v1"

	"github.com/providerkit/providerkit/bench/internal/harness"
	"github.com/providerkit/providerkit/instances"
	"github.com/providerkit/providerkit/instances/kubevirt/kubevirttest"
	"github.com/providerkit/providerkit/internal/testenv/apiserver"
	"github.com/providerkit/providerkit/providerid"
)

const (
	nodeCount   = 1000
	hostCount   = 10
	maxRequests = 20
)

var schemes = []string{providerid.SchemeKubeVirt, providerid.SchemeHarvester}

func newServer(tb testing.TB, opts kubevirttest.Options) *kubevirttest.Server {
	tb.Helper()
	s, err := kubevirttest.NewServer(opts)
	if err != nil {
		tb.Fatal(err)
	}
	tb.Cleanup(s.Close)
	return s
}

// populate makes the cluster's VMs. Harvester's are the dearer kind: Rancher's, named unlike their Nodes.
func populate(tb testing.TB, s *kubevirttest.Server) []instances.Node {
	tb.Helper()
	nodes := make([]instances.Node, nodeCount)
	var group errgroup.Group
	group.SetLimit(8)
	for i := range nodes {
		vm := kubevirttest.VM{Name: fmt.Sprint("vm-", i), IPs: []netip.Addr{harness.IP(i)}, Host: kubevirttest.Host{Name: fmt.Sprint("host-", i%hostCount)}}
		if s.Config().Scheme == providerid.SchemeHarvester {
			vm.GuestHostname = fmt.Sprint("node-", i)
		}
		group.Go(func() (err error) {
			nodes[i], err = s.Add(vm)
			return err
		})
	}
	if err := group.Wait(); err != nil {
		tb.Fatal(err)
	}
	return nodes
}

func TestThousandNodesInitialiseInTwentyRequests(t *testing.T) {
	owner := newServer(t, kubevirttest.Options{Assets: apiserver.Assets(t)})
	for _, scheme := range schemes {
		t.Run(scheme, func(t *testing.T) {
			s := newServer(t, kubevirttest.Options{Scheme: scheme, APIServer: owner.Admin()})
			nodes := populate(t, s)
			check := func(rights string) {
				run := harness.New(t, s, nodes)
				defer run.Close()
				cost := run.Initialize()
				t.Logf("%s: %d requests, %d kB", rights, cost.Requests, cost.Bytes/1000)
				if cost.Requests > maxRequests {
					t.Errorf("%s: want at most %d requests", rights, maxRequests)
				}
			}
			check("with the stock role")
			if scheme == providerid.SchemeKubeVirt {
				if err := s.Grant(rbacv1.PolicyRule{APIGroups: []string{""}, Resources: []string{"nodes"}, Verbs: []string{"list"}}); err != nil {
					t.Fatal(err)
				}
				check("with the right to list hosts")
			}
		})
	}
}

func BenchmarkInitialize(b *testing.B) {
	owner := newServer(b, kubevirttest.Options{Assets: apiserver.Assets(b)})
	for _, scheme := range schemes {
		b.Run(scheme, func(b *testing.B) {
			s := newServer(b, kubevirttest.Options{Scheme: scheme, APIServer: owner.Admin()})
			nodes := populate(b, s)
			var cost harness.Cost
			for b.Loop() {
				run := harness.New(b, s, nodes)
				cost = run.Initialize()
				run.Close()
			}
			cost.Report(b)
		})
	}
}
