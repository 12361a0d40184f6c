package ipam_test

import (
	"context"
	"net/netip"
	"sync/atomic"
	"testing"

	"github.com/providerkit/providerkit/ipam"
)

var (
	addr   = netip.MustParseAddr
	prefix = netip.MustParsePrefix
)

func host(n int) netip.Addr { return netip.AddrFrom4([4]byte{192, 0, 2, byte(n)}) }

func hosts(from, to int) ipam.Spec {
	return ipam.Spec{Ranges: []ipam.Range{{Subnet: prefix("192.0.2.0/24"), Start: host(from), End: host(to)}}}
}

func named(name string) ipam.Request { return ipam.Request{Owner: ipam.Owner{Name: name}} }

// A testStore is a memory store with hooks.
type testStore struct {
	*ipam.MemoryStore
	loads, commits atomic.Int64

	bare     bool // records neither UIDs nor times
	onLoad   func(*ipam.State) error
	onCommit func(ctx context.Context, change ipam.Change, commit func() (string, error)) (string, error)
}

func newStore(t testing.TB, spec ipam.Spec) *testStore {
	t.Helper()
	s, err := ipam.NewMemoryStore(spec)
	check(t, err)
	return &testStore{MemoryStore: s}
}

func (s *testStore) pool() *ipam.Pool { return ipam.NewPool(s, ipam.Options{}) }

// other returns the pool as another process sees it, past the hooks.
func (s *testStore) other() *ipam.Pool {
	return (&testStore{MemoryStore: s.MemoryStore, bare: s.bare}).pool()
}

func (s *testStore) Info() ipam.StoreInfo {
	return ipam.StoreInfo{Name: s.MemoryStore.Info().Name, UIDs: !s.bare, Times: !s.bare}
}

func (s *testStore) Load(ctx context.Context, have string) (ipam.State, error) {
	s.loads.Add(1)
	state, err := s.MemoryStore.Load(ctx, have)
	if err == nil && s.onLoad != nil {
		err = s.onLoad(&state)
	}
	return state, err
}

func (s *testStore) Commit(ctx context.Context, version string, change ipam.Change) (string, error) {
	s.commits.Add(1)
	commit := func() (string, error) { return s.MemoryStore.Commit(context.Background(), version, change) }
	if s.onCommit != nil {
		return s.onCommit(ctx, change, commit)
	}
	return commit()
}

func (s *testStore) state() ipam.State {
	state, _ := s.MemoryStore.Load(context.Background(), "")
	return state
}

func check(t testing.TB, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

func reserve(t testing.TB, a ipam.Allocator, name string) netip.Addr {
	t.Helper()
	lease, err := a.Reserve(t.Context(), named(name))
	check(t, err)
	return lease.Address.Addr()
}

func release(t testing.TB, a ipam.Allocator, name string) {
	t.Helper()
	check(t, a.Release(t.Context(), ipam.Owner{Name: name}))
}

func equal[T comparable](t testing.TB, what string, got, want T) {
	t.Helper()
	if got != want {
		t.Errorf("%s = %v, want %v", what, got, want)
	}
}

func reason(t testing.TB, a ipam.Allocator, req ipam.Request) string {
	_, err := a.Reserve(t.Context(), req)
	return ipam.Reason(err)
}
