package proxmox

import (
	"cmp"
	"context"
	"fmt"

	"github.com/providerkit/providerkit/instances"
	"github.com/providerkit/providerkit/providerid"
)

// labelDomain is the replaced controller's. Its CSI driver and users' workloads select by these labels.
const labelDomain = "topology.proxmox.sinextra.dev/"

func (s *survey) describeAll(ctx context.Context, vms []sighting) ([]instances.Instance, error) {
	return each(ctx, vms, func(ctx context.Context, vm sighting) (in instances.Instance, err error) {
		in = s.describe(vm)
		in.NICs, err = s.readNICs(ctx, vm)
		return in, err
	})
}

func (s *survey) describe(vm sighting) instances.Instance {
	// The Scope keeps other Nodes from being witnesses for one whose VM was never seen: rights are per VM.
	in := instances.Instance{
		Ref: vm.ref(), Scope: s.config.Region, Aliases: []string{vm.ref()}, Name: vm.Name, NodeNames: []string{vm.Name, shortName(vm.Name)},
	}
	if vm.unread != nil {
		in.Incomplete = fmt.Sprintf("its config cannot be read: %v", vm.unread)
		return in
	}
	id := providerid.Proxmox{Region: s.config.Region, VMID: int(vm.VMID)}
	if s.config.UUIDProviderIDs {
		id = providerid.Proxmox{UUID: vm.uuid}
	}
	in.ProviderID, _ = id.ID() // zero for a VM with no UUID
	if !vm.uuid.IsZero() {
		in.SystemUUIDs, in.Aliases = []providerid.UUID{vm.uuid}, append(in.Aliases, vm.uuid.String())
	}
	in.State = map[string]instances.State{"running": instances.Running, "stopped": instances.Stopped}[vm.Status]
	in.Type, in.Region, in.Zone = cmp.Or(vm.sku, fmt.Sprintf("%dVCPU-%dGB", vm.MaxCPU, vm.MaxMem>>30)), s.config.Region, vm.Node

	groups := s.groups[vm.Node]
	switch {
	case s.noGroups != nil:
		in.Incomplete = fmt.Sprintf("the HA groups cannot be read: %v", s.noGroups)
	case s.config.ZoneFromHAGroup && len(groups) == 0:
		in.Incomplete = fmt.Sprintf("the zone is to be an HA group, but the account sees none that has the host %s", vm.Node)
	case vm.MaxCPU == 0:
		in.Incomplete = "its host has not yet reported its size"
	case s.config.ZoneFromHAGroup:
		in.Zone = groups[0]
	}
	in.Labels = map[string]string{labelDomain + "region": in.Region, labelDomain + "zone": in.Zone}
	for _, group := range groups {
		in.Labels["group."+labelDomain+group] = ""
	}
	return in
}
