package instancestest

import (
	"cmp"
	"context"
	"crypto/sha256"
	"fmt"
	"maps"
	"net/netip"
	"slices"
	"strings"
	"sync"

	"github.com/providerkit/providerkit/instances"
	"github.com/providerkit/providerkit/netconfig"
	"github.com/providerkit/providerkit/providerid"
)

// A Fake is a driver held in memory, and its own [Platform]. Each call is one request to its [Faults].
type Fake struct {
	info   instances.Info
	faults Faults

	mu    sync.Mutex
	vms   map[string]instances.Instance // by Ref
	added uint64
}

// NewFake returns a Fake with no VMs. Info's Scheme defaults to "fake", and its Name to the Scheme.
func NewFake(info instances.Info) *Fake {
	info.Scheme = cmp.Or(info.Scheme, "fake")
	info.Name = cmp.Or(info.Name, info.Scheme)
	return &Fake{info: info, vms: map[string]instances.Instance{}}
}

// Info implements [instances.Driver].
func (f *Fake) Info() instances.Info { return f.info }

// List implements [instances.Driver].
func (f *Fake) List(ctx context.Context) ([]instances.Instance, error) {
	return f.read(ctx, func(instances.Instance) bool { return true })
}

// Find implements [instances.Driver].
func (f *Fake) Find(ctx context.Context, q instances.Query) ([]instances.Instance, error) {
	return f.read(ctx, func(in instances.Instance) bool {
		key := in.ProviderID.Path()
		if f.info.Key != nil {
			key, _ = f.info.Key(in.ProviderID)
		}
		named := func(s string) bool { return s != "" && strings.EqualFold(s, q.Name) }
		return (q.Key != "" && key == q.Key) || slices.Contains(in.Aliases, q.Key) || in.Ref == q.Ref ||
			slices.ContainsFunc(in.SystemUUIDs, q.SystemUUID.Matches) ||
			named(in.Name) || named(in.Hostname) || slices.ContainsFunc(in.NodeNames, named)
	})
}

// Count implements [instances.Counter].
func (f *Fake) Count(ctx context.Context) (int, error) {
	vms, err := f.List(ctx)
	return len(vms), err
}

func (f *Fake) read(ctx context.Context, keep func(instances.Instance) bool) ([]instances.Instance, error) {
	fault := f.faults.admit(ctx)
	if err := ctx.Err(); err != nil {
		return nil, err
	}
	if fault != "" {
		return nil, fmt.Errorf("injected fault: %s", fault)
	}
	f.mu.Lock()
	defer f.mu.Unlock()
	var vms []instances.Instance
	for in := range maps.Values(f.vms) {
		if keep(in) {
			vms = append(vms, in)
		}
	}
	slices.SortFunc(vms, func(a, b instances.Instance) int { return cmp.Compare(a.Ref, b.Ref) })
	return vms, nil
}

// Put adds a VM of any shape, or replaces the one with its Ref, which defaults to its Name.
func (f *Fake) Put(in instances.Instance) {
	f.mu.Lock()
	defer f.mu.Unlock()
	in.Ref = cmp.Or(in.Ref, in.Name)
	f.vms[in.Ref] = in
}

// Update changes the VM of that name. To leave earlier answers alone, change must replace slices
// and maps instead of writing into them.
func (f *Fake) Update(name string, change func(*instances.Instance)) error {
	return f.with(name, func(in instances.Instance) {
		delete(f.vms, in.Ref)
		change(&in)
		f.vms[in.Ref] = in
	})
}

func (f *Fake) with(name string, do func(instances.Instance)) error {
	f.mu.Lock()
	defer f.mu.Unlock()
	for _, in := range f.vms {
		if in.Name == name {
			do(in)
			return nil
		}
	}
	return fmt.Errorf("no VM is named %q", name)
}

// NewDriver implements [Platform]. It returns f itself.
func (f *Fake) NewDriver() (instances.Driver, error) { return f, nil }

// AddVM implements [Platform]. The VM's providerID is its system UUID in the Fake's scheme.
func (f *Fake) AddVM(name string, ips ...netip.Addr) (instances.Node, error) {
	f.mu.Lock()
	f.added++
	sum := sha256.Sum256(fmt.Appendf(nil, "%s/%d", f.info.Name, f.added))
	uuid := providerid.UUID(sum[:])
	f.mu.Unlock()

	id, err := providerid.New(f.info.Scheme, uuid.String())
	if err != nil {
		return instances.Node{}, err
	}
	f.Put(instances.Instance{
		ProviderID: id, SystemUUIDs: []providerid.UUID{uuid}, Ref: uuid.String(),
		Name: name, Hostname: name, State: instances.Running, NICs: nicWith(ips),
	})
	return instances.Node{Name: name, ProviderID: id.String(), SystemUUID: uuid}, nil
}

// SetIPs implements [Platform].
func (f *Fake) SetIPs(name string, ips ...netip.Addr) error {
	return f.Update(name, func(in *instances.Instance) { in.NICs = nicWith(ips) })
}

// StopVM implements [Platform].
func (f *Fake) StopVM(name string) error {
	return f.Update(name, func(in *instances.Instance) { in.State = instances.Stopped })
}

// DestroyVM implements [Platform].
func (f *Fake) DestroyVM(name string) error {
	return f.with(name, func(in instances.Instance) { delete(f.vms, in.Ref) })
}

// Faults implements [Platform].
func (f *Fake) Faults() *Faults { return &f.faults }

func nicWith(ips []netip.Addr) []netconfig.NIC {
	nic := netconfig.NIC{Name: "eth0", Network: "default"}
	for _, ip := range ips {
		nic.Addresses = append(nic.Addresses, netconfig.Address{IP: ip})
	}
	return []netconfig.NIC{nic}
}
