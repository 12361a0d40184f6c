package main

import (
	"fmt"
	"maps"
	"net/netip"
	"slices"
	"strings"
	"time"

	"k8s.io/apimachinery/pkg/api/meta"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/apimachinery/pkg/util/duration"

	"github.com/providerkit/providerkit/ipam"
	"github.com/providerkit/providerkit/ipam/claims"
)

// providerTime is how long an IPAM provider may take to serve or release a claim.
const providerTime = 2 * time.Minute

const checkProvider = "see that the pool's IPAM provider runs, and that the claim's Cluster exists and is not paused"

// A claimAudit is what was read of Cluster API's IPAM objects.
type claimAudit struct {
	at        location
	now       time.Time
	claims    []claim
	addresses []ipAddress        // in every namespace, read after the claims
	earlier   map[types.UID]bool // those in the claims' namespaces that were there before

	pool         func(metav1.ObjectMeta, claims.PoolRef) string // names the pool that an object refers to
	missingPools map[string]bool
	goneOwners   map[types.UID]string // by claim
}

func (a claimAudit) findings() (found []finding) {
	// A name can be reused, so no command here deletes: a late paste would free a new machine's address.
	add := func(kind string, r customResource, o metav1.ObjectMeta, f finding) {
		if f.Reason != "" {
			f.Object, f.Command = kind+" "+key(o), a.at.kubectl("-n", o.Namespace, "describe", r.name+"."+r.group, o.Name)
			found = append(found, f)
		}
	}
	addresses, claimed := map[string]*ipAddress{}, map[string]bool{}
	for i, address := range a.addresses {
		addresses[key(address.ObjectMeta)] = &a.addresses[i]
	}
	for _, cl := range a.claims {
		claimed[key(cl.ObjectMeta)] = true
		add("IPAddressClaim", capiClaims, cl.ObjectMeta, a.judgeClaim(cl, addresses[cl.Namespace+"/"+cl.Status.AddressRef.Name]))
	}
	for _, address := range a.addresses {
		if a.earlier[address.UID] && !claimed[address.Namespace+"/"+address.Spec.ClaimRef.Name] && !a.leaving(address.ObjectMeta) {
			add("IPAddress", capiAddresses, address.ObjectMeta, finding{
				Reason: string(ipam.Orphan), Cause: fmt.Sprintf("it holds %s for the claim %q, which is gone", address.Spec.Address, address.Spec.ClaimRef.Name),
				Fix: "once no VM has the address, delete it and remove its finalizers",
			})
		}
	}
	return append(found, a.duplicates()...)
}

// leaving reports whether an object is being deleted, and is not yet overdue.
func (a claimAudit) leaving(o metav1.ObjectMeta) bool {
	return o.DeletionTimestamp != nil && a.now.Sub(o.DeletionTimestamp.Time) < providerTime
}

// judgeClaim returns the zero finding for a sound claim. address is the one that it names, if that exists.
func (a claimAudit) judgeClaim(cl claim, address *ipAddress) finding {
	switch name := cl.Status.AddressRef.Name; {
	case a.leaving(cl.ObjectMeta):
	case cl.DeletionTimestamp != nil:
		return finding{
			Reason: "ClaimNotReleased", Fix: checkProvider,
			Cause: fmt.Sprintf("it was deleted %s ago, and waits for the finalizers %q", duration.HumanDuration(a.now.Sub(cl.DeletionTimestamp.Time)), cl.Finalizers),
		}
	case a.goneOwners[cl.UID] != "":
		return finding{Reason: string(ipam.Orphan), Cause: "its owner, " + a.goneOwners[cl.UID] + ", is gone", Fix: "delete the claim, once no VM has its address"}
	case name == "":
		return a.judgePending(cl)
	case address == nil:
		return finding{
			Reason: string(ipam.Unrecorded), Cause: fmt.Sprintf("its IPAddress %q does not exist, so the address can be issued again", name),
			Fix: "replace its machine, so that it gets an address of its own",
		}
	case address.Spec.ClaimRef.Name != cl.Name:
		return finding{
			Reason: string(ipam.WrongOwner), Fix: "replace its machine, so that it gets an address of its own",
			Cause: fmt.Sprintf("it was given %s, but the IPAddress %q belongs to the claim %q", address.Spec.Address, name, address.Spec.ClaimRef.Name),
		}
	}
	return finding{}
}

func (a claimAudit) judgePending(cl claim) finding {
	pool, age := a.pool(cl.ObjectMeta, cl.Spec.PoolRef), a.now.Sub(cl.CreationTimestamp.Time)
	if a.missingPools[pool] {
		return finding{} // the pool has the finding
	}
	f := finding{
		Reason: "ClaimPending", Warning: age < providerTime, Fix: "see that the pool has a free address; if it has, " + checkProvider,
		Cause: fmt.Sprintf("%s has given it no address in %s", pool, duration.HumanDuration(age)),
	}
	if ready := meta.FindStatusCondition(cl.Status.Conditions, "Ready"); ready != nil && ready.Status == metav1.ConditionFalse {
		f.Cause += strings.TrimRight(": "+ready.Reason+": "+ready.Message, ": ")
		if ready.Reason == "PoolExhausted" {
			f.Reason, f.Warning, f.Fix = string(ipam.Exhausted), false, poolFixes[ipam.Exhausted]
		}
	}
	return f
}

// duplicates are the addresses that were issued twice, which Cluster API's webhook does not prevent.
func (a claimAudit) duplicates() (found []finding) {
	holders := map[netip.Addr][]ipAddress{}
	for _, address := range a.addresses {
		if ip, err := netip.ParseAddr(address.Spec.Address); err == nil && !a.leaving(address.ObjectMeta) {
			holders[ip.Unmap()] = append(holders[ip.Unmap()], address)
		}
	}
	for _, ip := range slices.SortedFunc(maps.Keys(holders), netip.Addr.Compare) {
		ours := slices.IndexFunc(holders[ip], func(o ipAddress) bool { return a.earlier[o.UID] })
		if len(holders[ip]) < 2 || ours < 0 {
			continue
		}
		var users []string
		pools := map[string]bool{}
		for _, o := range holders[ip] {
			pool := a.pool(o.ObjectMeta, o.Spec.PoolRef)
			users, pools[pool] = append(users, fmt.Sprintf("the claim %s/%s by %s", o.Namespace, o.Spec.ClaimRef.Name, pool)), true
		}
		f := finding{
			Object: "IPAddress " + key(holders[ip][ours].ObjectMeta), Reason: string(ipam.DoubleUse),
			Cause: fmt.Sprintf("%s was given to %s", ip, strings.Join(users, ", and to ")), Fix: "replace all but one of the machines",
		}
		// A claim names no network, and separate networks may use the same addresses.
		if len(pools) == len(users) {
			f.Reason, f.Warning = string(ipam.Overlap), true
			f.Fix = "if the pools serve one network, take the shared addresses out of one, and " + f.Fix
		}
		found = append(found, f)
	}
	return found
}
