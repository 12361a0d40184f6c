package instances

import (
	"maps"
	"net/netip"
	"slices"
	"time"

	"github.com/providerkit/providerkit/netconfig"
	"github.com/providerkit/providerkit/providerid"
)

// An Instance is a VM as one read of its platform saw it.
type Instance struct {
	// ProviderID is what a new Node on this VM gets. It is zero if the VM's identity cannot be
	// read, and such a VM keeps a Node of its name, or last seen at its Ref, from being deleted.
	ProviderID providerid.ID
	// Aliases are the keys (see [Info.Key]) of other providerIDs that a Node on this VM could have.
	Aliases []string
	// SystemUUIDs are the UUIDs that the guest could report. Either byte order matches.
	SystemUUIDs []providerid.UUID

	// Ref locates the VM at its endpoint. It is required, and unique among the endpoint's VMs.
	Ref string
	// Scope is the datacenter, workspace or namespace that holds the VM.
	Scope string
	// Folder is the part of the scope from which the VM takes its permissions, for [Witness.Sees].
	Folder string
	// API names the API that showed the VM, if the platform has several that can disagree.
	// Only a VM that the same one shows is its witness.
	API string
	// ClonedFrom is the Ref of the VM that this one was copied from, if the platform records it.
	ClonedFrom string

	Name     string // the platform's name for the VM
	Hostname string // the Node's Hostname address, if any
	// NodeNames are the names, in any case, that a Node on this VM could have. Nil means Name and Hostname.
	NodeNames []string

	State State
	NICs  []netconfig.NIC

	Type, Zone, Region string
	// Labels are for the Node. They, like Type, Zone and Region, need not be valid label values.
	Labels map[string]string
	// Incomplete, if set, says why the type, topology or labels could not be read.
	// The VM exists and its addresses count, but a Node waits to be initialised.
	Incomplete string
}

// State is a VM's power state. A VM exists in every state.
type State uint8

// The states. Only Stopped gets a Node the shutdown taint.
const (
	StateUnknown State = iota // starting, inaccessible, or a state that the driver does not know
	Running
	Stopped
)

func (s State) String() string {
	switch s {
	case Running:
		return "running"
	case Stopped:
		return "stopped"
	}
	return "unknown"
}

func (in *Instance) names() []string {
	if in.NodeNames != nil && !in.ProviderID.IsZero() {
		return in.NodeNames
	}
	return append([]string{in.Name, in.Hostname}, in.NodeNames...)
}

// clone keeps callers from changing the cache.
func (in *Instance) clone() Instance {
	c := *in
	c.Aliases, c.SystemUUIDs, c.NodeNames = slices.Clone(c.Aliases), slices.Clone(c.SystemUUIDs), slices.Clone(c.NodeNames)
	c.Labels, c.NICs = maps.Clone(c.Labels), slices.Clone(c.NICs)
	for i := range c.NICs {
		c.NICs[i].Addresses = slices.Clone(c.NICs[i].Addresses)
	}
	return c
}

// A Node is what this package needs of a Kubernetes Node. Package kube makes one from the real thing.
type Node struct {
	Name       string
	UID        string
	ProviderID string          // "" while the Node is unclaimed
	SystemUUID providerid.UUID // as the kubelet reports it; zero if it does not

	Labels, Annotations map[string]string // read, never changed

	Created      time.Time
	Ready        bool
	ReadyChanged time.Time // when Ready last changed
	Initializing bool      // it still has the cloud provider's init taint

	NodeIPs   []netip.Addr            // the kubelet's --node-ip
	Addresses []netconfig.NodeAddress // its present addresses
}

// A nodeKey differs whenever a Node may have come to stand for another machine.
type nodeKey struct {
	name, uid, providerID string
	systemUUID            providerid.UUID
}

func (n Node) key() nodeKey { return nodeKey{n.Name, n.UID, n.ProviderID, n.SystemUUID} }
