package kubevirt

import (
	"cmp"
	"context"
	"fmt"
	"slices"
	"sync"
	"time"

	"golang.org/x/sync/errgroup"
	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/types"
	virtv1 "kubevirt.io/api/core/v1"
)

const (
	// Rancher's VMs bear this label. Only theirs are the guests that Harvester's own CCM asks.
	creatorLabel   = "harvesterhci.io/creator"
	rancherCreator = "docker-machine-driver-harvester"

	// guestsPerListing bounds what a listing spends on hostnames. The next one goes on from there.
	guestsPerListing = 8
	// guestPause is the least time between two questions to one guest.
	guestPause = 15 * time.Second
)

// guests remembers what each running guest's agent says its hostname is. That takes a request for
// each guest, and only a Node with no providerID needs it.
type guests struct {
	client    *client
	namespace string

	mu    sync.Mutex
	known map[types.UID]guest // by VMI, so a reboot starts afresh
}

type guest struct {
	hostname string
	since    time.Time // when it first gave that hostname
	due      time.Time // when to ask again
	err      error     // of the last try
}

// answered returns g after one more answer. Hostnames change while cloud-init runs and seldom
// later, so the pause doubles for as long as the answer stays the same.
func (g guest) answered(hostname string, err error, now time.Time) guest {
	if err == nil && hostname != g.hostname {
		g.hostname, g.since = hostname, now
	}
	if g.since.IsZero() {
		g.since = now
	}
	pause := max(guestPause, now.Sub(g.since))
	if g.err = err; err != nil {
		pause = min(pause, 8*guestPause)
	}
	g.due = now.Add(pause)
	return g
}

func (m *machine) canBeAsked() bool {
	return m.VMI != nil && m.VMI.Labels[creatorLabel] == rancherCreator &&
		slices.ContainsFunc(m.VMI.Status.Conditions, func(c virtv1.VirtualMachineInstanceCondition) bool {
			return c.Type == virtv1.VirtualMachineInstanceAgentConnected && c.Status == corev1.ConditionTrue
		})
}

// askGuests asks at most budget guests, and adds the hostnames to the machines' NodeNames.
// The error says that some guest's hostname is still unknown.
func (d *Driver) askGuests(ctx context.Context, all []*machine, budget int) error {
	if !d.cfg.harvester() || d.cfg.DisableGuestHostnames {
		return nil
	}
	ctx, cancel := context.WithTimeout(ctx, sideTimeout)
	defer cancel()
	askable := filter(all, (*machine).canBeAsked)
	due := d.guests.due(askable)
	var group errgroup.Group
	group.SetLimit(sideReads)
	for _, m := range due[:min(budget, len(due))] {
		group.Go(func() error {
			if ctx.Err() == nil {
				d.guests.ask(ctx, m.VMI)
			}
			return nil
		})
	}
	_ = group.Wait()
	d.guests.recall(askable)
	return cmp.Or(d.guests.silent(askable), ctx.Err())
}

// due returns the guests to ask, the longest overdue first.
func (g *guests) due(machines []*machine) []*machine {
	g.mu.Lock()
	defer g.mu.Unlock()
	now := time.Now()
	due := filter(machines, func(m *machine) bool { return !now.Before(g.known[m.VMI.UID].due) })
	slices.SortStableFunc(due, func(a, b *machine) int { return g.known[a.VMI.UID].due.Compare(g.known[b.VMI.UID].due) })
	return due
}

func (g *guests) hostname(ctx context.Context, vmi string) (string, error) {
	type agentInfo struct {
		Hostname string `json:"hostname"`
	}
	info, err := fetch[agentInfo](ctx, g.client, request{
		path: "/apis/subresources.kubevirt.io/v1/namespaces/" + g.namespace + "/virtualmachineinstances/" + vmi + "/guestosinfo",
	})
	if err != nil {
		return "", err
	}
	return info.Hostname, nil
}

func (g *guests) ask(ctx context.Context, vmi *virtv1.VirtualMachineInstance) {
	hostname, err := g.hostname(ctx, vmi.Name)
	g.mu.Lock()
	defer g.mu.Unlock()
	if g.known == nil {
		g.known = map[types.UID]guest{}
	}
	g.known[vmi.UID] = g.known[vmi.UID].answered(hostname, err, time.Now())
}

// recall adds the hostnames that are known to the machines' NodeNames.
func (g *guests) recall(machines []*machine) {
	g.mu.Lock()
	defer g.mu.Unlock()
	for _, m := range machines {
		if m.VMI == nil {
			continue
		}
		if name := g.known[m.VMI.UID].hostname; name != "" && !m.hasName(name) {
			m.instance.NodeNames = append(m.instance.NodeNames, name)
		}
	}
}

func (g *guests) silent(machines []*machine) error {
	g.mu.Lock()
	defer g.mu.Unlock()
	for _, m := range machines {
		if known := g.known[m.VMI.UID]; known.hostname == "" && known.err != nil {
			return fmt.Errorf("the Node's VM could be %q, whose hostname is unknown: %w", m.Name(), known.err)
		}
	}
	return nil
}

func (g *guests) forgetAllBut(machines []*machine) {
	g.mu.Lock()
	defer g.mu.Unlock()
	kept := map[types.UID]guest{}
	for _, m := range machines {
		if m.VMI == nil {
			continue
		}
		if known, ok := g.known[m.VMI.UID]; ok {
			kept[m.VMI.UID] = known
		}
	}
	g.known = kept
}
