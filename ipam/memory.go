package ipam

import (
	"context"
	"maps"
	"net/netip"
	"slices"
	"strconv"
	"sync"
)

// A MemoryStore keeps a pool for the life of the process. It records UIDs and times.
type MemoryStore struct {
	mu          sync.Mutex
	version     uint64
	name        string
	spec        Spec
	held, freed map[netip.Addr]Entry
	last        map[Family]netip.Addr
}

// NewMemoryStore returns an empty pool, which is named after its first range.
func NewMemoryStore(spec Spec) (*MemoryStore, error) {
	s := &MemoryStore{}
	if err := s.SetSpec(spec); err != nil {
		return nil, err
	}
	s.name = spec.Ranges[0].withDefaults().bounds().String()
	return s, nil
}

// SetSpec replaces the pool's ranges. An address that falls outside them stays with its owner,
// and is not given out again. Its subnet must remain until then.
func (s *MemoryStore) SetSpec(spec Spec) error {
	s.mu.Lock()
	defer s.mu.Unlock()
	if err := spec.Validate(slices.Collect(maps.Values(s.held))...); err != nil {
		return err
	}
	s.spec = spec.clone()
	s.version++
	return nil
}

// Info implements [Store].
func (s *MemoryStore) Info() StoreInfo { return StoreInfo{Name: s.name, UIDs: true, Times: true} }

// Load implements [Store].
func (s *MemoryStore) Load(ctx context.Context, have string) (State, error) {
	if err := ctx.Err(); err != nil {
		return State{}, err
	}
	s.mu.Lock()
	defer s.mu.Unlock()
	state := State{Version: s.versionText()}
	if state.Version != have {
		state.Spec = s.spec.clone()
		state.Held = slices.Collect(maps.Values(s.held))
		state.Freed = slices.Collect(maps.Values(s.freed))
		state.Last = slices.Collect(maps.Values(s.last))
	}
	return state, nil
}

// Commit implements [Store].
func (s *MemoryStore) Commit(ctx context.Context, version string, change Change) (string, error) {
	if err := ctx.Err(); err != nil {
		return "", err
	}
	s.mu.Lock()
	defer s.mu.Unlock()
	if version != s.versionText() {
		return "", ErrConflict
	}
	if s.last == nil {
		s.held, s.freed, s.last = map[netip.Addr]Entry{}, map[netip.Addr]Entry{}, map[Family]netip.Addr{}
	}
	for _, e := range change.Held {
		s.held[e.Addr] = e
		delete(s.freed, e.Addr)
	}
	for _, e := range change.Freed {
		s.freed[e.Addr] = e
		delete(s.held, e.Addr)
	}
	for _, a := range change.Forgotten {
		delete(s.held, a)
		delete(s.freed, a)
	}
	for _, a := range change.Last {
		s.last[familyOf(a)] = a
	}
	s.version++
	return s.versionText(), nil
}

func (s *MemoryStore) versionText() string { return strconv.FormatUint(s.version, 10) }
