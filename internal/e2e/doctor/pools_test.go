package doctor_test

import (
	"context"
	"fmt"
	"net/netip"
	"time"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime/schema"

	"github.com/providerkit/providerkit/ipam"
	"github.com/providerkit/providerkit/ipam/configmap"
	"github.com/providerkit/providerkit/ipam/harvester"
)

var ipPools = schema.GroupVersionResource{Group: "loadbalancer.harvesterhci.io", Version: "v1beta1", Resource: "ippools"}

// ipPool has the addresses from 192.0.2.first to 192.0.2.last.
func (r *rig) ipPool(name string, first, last, available int, allocated string) {
	r.apply(fmt.Sprintf(`{apiVersion: loadbalancer.harvesterhci.io/v1beta1, kind: IPPool, metadata: {name: %s},
  spec: {ranges: [{subnet: 192.0.2.0/24, rangeStart: 192.0.2.%d, rangeEnd: 192.0.2.%d}]},
  status: {total: %d, available: %d, lastAllocated: "", allocated: {%s}}}`, name, first, last, last-first+1, available, allocated))
}

func (r *rig) infrastructure(kind, name, rest string) {
	r.apply(fmt.Sprintf(`{apiVersion: infrastructure.cluster.x-k8s.io/v1alpha1, kind: %s, metadata: {name: %s, namespace: default}, %s}`, kind, name, rest))
}

var poolTests = map[string]func(*rig){
	"pools: healthy, with every kind of owner": func(r *rig) {
		harvester := r.harvester()
		r.ipPool("main", 10, 19, 6, "192.0.2.10: default/a, 192.0.2.11: default/b-infra, 192.0.2.12: default/lb, 192.0.2.13: elsewhere/c")
		r.infrastructure("HarvesterCluster", "prod", "spec: {vmNetworkConfig: {ipPoolRef: default/main}}")
		r.infrastructure("HarvesterMachine", "a", "status: {allocatedIPAddress: 192.0.2.10}")
		r.machine("b", "spec: {infrastructureRef: {name: b-infra}}, status: {addresses: [{type: InternalIP, address: 192.0.2.11}, {type: ExternalIP, address: 192.0.2.12}]}")
		r.apply(`{apiVersion: loadbalancer.harvesterhci.io/v1beta1, kind: LoadBalancer, metadata: {name: lb, namespace: default}, spec: {ipPool: main}}`)
		for name, ip := range map[string]string{"a": "192.0.2.10", "c": "192.0.2.13"} {
			_, err := harvester.AddVM(name, netip.MustParseAddr(ip))
			must(r, err)
		}
		r.wantText(r.want([]string{"pools"}), "4 of 10 held, 6 free")
		r.wantEachRefusalSaid([]string{"pools"})
		r.wantUnchecked([]string{"pools", "--context=nobody"}, "forbidden")
		r.wantUnchecked([]string{"pools", "--context=plain"}, "found no IPPool")
		// Owners that cannot be seen are not gone.
		r.wantUnchecked([]string{"pools", "--management-context=nobody"}, "forbidden")
		r.wantUnchecked([]string{"pools", "--management-context=plain"}, "no Machines")
	},

	"pools: each fault is found": func(r *rig) {
		harvester := r.harvester()
		r.ipPool("full", 10, 10, 0, "192.0.2.10: default/a")
		r.ipPool("leaky", 20, 29, 9, `192.0.2.20: "default/it's $(gone)"`)
		r.ipPool("east", 30, 39, 9, "192.0.2.30: default/b")
		r.ipPool("west", 39, 49, 11, "")
		r.ipPool("shared", 50, 59, 9, "192.0.2.50: default/d")
		r.infrastructure("HarvesterCluster", "prod", "spec: {vmNetworkConfig: {ipPoolRefs: [full, default/typo]}}")
		r.infrastructure("HarvesterMachine", "a", "status: {allocatedIPAddress: 192.0.2.10}")
		r.infrastructure("HarvesterMachine", "b", "status: {allocatedIPAddress: 192.0.2.30}")
		r.infrastructure("HarvesterMachine", "c", "status: {allocatedIPAddress: 192.0.2.30}")
		for _, name := range []string{"d", "e"} {
			_, err := harvester.AddVM(name, netip.MustParseAddr("192.0.2.50"))
			must(r, err)
		}
		got := r.want([]string{"pools"}, "IPPool full: Exhausted", "IPPool leaky: Orphan", "IPPool east: DoubleUse", "IPPool east: WrongOwner",
			"IPPool shared: DoubleUse", "IPPool east: Overlap", "IPPool west: Overlap", "IPPool typo: Missing")
		r.wantText(got, "HarvesterCluster default/prod refers to it")

		r.want([]string{"pools", "west"}, "IPPool west: Overlap")

		r.paste(got, "Orphan", ipPools)
		r.paste(r.want([]string{"pools", "leaky"}, "IPPool leaky: Drift"), "Drift", ipPools)
		r.want([]string{"pools", "leaky", "default/leaky"})
	},

	"pools: an owner whose name has a prefix lives while its machine or VM does": func(r *rig) {
		r.ipPool("main", 10, 19, 8, "192.0.2.10: site/default/a, 192.0.2.11: site/default/b")
		r.want([]string{"pools"}, "IPPool main: Orphan", "IPPool main: Orphan")
		r.machine("m", "spec: {infrastructureRef: {name: a}}")
		_, err := r.harvester().AddVM("b", netip.MustParseAddr("198.51.100.1"))
		must(r, err)
		r.want([]string{"pools"})
	},

	"pools: no command frees an address that is in use": func(r *rig) {
		r.ipPool("main", 10, 19, 9, "192.0.2.10: default/renamed")
		_, err := r.harvester().AddVM("a", netip.MustParseAddr("192.0.2.10"))
		must(r, err)
		got := r.want([]string{"pools"}, "IPPool main: Orphan")
		r.wantText(got, "/a uses the address")
		for _, f := range got.Findings {
			if f.Command != "" {
				r.Errorf("%s would free the address of a running VM", f.Command)
			}
		}
	},

	"pools: Reclaim frees what doctor would, and asks afresh": func(r *rig) {
		r.ipPool("main", 10, 19, 6, "192.0.2.10: default/renamed, 192.0.2.11: default/m, 192.0.2.12: default/gone, 192.0.2.13: default/returns")
		_, err := r.harvester().AddVM("a", netip.MustParseAddr("192.0.2.10"))
		must(r, err)
		r.machine("m", "spec: {}")
		store, err := harvester.NewStore(r.dynamic(), "main")
		must(r, err)
		pool := ipam.NewPool(store, ipam.Options{})
		opts := ipam.ReclaimOptions{Scope: func(ipam.Owner) bool { return true }, Gone: store.Gone(r.dynamic()), MinAge: time.Nanosecond}
		first, err := pool.Reclaim(r.Context(), opts)
		must(r, err)
		r.machine("returns", "spec: {}")
		if gone, err := opts.Gone(r.Context(), ipam.Owner{Name: "default/returns"}); gone || err != nil {
			r.Errorf("a new machine: %v, %v", gone, err)
		}
		second, err := pool.Reclaim(r.Context(), opts)
		if err != nil || len(first.Waiting) != 2 || len(second.Freed) != 1 || second.Freed[0].Owner.Name != "default/gone" {
			r.Errorf("Reclaim = %v, and then %v, %v", first, second, err)
		}
	},

	"pools: in a ConfigMap": func(r *rig) {
		r.apply(`{apiVersion: v1, kind: ConfigMap, metadata: {name: workers, namespace: default, labels: {ipam.providerkit/pool: "true"}},
  data: {format: ipam.providerkit/v2, spec: "ranges: [{subnet: 198.51.100.0/24}]"}}`)
		store, err := configmap.NewStore(r.hub.Client.CoreV1(), "default", "workers")
		must(r, err)
		_, err = ipam.NewPool(store, ipam.Options{}).Reserve(r.Context(), ipam.Request{Owner: ipam.Owner{Name: "default/w"}})
		must(r, err)
		r.Cleanup(func() {
			must(r, r.hub.Client.CoreV1().ConfigMaps("default").Delete(context.Background(), "workers.leases", metav1.DeleteOptions{}))
		})
		r.wantText(r.want([]string{"pools"}, "ConfigMap default/workers: Orphan"), "edit configmap workers.leases", "`- - 198.51.100.1`")
		r.machine("w", "spec: {}")
		r.want([]string{"pools", "configmap/workers", "configmap/typo"}, "ConfigMap default/typo: Missing")
		r.want([]string{"pools", "cm/workers"})
		r.ipPool("other", 10, 19, 10, "")
		r.wantEachRefusalSaid([]string{"pools", "configmap/workers"})
	},
}
