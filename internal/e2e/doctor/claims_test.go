package doctor_test

import (
	"context"
	"errors"
	"fmt"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime/schema"

	"github.com/providerkit/providerkit/ipam"
	"github.com/providerkit/providerkit/ipam/claims"
)

const ipamGroup = "ipam.cluster.x-k8s.io"

func (r *rig) ipam(kind, metadata, rest string) {
	r.apply(fmt.Sprintf(`{apiVersion: %s/v1beta2, kind: %s, metadata: {%s}, %s}`, ipamGroup, kind, metadata, rest))
}

func poolRef(kind, name string) string {
	return fmt.Sprintf("poolRef: {apiGroup: %s, kind: %s, name: %s}", ipamGroup, kind, name)
}

// served plants a claim and its address.
func (r *rig) served(namespace, name, pool, address string) {
	metadata := fmt.Sprintf("name: %s, namespace: %s", name, namespace)
	r.ipam("IPAddressClaim", metadata, fmt.Sprintf("spec: {%s}, status: {addressRef: {name: %s}}", pool, name))
	r.ipam("IPAddress", metadata, fmt.Sprintf("spec: {%s, claimRef: {name: %s}, address: %q, prefix: 24}", pool, name, address))
}

// reserve has package claims make the claim of a HarvesterMachine, and plays the IPAM provider.
func (r *rig) reserve(name, uid, address string) {
	client, err := claims.New(r.dynamic(), claims.Config{
		Pool:      claims.PoolRef{APIGroup: ipamGroup, Kind: "InClusterIPPool", Name: "main"},
		OwnerKind: schema.GroupVersionKind{Group: "infrastructure.cluster.x-k8s.io", Version: "v1alpha1", Kind: "HarvesterMachine"},
	})
	must(r, err)
	owner := ipam.Owner{Name: "default/" + name, UID: uid}
	if _, err := client.Reserve(r.Context(), ipam.Request{Owner: owner}); !errors.Is(err, ipam.ErrPending) {
		r.Fatal(err)
	}
	r.Cleanup(func() { must(r, client.Release(context.Background(), owner)) })
	resource := r.dynamic().Resource(schema.GroupVersionResource{Group: ipamGroup, Version: "v1beta2", Resource: "ipaddressclaims"}).Namespace("default")
	_, err = resource.Patch(r.Context(), name, "application/merge-patch+json", fmt.Appendf(nil, `{"status": {"addressRef": {"name": %q}}}`, name), metav1.PatchOptions{})
	must(r, err)
	r.ipam("IPAddress", "namespace: default, name: "+name, fmt.Sprintf("spec: {%s, claimRef: {name: %s}, address: %s}", mainPool, name, address))
}

func (r *rig) harvesterMachine(name string) (uid string) {
	r.infrastructure("HarvesterMachine", name, "spec: {}")
	resource := schema.GroupVersionResource{Group: "infrastructure.cluster.x-k8s.io", Version: "v1alpha1", Resource: "harvestermachines"}
	o, err := r.dynamic().Resource(resource).Namespace("default").Get(r.Context(), name, metav1.GetOptions{})
	must(r, err)
	return string(o.GetUID())
}

var mainPool, globalPool = poolRef("InClusterIPPool", "main"), poolRef("GlobalInClusterIPPool", "global")

var claimTests = map[string]func(*rig){
	"claims: healthy, with every kind of owner": func(r *rig) {
		r.ipam("InClusterIPPool", "name: main, namespace: default", "spec: {}, status: {ipAddresses: {total: 10, used: 2, free: 8}}")
		r.ipam("GlobalInClusterIPPool", "name: global", "spec: {}")
		r.reserve("a", r.harvesterMachine("a"), "192.0.2.1")
		r.harvesterMachine("b")
		r.reserve("b", "", "192.0.2.2")
		r.served("default", "by-hand", globalPool, "192.0.2.3")
		r.served("cattle-system", "by-hand", globalPool, "192.0.2.4")
		r.wantText(r.want([]string{"pools"}), "InClusterIPPool default/main", "GlobalInClusterIPPool global", "has 2 IPAddressClaims", "2 of 10 held, 8 free", "2 held")
		r.want([]string{"pools", "-n", "default"})
		r.want([]string{"pools", "--context=plain", "--management-context=hub"})
		r.wantEachRefusalSaid([]string{"pools"})

		// rbac.yaml cannot know every provider's kinds.
		r.ipam("IPAddressClaim", `name: other, namespace: default, ownerReferences: [{apiVersion: v1, kind: LimitRange, name: s, uid: "1"}]`,
			"spec: {"+mainPool+"}, status: {addressRef: {name: other}}")
		r.ipam("IPAddress", "name: other, namespace: default", "spec: {"+mainPool+", claimRef: {name: other}, address: 192.0.2.5}")
		r.wantUnchecked([]string{"pools"}, "limitranges is forbidden")
	},

	"claims: each fault is found": func(r *rig) {
		in := func(name string) string { return "namespace: default, name: " + name }
		r.ipam("InClusterIPPool", in("main"), "spec: {}")
		r.ipam("GlobalInClusterIPPool", "name: global", "spec: {}")
		r.ipam("IPAddressClaim", in("pending"), "spec: {"+mainPool+"}")
		r.ipam("IPAddressClaim", in("full"), "spec: {"+mainPool+`}, status: {conditions: [{type: Ready, status: "False", reason: PoolExhausted, message: none left}]}`)
		r.ipam("IPAddressClaim", in("misspelt"), "spec: {"+poolRef("InClusterIPPool", "typo")+"}")
		r.ipam("IPAddressClaim", in("unserved"), "spec: {"+poolRef("InfobloxIPPool", "main")+"}")
		r.ipam("IPAddressClaim", "namespace: cattle-system, name: elsewhere", "spec: {"+mainPool+"}")
		r.reserve("gone", "", "192.0.2.1")
		r.harvesterMachine("remade")
		r.reserve("remade", "an-earlier-uid", "192.0.2.2")
		r.served("default", "twin", globalPool, "2001:db8::1")
		r.served("cattle-system", "twin", globalPool, "2001:DB8:0::1")
		r.served("default", "east", mainPool, "192.0.2.3")
		r.served("default", "west", globalPool, "192.0.2.3")
		r.ipam("IPAddressClaim", in("thief"), "spec: {"+mainPool+"}, status: {addressRef: {name: east}}")
		r.ipam("IPAddressClaim", in("bereft"), "spec: {"+mainPool+"}, status: {addressRef: {name: bereft}}")
		r.ipam("IPAddress", in("leak"), "spec: {"+mainPool+", claimRef: {name: leak}, address: 192.0.2.4}")

		const claim, address = "IPAddressClaim default/", "IPAddress default/"
		inDefault := []string{
			claim + "pending: ClaimPending", claim + "full: Exhausted", "InClusterIPPool default/typo: Missing", "InfobloxIPPool default/main: Missing",
			claim + "gone: Orphan", claim + "remade: Orphan", address + "east: Overlap", claim + "thief: WrongOwner", claim + "bereft: Unrecorded", address + "leak: Orphan",
		}
		got := r.want([]string{"pools"}, with(inDefault, "IPAddress cattle-system/twin: DoubleUse", "InClusterIPPool cattle-system/main: Missing")...)
		r.wantText(got, "none left", "named by IPAddressClaim default/misspelt", "install the IPAM provider")
		r.want([]string{"pools", "-n", "default"}, with(inDefault, address+"twin: DoubleUse")...)
	},
}
