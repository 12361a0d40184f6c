package instances

import (
	"maps"
	"sync"
	"time"
)

// recordLife is how long a Node that has left the cluster is remembered.
const recordLife = 10 * time.Minute

// memory is what the Inventory knows of Nodes beyond any cached read.
type memory struct {
	mu      sync.Mutex
	records map[nodeKey]record
	pruned  time.Time
}

type record struct {
	place     place     // where the VM was last found
	seen      time.Time // when the read that found it began
	sightings int       // how often it has been found
	missing   bool      // the last direct search did not find it
	streak    streak    // the proofs of absence since then
	gaveUp    time.Time // since when Describe has kept running out of time
	touched   time.Time
}

type place struct{ driver, scope, ref string }

func (m *memory) get(n Node) record {
	m.mu.Lock()
	defer m.mu.Unlock()
	return m.records[n.key()]
}

func (m *memory) update(n Node, change func(*record)) {
	m.mu.Lock()
	defer m.mu.Unlock()
	if m.records == nil {
		m.records = map[nodeKey]record{}
	}
	r := m.records[n.key()]
	change(&r)
	r.touched = time.Now()
	m.records[n.key()] = r
}

// found records where the VM of n is, under the providerID that n is about to get as well.
func (m *memory) found(n Node, match Match, seen time.Time) {
	in := match.Instance
	remember := func(r *record) {
		*r = record{place: place{match.Driver, in.Scope, in.Ref}, seen: seen, sightings: r.sightings + 1, gaveUp: r.gaveUp}
	}
	m.update(n, remember)
	if n.ProviderID == "" {
		n.ProviderID = in.ProviderID.String()
		m.update(n, remember)
	}
}

func (m *memory) prune(now time.Time, nodes func() []Node) {
	m.mu.Lock()
	due := now.Sub(m.pruned) > recordLife
	if due {
		m.pruned = now
	}
	m.mu.Unlock()
	if !due {
		return
	}

	present := map[nodeKey]bool{}
	for _, n := range nodes() {
		present[n.key()] = true
	}
	m.mu.Lock()
	defer m.mu.Unlock()
	maps.DeleteFunc(m.records, func(key nodeKey, r record) bool { return !present[key] && now.Sub(r.touched) > recordLife })
}
