package kubevirt

import (
	"context"
	"errors"
	"fmt"
	"maps"
	"slices"
	"sync"
	"time"

	"golang.org/x/sync/errgroup"
	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
)

const (
	// hostMaxAge is long because VMs move between hosts, and hosts stay where they are.
	hostMaxAge = 10 * time.Minute
	// directHosts is how many hosts are read one by one even where they could be listed.
	directHosts = 4
	// sideReads is how many hosts or guests are read at once.
	sideReads = 8
	// sideTimeout keeps hosts and guests that hang from holding up word of the VMs.
	sideTimeout = 10 * time.Second
)

// hosts knows the zone and region of the host cluster's Nodes.
type hosts struct {
	nodes collection[metav1.PartialObjectMetadata]

	mu    sync.Mutex
	known map[string]host
}

type host struct {
	zone, region string
	read         time.Time
}

func nodeCollection(c *client) collection[metav1.PartialObjectMetadata] {
	return collection[metav1.PartialObjectMetadata]{
		client: c, path: "/api/v1/nodes", name: (*metav1.PartialObjectMetadata).GetName,
		accept: "application/json;as=PartialObjectMetadataList;g=meta.k8s.io;v=v1,application/json",
	}
}

// place gives each machine its host's zone and region, or marks it incomplete.
func (h *hosts) place(ctx context.Context, machines []*machine) {
	failure := h.read(ctx, h.unknown(machines))
	switch {
	case failure == nil:
		failure = errors.New("the host cluster has no such Node")
	case apierrors.IsForbidden(failure):
		failure = fmt.Errorf("%w; let the account get Nodes, or set instancesV2.zoneAndRegionEnabled to false", failure)
	}
	h.mu.Lock()
	defer h.mu.Unlock()
	for _, m := range machines {
		switch known, ok := h.known[m.host()]; {
		case ok:
			m.instance.Zone, m.instance.Region = known.zone, known.region
		case m.host() == "":
			m.instance.Incomplete = "it is on no host, so it has no zone yet"
		default:
			m.instance.Incomplete = fmt.Sprintf("the zone of its host %q is unknown: %v", m.host(), failure)
		}
	}
}

func (m *machine) host() string {
	if m.VMI == nil || !validName(m.VMI.Status.NodeName) {
		return ""
	}
	return m.VMI.Status.NodeName
}

// unknown returns the hosts that have to be read.
func (h *hosts) unknown(machines []*machine) []string {
	h.mu.Lock()
	defer h.mu.Unlock()
	// What is due is kept a while longer, so that a concurrent call does not lose it halfway.
	maps.DeleteFunc(h.known, func(_ string, k host) bool { return time.Since(k.read) > 2*hostMaxAge })
	var names []string
	for _, m := range machines {
		if name := m.host(); name != "" && time.Since(h.known[name].read) > hostMaxAge {
			names = append(names, name)
		}
	}
	slices.Sort(names)
	return slices.Compact(names)
}

func (h *hosts) read(ctx context.Context, names []string) error {
	ctx, cancel := context.WithTimeout(ctx, sideTimeout)
	defer cancel()
	if len(names) > directHosts {
		nodes, err := h.nodes.list(ctx)
		for _, node := range nodes {
			h.remember(node)
		}
		// The role that KubeVirt's CCM ships may get Nodes, but not list them.
		if !apierrors.IsForbidden(err) {
			return err
		}
	}
	group, ctx := errgroup.WithContext(ctx)
	group.SetLimit(sideReads)
	for _, name := range names {
		group.Go(func() error {
			node, err := h.nodes.get(ctx, name)
			if node != nil {
				h.remember(node)
			}
			return err
		})
	}
	return group.Wait()
}

func (h *hosts) remember(node *metav1.PartialObjectMetadata) {
	h.mu.Lock()
	defer h.mu.Unlock()
	if h.known == nil {
		h.known = map[string]host{}
	}
	h.known[node.Name] = host{zone: node.Labels[corev1.LabelTopologyZone], region: node.Labels[corev1.LabelTopologyRegion], read: time.Now()}
}
