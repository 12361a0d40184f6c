// Package translate turns vCenter's replies into Instances. It does no I/O.
package translate

import (
	"path"
	"slices"
	"strings"

	"github.com/vmware/govmomi/vim25/types"

	"github.com/providerkit/providerkit/providerid"
)

// A Ref names a managed object.
type Ref = types.ManagedObjectReference

// The types of managed object that have a meaning here.
const (
	TypeVM         = "VirtualMachine"
	TypeDatacenter = "Datacenter"
	TypeFolder     = "Folder"
)

// The properties that [Tree.Add] understands.
var (
	EntityProperties   = []string{"name", "parent"}
	IdentityProperties = []string{"name", "summary.config.uuid"}
	VMProperties       = []string{
		"name", "parent", "parentVApp", "resourcePool", "guest.hostName", "guest.net",
		"runtime.host", "runtime.powerState", "runtime.connectionState",
		"summary.config.uuid", "summary.config.template",
		"summary.config.numCpu", "summary.config.memorySizeMB", "summary.config.guestId",
	}
)

// An Entity is what was read of a VM, or of a host, pool, folder or datacenter above one.
type Entity struct {
	Ref, Parent Ref
	Name        string
	// Denied lists the properties for which vCenter gave a fault.
	Denied []string
	// Deleted is set if that fault was that the entity no longer exists.
	Deleted bool

	UUID           providerid.UUID // zero if it cannot be read
	Template       bool
	Host, Pool     Ref
	Power          types.VirtualMachinePowerState
	Connection     types.VirtualMachineConnectionState
	CPUs, MemoryMB int32
	GuestID        string
	Hostname       string
	Net            []types.GuestNicInfo
	ExtraConfig    []types.BaseOptionValue
	Cards          []*types.VirtualEthernetCard
	Networks       []Ref

	OpaqueID string // of an NSX network
}

// A Tree holds the entities of one read.
type Tree map[Ref]*Entity

// Add merges one object of a property collector's reply. A value of the wrong type reads as unset.
func (t Tree) Add(content types.ObjectContent) {
	ref := Key(content.Obj)
	e := t[ref]
	if e == nil {
		e = &Entity{Ref: ref}
		t[ref] = e
	}
	for _, p := range content.PropSet {
		e.set(p)
	}
	for _, missing := range content.MissingSet {
		e.Denied = append(e.Denied, missing.Path)
		if fault, ok := missing.Fault.Fault.(*types.ManagedObjectNotFound); ok && Key(fault.Obj) == ref {
			e.Deleted = true
		}
	}
}

func (e *Entity) set(p types.DynamicProperty) {
	text, _ := p.Val.(string)
	ref, _ := p.Val.(Ref)
	switch p.Name {
	case "name":
		e.Name = unescape.Replace(text)
	case "parent", "parentVApp":
		if ref.Value != "" {
			e.Parent = Key(ref)
		}
	case "resourcePool":
		e.Pool = Key(ref)
	case "runtime.host":
		e.Host = Key(ref)
	case "runtime.powerState":
		e.Power, _ = p.Val.(types.VirtualMachinePowerState)
	case "runtime.connectionState":
		e.Connection, _ = p.Val.(types.VirtualMachineConnectionState)
	case "summary.config.uuid":
		e.UUID, _ = providerid.ParseUUID(text)
	case "summary.config.template":
		e.Template, _ = p.Val.(bool)
	case "summary.config.numCpu":
		e.CPUs, _ = p.Val.(int32)
	case "summary.config.memorySizeMB":
		e.MemoryMB, _ = p.Val.(int32)
	case "summary.config.guestId":
		e.GuestID = text
	case "network":
		refs, _ := p.Val.(types.ArrayOfManagedObjectReference)
		e.Networks = refs.ManagedObjectReference
	case "guest.hostName":
		e.Hostname = text
	case "guest.net":
		nics, _ := p.Val.(types.ArrayOfGuestNicInfo)
		e.Net = nics.GuestNicInfo
	}
	switch v := p.Val.(type) {
	case types.ArrayOfVirtualDevice:
		for _, device := range v.VirtualDevice {
			if card, ok := device.(types.BaseVirtualEthernetCard); ok {
				e.Cards = append(e.Cards, card.GetVirtualEthernetCard())
			}
		}
	case types.OpaqueNetworkSummary:
		e.OpaqueID = v.OpaqueNetworkId
	case types.OptionValue:
		e.ExtraConfig = append(e.ExtraConfig, &v)
	case types.ArrayOfOptionValue:
		e.ExtraConfig = append(e.ExtraConfig, v.OptionValue...)
	}
}

// unescape undoes what vCenter does to three characters of a name.
var unescape = strings.NewReplacer("%2f", "/", "%2F", "/", "%5c", `\`, "%5C", `\`, "%25", "%")

// Key drops the server's GUID, which only some replies carry.
func Key(ref Ref) Ref { return Ref{Type: ref.Type, Value: ref.Value} }

// All returns the entities of one type that exist, in a stable order.
func (t Tree) All(kind string) []*Entity {
	var all []*Entity
	for ref, e := range t {
		if ref.Type == kind && !e.Deleted {
			all = append(all, e)
		}
	}
	slices.SortFunc(all, func(a, b *Entity) int { return strings.Compare(a.Ref.Value, b.Ref.Value) })
	return all
}

// Chain returns an entity and as many of its ancestors as were read, nearest first.
func (t Tree) Chain(ref Ref) []*Entity {
	var chain []*Entity
	for e := t[ref]; e != nil && e.Ref.Value != "" && !slices.Contains(chain, e); e = t[e.Parent] {
		chain = append(chain, e)
	}
	return chain
}

// A Datacenter is known by its Path below the root folder, such as "dc1" or "emea/dc1".
type Datacenter struct {
	Ref        Ref
	Name, Path string
}

// Datacenter returns the datacenter that is or holds ref, if it was read.
func (t Tree) Datacenter(ref Ref) (Datacenter, bool) {
	chain := t.Chain(ref)
	i := slices.IndexFunc(chain, func(e *Entity) bool { return e.Ref.Type == TypeDatacenter })
	if i < 0 {
		return Datacenter{}, false
	}
	dc := Datacenter{Ref: chain[i].Ref, Name: chain[i].Name, Path: chain[i].Name}
	for _, folder := range chain[i+1:] {
		if folder.Parent.Value != "" {
			dc.Path = folder.Name + "/" + dc.Path
		}
	}
	return dc, true
}

// Is reports whether a configured name, inventory path, pattern or managed object ID means dc.
func (dc Datacenter) Is(configured string) bool {
	if configured == dc.Ref.String() || configured == dc.Ref.Value {
		return true
	}
	pattern := unescape.Replace(configured)
	relative := strings.TrimPrefix(path.Clean(pattern), "/")
	byName, _ := path.Match(pattern, dc.Name)
	byPath, _ := path.Match(relative, dc.Path)
	return byName || byPath || pattern == dc.Name || relative == dc.Path
}
