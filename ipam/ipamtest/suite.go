package ipamtest

import (
	"net/netip"
	"testing"

	"github.com/providerkit/providerkit/ipam"
)

// A Fixture is one pool for the suite to work on.
type Fixture struct {
	// Open returns a client of the pool, as each process would have.
	Open func() ipam.Store
	// SetSpec replaces the pool's ranges, as an operator would. The suite passes it no exclusions.
	SetSpec func(ipam.Spec) error
	// KeepsHeldInRange says that SetSpec refuses ranges that leave out a held address, as Harvester does.
	KeepsHeldInRange bool
}

// Run checks a Store. It calls create for each subtest, to get a new, empty pool.
func Run(t *testing.T, create func(t *testing.T, spec ipam.Spec) Fixture) {
	t.Helper()
	for _, test := range []struct {
		name string
		run  func(*suite)
	}{
		{"StoreKeepsWhatItSaysItDoes", (*suite).keepsWhatItSays},
		{"StoreRefusesAnOldVersion", (*suite).refusesOldVersion},
		{"EmptyCommitMovesTheVersion", (*suite).emptyCommitMovesVersion},
		{"ReserveAndReleaseAreIdempotent", (*suite).idempotent},
		{"RepeatedReleaseSparesTheNextOwner", (*suite).repeatedRelease},
		{"RoundRobinThenHistory", (*suite).roundRobin},
		{"OldAddressComesBackOnlyIfFree", (*suite).sticky},
		{"DualStack", (*suite).dualStack},
		{"ExclusionsAndChosenAddresses", (*suite).chosen},
		{"RangesGrowAndShrinkInUse", (*suite).resize},
		{"OwnersAreText", (*suite).ownersAreText},
		{"UIDIsAFenceOrIsRefused", (*suite).uidFence},
		{"CooldownIsKeptOrIsRefused", (*suite).cooldown},
		{"HistoryIsBounded", (*suite).historyBound},
		{"AnswerWithoutAWriteIsFresh", (*suite).freshAnswers},
		{"LostReplyTakesNoSecondAddress", (*suite).lostReply},
		{"LateWriteCannotFollowARelease", (*suite).lateWrite},
		{"LateWriteCannotFollowAReleaseByAnotherProcess", (*suite).lateWriteAcrossRestart},
		{"ReclaimSparesAnOwnerThatReturns", (*suite).reclaimRace},
		{"RivalWritersShareNoAddress", (*suite).rivals},
	} {
		t.Run(test.name, func(t *testing.T) { test.run(&suite{t: t, create: create}) })
	}
}

type suite struct {
	t      *testing.T
	create func(*testing.T, ipam.Spec) Fixture
	Fixture
}

func host(n int) netip.Addr { return netip.AddrFrom4([4]byte{192, 0, 2, byte(n)}) }

// hosts is a pool of 192.0.2.from to 192.0.2.to.
func hosts(from, to int) ipam.Spec {
	return ipam.Spec{Ranges: []ipam.Range{{Subnet: netip.MustParsePrefix("192.0.2.0/24"), Start: host(from), End: host(to), Gateway: host(1)}}}
}

func (s *suite) start(spec ipam.Spec) *ipam.Pool {
	s.Fixture = s.create(s.t, spec)
	return s.pool()
}

// pool returns the pool as a new process would see it.
func (s *suite) pool() *ipam.Pool { return ipam.NewPool(s.Open(), ipam.Options{}) }

func (s *suite) check(err error) {
	s.t.Helper()
	if err != nil {
		s.t.Fatal(err)
	}
}

func (s *suite) load() ipam.State {
	s.t.Helper()
	state, err := s.Open().Load(s.t.Context(), "")
	s.check(err)
	return state
}

func request(name string) ipam.Request { return ipam.Request{Owner: ipam.Owner{Name: name}} }

// gets checks that the owner is given 192.0.2.n.
func (s *suite) gets(p *ipam.Pool, name string, n int) {
	s.t.Helper()
	lease, err := p.Reserve(s.t.Context(), request(name))
	if want := (ipam.Lease{Address: netip.PrefixFrom(host(n), 24), Gateway: host(1), Pool: p.Name()}); err != nil || lease != want {
		s.t.Fatalf("Reserve for %q = %v, %v; want %v", name, lease, err, want)
	}
}

func (s *suite) answers(p *ipam.Pool, req ipam.Request, reason string) {
	s.t.Helper()
	if lease, err := p.Reserve(s.t.Context(), req); ipam.Reason(err) != reason {
		s.t.Fatalf("Reserve(%v) = %v, %v; want %s", req, lease, err, reason)
	}
}

func (s *suite) release(p *ipam.Pool, name string) {
	s.t.Helper()
	s.check(p.Release(s.t.Context(), ipam.Owner{Name: name}))
}

// holds checks how many addresses are held, and that any stored counters agree.
func (s *suite) holds(n int) {
	s.t.Helper()
	state := s.load()
	if len(state.Held) != n {
		s.t.Fatalf("the store holds %v, want %d entries", state.Held, n)
	}
	derived, err := state.Count()
	s.check(err)
	if state.Counters != nil && *state.Counters != derived {
		s.t.Fatalf("the stored counters are %+v, want %+v", *state.Counters, derived)
	}
}
