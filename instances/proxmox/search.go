package proxmox

import (
	"cmp"
	"context"
	"fmt"
	"net/http"
	"slices"
	"strconv"
	"strings"

	"github.com/providerkit/providerkit/instances"
	"github.com/providerkit/providerkit/instances/driverkit"
)

func (s *survey) find(ctx context.Context, q instances.Query) ([]instances.Instance, error) {
	found, err := s.search(ctx, q, false)
	if err == nil && len(found) == 0 && q.Key != "" {
		err = s.prove(ctx, q)
	}
	if err != nil {
		return nil, err
	}
	vms, err := s.describeAll(ctx, found)
	for i, vm := range found {
		// Under whatever name, a VM that cannot be read could have the Node's UUID.
		if err == nil && vm.unread != nil {
			vms[i].NodeNames = append(vms[i].NodeNames, q.Name)
		}
	}
	return vms, err
}

func (s *survey) findAll(ctx context.Context, queries []instances.Query) ([]instances.Instance, error) {
	found, err := each(ctx, queries, func(ctx context.Context, q instances.Query) ([]sighting, error) {
		return s.search(ctx, q, q.Key != "")
	})
	if err != nil {
		return nil, err
	}
	all := slices.SortedFunc(slices.Values(slices.Concat(found...)), func(a, b sighting) int { return cmp.Compare(a.VMID, b.VMID) })
	return s.describeAll(ctx, slices.CompactFunc(all, func(a, b sighting) bool { return a.guest == b.guest }))
}

// search looks at the Node's VMID, then at the VMs of its name, then at all. A quick one, which is for
// a refresh, reads no config that it knows and leaves out the last step.
func (s *survey) search(ctx context.Context, q instances.Query, quick bool) ([]sighting, error) {
	likely, rest, ids := afresh, sameBoot, vmids(q)
	if quick {
		likely = sameBoot
	}
	if q.Key == "" {
		rest = orStopped
	}
	for _, id := range ids {
		if g := s.guests[id]; g.isVM() {
			if vm, err := s.identify(ctx, g, likely); err != nil || vm.unread != nil || vm.fits(q) {
				return []sighting{vm}, err
			}
		}
	}
	// The listing has no UUIDs, so the name saves reading every config.
	namesakes := slices.DeleteFunc(slices.Clone(s.vms), func(g *guest) bool { return !strings.EqualFold(shortName(g.Name), shortName(q.Name)) })
	named, err := s.identifyAll(ctx, namesakes, likely)
	if err != nil {
		return nil, err
	}
	named = slices.DeleteFunc(named, func(vm sighting) bool { return q.Key != "" && vm.unread == nil && !vm.fits(q) })
	hasUUID := !q.SystemUUID.IsZero() || strings.Contains(q.Key, "-")
	if quick || !hasUUID || slices.ContainsFunc(named, func(vm sighting) bool { return vm.fits(q) }) {
		return named, nil
	}
	all, err := s.identifyAll(ctx, s.vms, rest)
	onlyUUID := q.Key != "" && len(ids) == 0
	return append(named, slices.DeleteFunc(all, func(vm sighting) bool { return !vm.fits(q) && (vm.unread == nil || !onlyUUID) })...), err
}

// fits reports whether vm is the one asked for, by its identity.
func (vm sighting) fits(q instances.Query) bool {
	if q.Key == vm.ref() && (vm.uuid.IsZero() || q.SystemUUID.IsZero()) {
		return true
	}
	return vm.uuid.Matches(q.SystemUUID) || q.Key == vm.uuid.String()
}

// prove fails unless a miss means that there is no VM.
func (s *survey) prove(ctx context.Context, q instances.Query) error {
	if s.stale != nil {
		return fmt.Errorf("the VM is not listed, but that proves nothing: %w", s.stale)
	}
	for _, id := range vmids(q) {
		if s.guests[id] != nil {
			continue // it is another machine's now
		}
		// Alone among the calls, this one ignores permissions.
		switch free, err := get[number](ctx, s.Driver, fmt.Sprintf("/cluster/nextid?vmid=%d", id)); {
		case driverkit.HasStatus(err, http.StatusBadRequest):
			return fmt.Errorf("VMID %d is in use but not listed; grant VM.Audit on /vms/%[1]d, to a token's user too: %w", id, err)
		case err != nil:
			return err
		case free != id:
			return fmt.Errorf("asked whether VMID %d is free, Proxmox answered %d", id, free)
		}
	}
	return nil
}

// vmids returns the VMID in the Node's providerID, and the one at which its VM was last seen.
func vmids(q instances.Query) (ids []number) {
	for _, text := range []string{q.Key, q.Ref} {
		if id, err := strconv.Atoi(text); err == nil {
			ids = append(ids, number(id))
		}
	}
	return slices.Compact(ids)
}

func (g *guest) ref() string { return strconv.Itoa(int(g.VMID)) }

func shortName(name string) string {
	short, _, _ := strings.Cut(name, ".")
	return short
}
