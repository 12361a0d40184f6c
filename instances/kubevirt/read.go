package kubevirt

import (
	"context"
	"fmt"
	"maps"
	"slices"
	"strings"

	"github.com/providerkit/providerkit/instances"
	"github.com/providerkit/providerkit/instances/kubevirt/internal/translate"
	"github.com/providerkit/providerkit/providerid"
)

// A machine is a VM as read, and as translated so far.
type machine struct {
	translate.Machine
	instance instances.Instance
}

func (d *Driver) newMachine(m translate.Machine) *machine {
	d.sawVM.Store(true)
	return &machine{Machine: m, instance: d.rules.Instance(m)}
}

// List implements [instances.Driver]. It takes two requests for each 500 VMs.
func (d *Driver) List(ctx context.Context) ([]instances.Instance, error) {
	all, err := d.snapshot(ctx)
	if err != nil {
		return nil, err
	}
	// A silent guest costs only its own hostname, and a miss in a listing proves nothing.
	_ = d.askGuests(ctx, all, guestsPerListing)
	return d.complete(ctx, all)
}

// Find implements [instances.Driver]. It reads a VM directly if it can guess the name, and
// otherwise searches the whole namespace, since the API cannot find an object by its UID.
func (d *Driver) Find(ctx context.Context, q instances.Query) ([]instances.Instance, error) {
	if q.Ref != "" {
		d.sawVM.Store(true)
	}
	if name := likeliestName(q); name != "" {
		m, err := d.get(ctx, name)
		if err != nil {
			return nil, err
		}
		if m != nil && (m.hasKey(q.Key) || (q.Key == "" && m.hasUUID(q.SystemUUID) && strings.EqualFold(name, q.Name))) {
			return d.complete(ctx, []*machine{m})
		}
	}
	all, err := d.snapshot(ctx)
	if err != nil {
		return nil, err
	}
	if q.Key == "" {
		return d.findUnclaimed(ctx, all, q)
	}
	return d.findClaimed(ctx, all, q)
}

func (d *Driver) findClaimed(ctx context.Context, all []*machine, q instances.Query) ([]instances.Instance, error) {
	found := filter(all, func(m *machine) bool { return m.hasKey(q.Key) })
	for _, m := range all {
		if m.instance.ProviderID.IsZero() && !m.hasKey(q.Key) && m.resembles(q) {
			// The Inventory does not compare system UUIDs here, and keeps a Node only for its name.
			m.instance.NodeNames = append(m.instance.NodeNames, q.Name)
			found = append(found, m)
		}
	}
	switch {
	case len(found) > 0:
		return d.complete(ctx, found)
	case !d.cfg.harvester():
		return nil, doubtMistakenName(all, q)
	case isUID(q.Key):
		return nil, doubtUID(all, q.Key)
	}
	return nil, d.doubtHandSetID(ctx, all, q)
}

// doubtMistakenName returns an error if a kubevirt:// ID names no VM, and another is plainly the Node's.
// A name or a UUID alone is not enough, since a replacement can inherit either.
func doubtMistakenName(all []*machine, q instances.Query) error {
	for _, m := range all {
		if m.hasName(q.Name) && m.hasUUID(q.SystemUUID) {
			return fmt.Errorf("%w: no VM is named %q, as the providerID says, but %q has the Node's name and system UUID; register the Node anew",
				instances.ErrInconclusive, q.Key, m.Name())
		}
	}
	return nil
}

// doubtUID returns an error if the guest of a VM that is gone still runs under its successor's name, or
// if a providerID holds one of a VM's other UUIDs in place of its UID.
func doubtUID(all []*machine, key string) error {
	u, _ := providerid.ParseUUID(key)
	for _, m := range all {
		if string(m.Predecessor) == key {
			return fmt.Errorf("%w: the VM %q has been replaced, but its VMI is still there", instances.ErrInconclusive, m.Name())
		}
		if m.hasUUID(u) || (m.VMI != nil && string(m.VMI.UID) == key) {
			return fmt.Errorf("%w: the providerID holds the firmware UUID or VMI UID of %q, and not the VM's UID; register the Node anew",
				instances.ErrInconclusive, m.Name())
		}
	}
	return nil
}

func (d *Driver) findUnclaimed(ctx context.Context, all []*machine, q instances.Query) ([]instances.Instance, error) {
	byUUID := slices.ContainsFunc(all, func(m *machine) bool { return len(m.instance.SystemUUIDs) > 0 && m.hasUUID(q.SystemUUID) })
	var silent error
	if !byUUID {
		silent = d.askGuests(ctx, all, len(all))
	}
	found := filter(all, func(m *machine) bool { return m.resembles(q) })
	if len(found) == 0 {
		return nil, silent
	}
	return d.complete(ctx, found)
}

// doubtHandSetID returns an error if a Node whose hand-set providerID names no VM may have one all the same.
// Harvester's own CCM never reads the ID, so a wrong one can have gone unnoticed for years.
func (d *Driver) doubtHandSetID(ctx context.Context, all []*machine, q instances.Query) error {
	silent := d.askGuests(ctx, all, len(all))
	for _, m := range all {
		if m.hasName(q.Name) || m.hasName(q.Key) || m.hasUUID(q.SystemUUID) {
			return fmt.Errorf("%w: no VM is named %q, as the providerID says, but %q has the Node's name or system UUID",
				instances.ErrInconclusive, q.Key, m.Name())
		}
	}
	return silent
}

func likeliestName(q instances.Query) string {
	names := []string{q.Key, q.Ref, strings.ToLower(q.Name)}
	if isUID(q.Key) {
		names = names[1:]
	}
	if i := slices.IndexFunc(names, validName); i >= 0 {
		return names[i]
	}
	return ""
}

func isUID(key string) bool {
	_, err := providerid.ParseUUID(key)
	return err == nil
}

func (m *machine) hasKey(key string) bool {
	return key != "" && (key == m.Name() || key == m.instance.ProviderID.Path())
}

func (m *machine) hasName(name string) bool {
	return slices.ContainsFunc(m.instance.NodeNames, func(s string) bool { return strings.EqualFold(s, name) })
}

func (m *machine) hasUUID(u providerid.UUID) bool { return u.Matches(m.FirmwareUUID()) }

func (m *machine) resembles(q instances.Query) bool {
	return m.hasName(q.Name) || m.hasUUID(q.SystemUUID) || m.Name() == q.Ref
}

func filter(all []*machine, keep func(*machine) bool) []*machine {
	return slices.DeleteFunc(slices.Clone(all), func(m *machine) bool { return !keep(m) })
}

// get returns nil if nothing has that name.
func (d *Driver) get(ctx context.Context, name string) (*machine, error) {
	vm, err := d.vms.get(ctx, name)
	if err != nil {
		return nil, err
	}
	vmi, err := d.vmis.get(ctx, name)
	if err != nil || (vm == nil && vmi == nil) {
		return nil, err
	}
	m := d.newMachine(translate.Join(vm, vmi))
	d.guests.recall([]*machine{m})
	return m, nil
}

// snapshot reads the whole namespace, in order of name.
func (d *Driver) snapshot(ctx context.Context) ([]*machine, error) {
	vms, err := d.vms.list(ctx)
	if err != nil {
		return nil, err
	}
	vmis, err := d.vmis.list(ctx)
	if err != nil {
		return nil, err
	}
	names := slices.AppendSeq(slices.Collect(maps.Keys(vms)), maps.Keys(vmis))
	if len(names) == 0 {
		return nil, d.checkEmptyNamespace(ctx)
	}
	slices.Sort(names)
	var all []*machine
	for _, name := range slices.Compact(names) {
		all = append(all, d.newMachine(translate.Join(vms[name], vmis[name])))
	}
	dropSharedEvidence(all)
	d.guests.forgetAllBut(all)
	d.guests.recall(all)
	return all, nil
}

// dropSharedEvidence removes what a VM can have copied from another along with its template:
// a firmware UUID that is not unique, and a configured hostname that is another VM's name.
func dropSharedEvidence(all []*machine) {
	bearers, names := map[providerid.UUID]int{}, map[string]bool{}
	for _, m := range all {
		bearers[m.FirmwareUUID()]++
		names[m.Name()] = true
	}
	for _, m := range all {
		if bearers[m.FirmwareUUID()] > 1 {
			m.instance.SystemUUIDs = nil
		}
		m.instance.NodeNames = slices.DeleteFunc(m.instance.NodeNames, func(name string) bool { return name != m.Name() && names[name] })
	}
}

// complete adds the topology, and returns the finished instances.
func (d *Driver) complete(ctx context.Context, machines []*machine) ([]instances.Instance, error) {
	if !d.cfg.harvester() && !d.cfg.DisableTopology {
		d.hosts.place(ctx, machines)
	}
	var list []instances.Instance
	for _, m := range machines {
		if d.cfg.DisableTopology {
			m.instance.Zone, m.instance.Region = "", ""
		}
		list = append(list, m.instance)
	}
	if err := ctx.Err(); err != nil {
		return nil, err
	}
	return list, nil
}
