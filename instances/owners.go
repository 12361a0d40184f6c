package instances

import (
	"slices"
	"sync"
	"time"

	"github.com/providerkit/providerkit/providerid"
)

// owners knows which VMs may run a Ready Node, so that claims by name do not each walk the cluster.
type owners struct {
	mu    sync.Mutex
	built time.Time
	nodes map[ownedKey][]string // "" for a Node that was given the VM since
}

type ownedKey struct{ scheme, key string }

func (o *owners) claim(info *Info, m Match) {
	o.mu.Lock()
	defer o.mu.Unlock()
	if o.nodes == nil {
		return
	}
	for _, key := range info.keys(&m.Instance) {
		o.nodes[ownedKey{info.Scheme, key}] = []string{""}
	}
}

func (o *owners) other(info *Info, n Node, m Match) (name string, found bool) {
	for _, key := range info.keys(&m.Instance) {
		names := o.nodes[ownedKey{info.Scheme, key}]
		if i := slices.IndexFunc(names, func(name string) bool { return name != n.Name }); i >= 0 {
			return names[i], true
		}
	}
	return "", false
}

// owner returns the Ready Node, other than n, whose providerID is that of m, or "".
// Only a "no" is taken from the index, and only for a second.
func (inv *Inventory) owner(info *Info, n Node, m Match) string {
	o := &inv.owners
	o.mu.Lock()
	defer o.mu.Unlock()
	if _, found := o.other(info, n, m); !found && time.Since(o.built) < time.Second {
		return ""
	}
	o.built, o.nodes = time.Now(), map[ownedKey][]string{}
	for _, other := range inv.opts.Nodes() {
		if !other.Ready || other.ProviderID == "" {
			continue
		}
		id, _ := providerid.Parse(other.ProviderID)
		for _, e := range inv.router.Route(id) {
			if key, err := e.info.Key(id); err == nil {
				at := ownedKey{e.info.Scheme, key}
				o.nodes[at] = append(o.nodes[at], other.Name)
			}
		}
	}
	name, _ := o.other(info, n, m)
	return name
}
