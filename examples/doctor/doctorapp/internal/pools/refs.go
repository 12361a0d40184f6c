package pools

import (
	"context"
	"slices"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/providerkit/providerkit/examples/doctor/doctorapp/internal/cluster"
	"github.com/providerkit/providerkit/examples/doctor/doctorapp/internal/report"
	"github.com/providerkit/providerkit/ipam"
	"github.com/providerkit/providerkit/ipam/harvester"
)

var (
	harvesterClusters = cluster.Resource{Group: "infrastructure.cluster.x-k8s.io", Name: "harvesterclusters", Versions: []string{"v1beta1", "v1alpha1"}}
	harvesterMachines = cluster.Resource{Group: "infrastructure.cluster.x-k8s.io", Name: "harvestermachines", Versions: []string{"v1beta1", "v1alpha1"}}
	loadBalancers     = cluster.Resource{Group: "loadbalancer.harvesterhci.io", Name: "loadbalancers", Versions: []string{"v1beta1"}}
)

// A poolUser is a HarvesterCluster, a HarvesterMachine or a LoadBalancer of Harvester's.
type poolUser struct {
	metav1.ObjectMeta `json:"metadata"`
	Spec              struct {
		VMNetworkConfig    poolRefs `json:"vmNetworkConfig"`
		LoadBalancerConfig poolRefs `json:"loadBalancerConfig"`
		IPPool             string   `json:"ipPool"`
	} `json:"spec"`
}

type poolRefs struct {
	One  string   `json:"ipPoolRef"`
	Many []string `json:"ipPoolRefs"`
}

func (u poolUser) refs() []string {
	vm, lb := u.Spec.VMNetworkConfig, u.Spec.LoadBalancerConfig
	return slices.DeleteFunc(slices.Concat([]string{vm.One, lb.One, u.Spec.IPPool}, vm.Many), func(ref string) bool { return ref == "" })
}

// addReferences adds the pools that something names, so that the audit finds those that are missing.
func (d *diagnosis) addReferences(ctx context.Context, c, management *cluster.Cluster, pools []pool) []pool {
	for _, source := range []struct {
		kind     string
		resource cluster.Resource
		in       *cluster.Cluster
	}{{"HarvesterCluster", harvesterClusters, management}, {"HarvesterMachine", harvesterMachines, management}, {"LoadBalancer", loadBalancers, c}} {
		users, err := cluster.ListIfServed[poolUser](ctx, source.in, source.resource, d.Namespace)
		if err != nil {
			d.Skip("the pools that "+source.kind+"s name", err)
		}
		for _, user := range users {
			for _, ref := range user.refs() {
				who := source.kind + " " + cluster.Key(user.ObjectMeta)
				if store, err := harvester.NewStore(c.Dynamic, ref); err != nil {
					d.Find(report.Finding{Object: who, Reason: string(ipam.Missing), Cause: err.Error(), Fix: poolFixes[ipam.Missing]})
				} else {
					pools = include(pools, pool{Store: store, kind: "IPPool", wanted: who})
				}
			}
		}
	}
	return pools
}
