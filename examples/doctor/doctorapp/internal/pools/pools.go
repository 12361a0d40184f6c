// Package pools audits address pools and IPAddressClaims.
package pools

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"

	"github.com/spf13/cobra"

	"github.com/providerkit/providerkit/examples/doctor/doctorapp/internal/check"
	"github.com/providerkit/providerkit/examples/doctor/doctorapp/internal/cluster"
	"github.com/providerkit/providerkit/examples/doctor/doctorapp/internal/report"
	"github.com/providerkit/providerkit/ipam"
	"github.com/providerkit/providerkit/ipam/configmap"
	"github.com/providerkit/providerkit/ipam/harvester"
)

type diagnosis struct{ *check.Run }

// Command returns "doctor pools".
func Command(run *check.Run) *cobra.Command {
	d := &diagnosis{Run: run}
	return &cobra.Command{
		Use:     "pools [IPPOOL | configmap/NAME]...",
		Aliases: []string{"pool"},
		Short:   "Audit address pools for exhaustion, leaks, double use, overlap and broken references",
		Long: "Audit Harvester's IPPools and ConfigMap pools: all of them, or those that are named.\n" +
			"The owners of their addresses are looked for there and in the management cluster.\n" +
			"If no pool is named, audit the management cluster's IPAddressClaims too.",
		Example: "  doctor pools --context harvester --management-context capi",
		RunE:    d.Check(d.checkPools),
	}
}

// A pool is a store, and what is needed to name it.
type pool struct {
	ipam.Store
	kind   string // "IPPool" or "ConfigMap"
	wanted string // who refers to it
	// neighbour says that it was not asked for, and is read only in case it overlaps one that was.
	neighbour bool
}

func (p pool) String() string { return p.kind + " " + p.Info().Name }

func (d *diagnosis) checkPools(ctx context.Context, names []string) error {
	c, err := d.Connect()
	if err != nil {
		return err
	}
	management, err := d.ConnectManagement()
	if err != nil {
		return err
	}
	pools, err := namedPools(c, names)
	if err != nil {
		return err
	}
	for _, p := range d.listPools(ctx, c) {
		p.neighbour = len(names) > 0
		pools = include(pools, p)
	}
	claimed := false
	if len(names) == 0 {
		pools = d.addReferences(ctx, c, management, pools)
		d.Progress.Say("reading IPAddressClaims")
		if claimed, err = d.checkClaims(ctx, management); err != nil {
			d.Skip("IPAddressClaims", err)
		}
	}
	if len(pools) > 0 {
		d.auditPools(ctx, c, management, pools)
	} else if !claimed && len(d.NotChecked) == 0 {
		return errors.New("found no IPPool, ConfigMap pool or IPAddressClaim; is this the cluster that holds them?")
	}
	return nil
}

func (d *diagnosis) auditPools(ctx context.Context, c, management *cluster.Cluster, pools []pool) {
	var chain ipam.Chain
	for _, p := range pools {
		chain = append(chain, ipam.NewPool(p.Store, ipam.Options{}))
	}

	// Only what was held before the owners were listed can be called a leak.
	d.Progress.Say("reading " + report.Count(len(pools), "pool"))
	heldBefore := map[ipam.Owner]bool{}
	for _, r := range chain.Audit(ctx, ipam.AuditOptions{}) {
		for _, e := range r.Held {
			heldBefore[e.Owner] = true
		}
	}
	d.Progress.Say("listing the owners of addresses")
	w, err := harvester.Survey(ctx, c.Dynamic, management.Dynamic)
	if err != nil {
		d.Skip("addresses in use", err)
	}
	reports := chain.Audit(ctx, ipam.AuditOptions{
		Scope: func(o ipam.Owner) bool { return heldBefore[o] },
		Gone:  w.Gone, InUse: w.InUse(),
	})
	for i, r := range reports {
		if pools[i].neighbour {
			r = ipam.Report{Findings: slices.DeleteFunc(r.Findings, func(f ipam.Finding) bool { return f.Kind != ipam.Unreadable })}
		}
		d.reportPool(c.Location, pools[i], r, w)
	}
}

func namedPools(c *cluster.Cluster, names []string) (pools []pool, err error) {
	for _, name := range names {
		p := pool{kind: "IPPool"}
		if kind, rest, ok := strings.Cut(name, "/"); ok && slices.Contains([]string{"configmap", "configmaps", "cm"}, strings.ToLower(kind)) {
			p.kind = "ConfigMap"
			p.Store, err = configmap.NewStore(c.CoreV1(), c.Namespace, rest)
		} else {
			p.Store, err = harvester.NewStore(c.Dynamic, name)
		}
		if err != nil {
			return nil, err
		}
		pools = include(pools, p)
	}
	return pools, nil
}

// include adds p once, since a pool would overlap itself.
func include(pools []pool, p pool) []pool {
	if slices.ContainsFunc(pools, func(o pool) bool { return o.String() == p.String() }) {
		return pools
	}
	return append(pools, p)
}

func (d *diagnosis) listPools(ctx context.Context, c *cluster.Cluster) (pools []pool) {
	ipPools, err := harvester.List(ctx, c.Dynamic)
	if err != nil {
		d.Skip("IPPools", err)
	}
	for _, s := range ipPools {
		pools = append(pools, pool{Store: s, kind: "IPPool"})
	}
	configMaps, err := configmap.List(ctx, c.CoreV1(), d.Namespace)
	if err != nil {
		d.Skip("ConfigMap pools", err)
	}
	for _, s := range configMaps {
		pools = append(pools, pool{Store: s, kind: "ConfigMap"})
	}
	return pools
}

var poolFixes = map[ipam.FindingKind]string{
	ipam.Orphan:     "free the address, unless its owner is in another management cluster that shares the pool",
	ipam.DoubleUse:  "replace the machine that does not hold the address",
	ipam.Unrecorded: "exclude the address from the pool, or replace the machine",
	ipam.WrongOwner: "replace the machine, so that it gets an address of its own",
	ipam.Surplus:    "free the address that the owner does not use",
	ipam.OutOfRange: "widen the ranges again, or replace the owner's machine",
	ipam.Drift:      "set the counters, or leave that to the next write by providerkit",
	ipam.Exhausted:  "add a range, or free the leaked addresses",
	ipam.Unusable:   "correct the pool's ranges",
	ipam.Overlap:    "take the shared addresses out of one of the pools",
	ipam.Missing:    "create the pool, or correct the reference to it",
}

func describeUsage(u ipam.Usage) string {
	return fmt.Sprintf("%d of %d held, %d free", u.Held, u.Total, u.Free)
}

func (d *diagnosis) reportPool(at cluster.Location, p pool, r ipam.Report, w *harvester.Owners) {
	if len(r.Usage) > 0 {
		s := report.Subject{Object: p.String()}
		s.Note("network", r.Spec.Network)
		for _, u := range r.Usage {
			s.Note(u.Family.String(), describeUsage(u))
		}
		d.Show(s)
	}
	for _, f := range r.Findings {
		switch {
		case f.Kind == ipam.Unreadable:
			d.Skip(p.String(), errors.New(f.Message))
			continue
		case f.Kind == ipam.Unchecked:
			_, cause, _ := strings.Cut(f.Message, "could not be looked up: ")
			if cause == harvester.ErrNoMachines.Error() {
				cause += "; name the one that has with --management-context"
			}
			d.Skip(fmt.Sprintf("the owner of %s in %s", f.Addr, p), errors.New(cause))
			continue
		case f.Kind == ipam.Orphan && w.User(f.Addr) != "":
			d.Find(report.Finding{
				Object: p.String(), Reason: string(f.Kind), Cause: f.Message + ", but " + w.User(f.Addr) + " uses the address",
				Fix: "free it only once that machine has gone, or it will be issued twice",
			})
			continue
		case f.Kind == ipam.Missing && p.wanted != "":
			f.Message = p.wanted + " refers to it, but it does not exist"
		}
		fix := poolFixes[f.Kind]
		if f.Kind == ipam.Orphan && p.kind == "ConfigMap" {
			fix += fmt.Sprintf(": add the line `- - %s` under the key freed, and remove the address from held if it is there", f.Addr)
		}
		d.Find(report.Finding{Object: p.String(), Reason: string(f.Kind), Warning: f.Kind == ipam.Drift, Cause: f.Message, Fix: fix, Command: p.command(at, r, f)})
	}
}

func (p pool) command(at cluster.Location, r ipam.Report, f ipam.Finding) string {
	const ipPools = "ippools.loadbalancer.harvesterhci.io"
	patch := func(operations string) string {
		return at.Kubectl("patch", ipPools, r.Pool, "--type=json", "-p", "["+operations+"]")
	}
	namespace, name, _ := strings.Cut(r.Pool, "/")
	switch {
	case f.Kind == ipam.Missing && p.kind == "IPPool":
		return at.Kubectl("get", ipPools)
	case f.Kind == ipam.Orphan && p.kind == "IPPool":
		// The test keeps a late paste from freeing the address of its next owner.
		return patch(fmt.Sprintf(`{"op":"test","path":"/status/allocated/%[1]s","value":%[2]s},{"op":"remove","path":"/status/allocated/%[1]s"}`, f.Addr, report.JSONString(f.Owner.Name)))
	case f.Kind == ipam.Drift && p.kind == "IPPool":
		counters, _ := ipam.State{Spec: r.Spec, Held: r.Held}.Count() // a pool that drifted is usable
		return patch(fmt.Sprintf(`{"op":"add","path":"/status/total","value":%d},{"op":"add","path":"/status/available","value":%d}`, counters.Total, counters.Available))
	case !slices.Contains([]ipam.FindingKind{ipam.Orphan, ipam.Exhausted, ipam.Unusable, ipam.Overlap}, f.Kind):
		return ""
	case p.kind == "IPPool":
		return at.Kubectl("edit", ipPools, r.Pool)
	}
	if store, ok := p.Store.(*configmap.Store); ok && f.Kind == ipam.Orphan {
		name = store.Head()
	}
	return at.Kubectl("-n", namespace, "edit", "configmap", name)
}
