package main

import (
	"context"
	"errors"
	"maps"
	"slices"
	"strings"
	"time"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/apimachinery/pkg/types"

	"github.com/providerkit/providerkit/ipam"
	"github.com/providerkit/providerkit/ipam/claims"
)

var (
	capiClaims    = customResource{"ipam.cluster.x-k8s.io", "ipaddressclaims", []string{"v1beta2", "v1beta1"}}
	capiAddresses = customResource{"ipam.cluster.x-k8s.io", "ipaddresses", []string{"v1beta2", "v1beta1"}}
)

// claimOwnerKey is how package claims names an owner that has no UID, as "Kind/name".
const claimOwnerKey = "ipam.providerkit/owner"

type claim struct {
	metav1.ObjectMeta `json:"metadata"`
	Spec              struct {
		PoolRef claims.PoolRef `json:"poolRef"`
	} `json:"spec"`
	Status struct {
		AddressRef nameRef            `json:"addressRef"`
		Conditions []metav1.Condition `json:"conditions"`
	} `json:"status"`
}

type ipAddress struct {
	metav1.ObjectMeta `json:"metadata"`
	Spec              struct {
		PoolRef  claims.PoolRef `json:"poolRef"`
		ClaimRef nameRef        `json:"claimRef"`
		Address  string         `json:"address"`
	} `json:"spec"`
}

func poolKind(ref claims.PoolRef) schema.GroupKind {
	return schema.GroupKind{Group: ref.APIGroup, Kind: ref.Kind}
}

// checkClaims audits Cluster API's IPAddressClaims and IPAddresses, and reports whether there are any.
func (d *doctor) checkClaims(ctx context.Context, c *cluster) (found bool, err error) {
	// Addresses are read on both sides of the claims, so that neither looks abandoned because the other is new.
	before, err := listIfServed[ipAddress](ctx, c, capiAddresses, d.namespace)
	if err != nil {
		return false, err
	}
	all, err := listIfServed[claim](ctx, c, capiClaims, d.namespace)
	if err != nil || len(all)+len(before) == 0 {
		return false, err
	}
	// In every namespace, whatever -n says, since a pool can serve several.
	addresses, err := listIfServed[ipAddress](ctx, c, capiAddresses, "")
	if err != nil {
		return true, err
	}

	dir := newDirectory(c, d.namespace)
	a := claimAudit{
		at: c.location, now: time.Now(), claims: all, addresses: addresses, earlier: map[types.UID]bool{}, goneOwners: map[types.UID]string{},
		pool: func(o metav1.ObjectMeta, ref claims.PoolRef) string {
			return dir.name(poolKind(ref), o.Namespace, ref.Name)
		},
	}
	for _, address := range before {
		a.earlier[address.UID] = true
	}
	a.missingPools = d.checkClaimedPools(ctx, dir, a)
	for _, cl := range all {
		if a.goneOwners[cl.UID], err = goneOwner(ctx, dir, cl); err != nil {
			d.skip("the owner of IPAddressClaim "+key(cl.ObjectMeta), err)
		}
	}
	d.Findings = append(d.Findings, a.findings()...)
	return true, nil
}

// checkClaimedPools shows each pool that claims name, and returns those that do not exist.
func (d *doctor) checkClaimedPools(ctx context.Context, dir *directory, a claimAudit) (missing map[string]bool) {
	byPool := map[string][]claim{}
	for _, cl := range a.claims {
		pool := a.pool(cl.ObjectMeta, cl.Spec.PoolRef)
		byPool[pool] = append(byPool[pool], cl)
	}
	missing = map[string]bool{}
	for _, pool := range slices.Sorted(maps.Keys(byPool)) {
		var names []string
		for _, cl := range byPool[pool] {
			names = append(names, key(cl.ObjectMeta))
		}
		first := byPool[pool][0]
		f := finding{
			Object: pool, Reason: string(ipam.Missing), Cause: "it does not exist, but is named by IPAddressClaim " + some(names),
			Fix: "create the pool; or correct the machine template and replace the machines, since a claim cannot be edited",
		}
		switch exists, err := dir.has(ctx, poolKind(first.Spec.PoolRef), metav1.ObjectMeta{Namespace: first.Namespace, Name: first.Spec.PoolRef.Name}); {
		case exists:
			d.show(subject{Object: pool, Summary: "has " + count(len(names), "IPAddressClaim")})
			continue
		case errors.Is(err, errNotServed):
			f.Fix = "install the IPAM provider that serves " + poolKind(first.Spec.PoolRef).String() + ", and " + f.Fix
		case err != nil:
			d.skip(pool, err)
			continue
		}
		missing[pool] = true
		d.find(f)
	}
	return missing
}

// goneOwner names the claim's owner if that no longer exists. A claim that was made by hand has none.
func goneOwner(ctx context.Context, dir *directory, cl claim) (gone string, err error) {
	owners := cl.OwnerReferences
	if controller := metav1.GetControllerOf(&cl); controller != nil {
		owners = []metav1.OwnerReference{*controller}
	} else if kind, name, ok := strings.Cut(cl.Annotations[claimOwnerKey], "/"); ok {
		owners = []metav1.OwnerReference{{APIVersion: anyGroup + "/", Kind: kind, Name: name}}
	}
	for _, o := range owners {
		kind := schema.FromAPIVersionAndKind(o.APIVersion, o.Kind).GroupKind()
		if exists, err := dir.has(ctx, kind, metav1.ObjectMeta{Namespace: cl.Namespace, Name: o.Name, UID: o.UID}); exists || err != nil {
			return "", err
		}
		gone = o.Kind + " " + o.Name
	}
	return gone, nil
}
