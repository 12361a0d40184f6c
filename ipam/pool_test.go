package ipam_test

import (
	"context"
	"errors"
	"fmt"
	"math"
	"net/netip"
	"strings"
	"testing"
	"testing/synctest"
	"time"

	"go.uber.org/goleak"
	"go.uber.org/mock/gomock"

	"github.com/providerkit/providerkit/ipam"
	"github.com/providerkit/providerkit/ipam/ipamtest"
)

func TestMain(m *testing.M) { goleak.VerifyTestMain(m) }

func TestMemoryStoreConforms(t *testing.T) {
	ipamtest.Run(t, func(t *testing.T, spec ipam.Spec) ipamtest.Fixture {
		s := newStore(t, spec).MemoryStore
		return ipamtest.Fixture{Open: func() ipam.Store { return s }, SetSpec: s.SetSpec}
	})
}

func TestRangeDefaults(t *testing.T) {
	for subnet, want := range map[string]struct {
		first string
		total int64
	}{
		"192.0.2.77/24":   {"192.0.2.1/24", 254},
		"192.0.2.4/31":    {"192.0.2.4/31", 2},
		"192.0.2.4/32":    {"192.0.2.4/32", 1},
		"2001:db8::/120":  {"2001:db8::1/120", 255},
		"2001:db8::5/128": {"2001:db8::5/128", 1},
		"2001:db8::/66":   {"2001:db8::1/66", 1<<62 - 1},
		"2001:db8::/64":   {"2001:db8::1/64", math.MaxInt64},
		"2001:db8::/32":   {"2001:db8::1/32", math.MaxInt64},
	} {
		p := newStore(t, ipam.Spec{Ranges: []ipam.Range{{Subnet: prefix(subnet)}}}).pool()
		lease, err := p.Reserve(t.Context(), named("a"))
		check(t, err)
		usage, err := p.Usage(t.Context())
		check(t, err)
		equal(t, subnet+" first", lease.Address.String(), want.first)
		equal(t, subnet+" total", usage[0].Total, want.total)
	}
}

func TestBadSpecsNameTheirFault(t *testing.T) {
	v4 := prefix("192.0.2.0/24")
	for want, spec := range map[string]ipam.Spec{
		"no ranges":                  {},
		"no subnet":                  {Ranges: []ipam.Range{{}}},
		"before its start":           hosts(9, 2),
		"192.0.2.0 is not a host":    hosts(0, 2),
		"192.0.2.255 is not a host":  hosts(2, 255),
		"2001:db8::1 is not a host":  {Ranges: []ipam.Range{{Subnet: v4, End: addr("2001:db8::1")}}},
		"gateway 192.0.3.1":          {Ranges: []ipam.Range{{Subnet: v4, Gateway: addr("192.0.3.1")}}},
		"gateway fe80::1":            {Ranges: []ipam.Range{{Subnet: v4, Gateway: addr("fe80::1")}}},
		"overlap":                    {Ranges: append(hosts(2, 9).Ranges, hosts(9, 12).Ranges...)},
		`"192.0.2.x"`:                {Ranges: hosts(2, 9).Ranges, Exclude: []string{"192.0.2.x"}},
		"subnet ::/0 has":            {Ranges: []ipam.Range{{Subnet: prefix("::/0")}}},
		"subnet ffff::/16 has":       {Ranges: []ipam.Range{{Subnet: prefix("ffff::/16")}}},
		"subnet ::8000:0:0/81 has":   {Ranges: []ipam.Range{{Subnet: prefix("::8000:0:0/81")}}},
		"subnet ::ffff:10.0.0.0/120": {Ranges: []ipam.Range{{Subnet: prefix("::ffff:10.0.0.0/120")}}},
	} {
		if _, err := ipam.NewMemoryStore(spec); !errors.Is(err, ipam.ErrInvalid) || !strings.Contains(err.Error(), want) {
			t.Errorf("got %v, want ErrInvalid with %q", err, want)
		}
	}
}

func TestBadRequestsReachNoStore(t *testing.T) {
	store := ipamtest.NewMockStore(gomock.NewController(t))
	store.EXPECT().Info().Return(ipam.StoreInfo{Name: "p", UIDs: true}).AnyTimes()
	p := ipam.NewPool(store, ipam.Options{})
	for _, req := range []ipam.Request{
		{}, named("\xff"), named(strings.Repeat("x", 513)),
		{Owner: ipam.Owner{Name: "a"}, Family: 5},
		{Owner: ipam.Owner{Name: "a"}, Family: ipam.IPv6, Address: host(2)},
	} {
		equal(t, fmt.Sprint(req), reason(t, p, req), ipam.ReasonInvalid)
	}
	equal(t, "release of nobody", ipam.Reason(p.Release(t.Context(), ipam.Owner{})), ipam.ReasonInvalid)
	equal(t, "negative history", reason(t, ipam.NewPool(store, ipam.Options{History: -1}), named("a")), ipam.ReasonInvalid)
}

func TestZeroMemoryStoreWorksOnceItHasASpec(t *testing.T) {
	var s ipam.MemoryStore
	p := ipam.NewPool(&s, ipam.Options{})
	equal(t, "with no ranges", reason(t, p, named("a")), ipam.ReasonInvalid)
	check(t, s.SetSpec(hosts(2, 3)))
	equal(t, "address", reserve(t, p, "a"), host(2))
}

func TestANilStoreOrPoolIsAnError(t *testing.T) {
	chain := ipam.Chain{newStore(t, hosts(2, 3)).pool(), nil}
	for _, a := range []ipam.Allocator{ipam.NewPool(nil, ipam.Options{}), chain} {
		equal(t, "Reserve", reason(t, a, named("a")), ipam.ReasonInvalid)
		equal(t, "Release", ipam.Reason(a.Release(t.Context(), ipam.Owner{Name: "a"})), ipam.ReasonInvalid)
	}
	equal(t, "audit", fmt.Sprint(findings(chain.Audit(t.Context(), ipam.AuditOptions{})[1])), "[Unreadable]")
}

func TestExhaustionKeepsHarvestersWords(t *testing.T) {
	p := newStore(t, hosts(2, 3)).pool()
	reserve(t, p, "a")
	reserve(t, p, "b")
	_, err := p.Reserve(t.Context(), named("c"))
	if !errors.Is(err, ipam.ErrExhausted) || !strings.Contains(err.Error(), "no IP addresses available in range set: 192.0.2.2-192.0.2.3") {
		t.Errorf("got %v", err)
	}
}

func TestFreedAddressesCoolDownAndGoLongestFreeFirst(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		s := newStore(t, hosts(2, 4))
		open := func() *ipam.Pool { return ipam.NewPool(s, ipam.Options{Cooldown: time.Minute, History: 1}) }
		for _, name := range []string{"a", "b", "c"} {
			reserve(t, open(), name)
		}
		for _, name := range []string{"b", "c", "a"} {
			release(t, open(), name)
			time.Sleep(time.Second)
		}
		usage, err := open().Usage(t.Context())
		check(t, err)
		equal(t, "usage", usage[0], ipam.Usage{Family: ipam.IPv4, Total: 3, Cooling: 3})
		equal(t, "while cooling", reason(t, open(), named("d")), ipam.ReasonExhausted)

		time.Sleep(57 * time.Second)
		equal(t, "longest free", reserve(t, open(), "d"), host(3))
		equal(t, "the next, still cooling", reason(t, open(), named("e")), ipam.ReasonExhausted)
	})
}

func TestLookupTakesNothing(t *testing.T) {
	s := newStore(t, hosts(2, 4))
	p := s.pool()
	a := reserve(t, p, "a")
	for name, want := range map[string]netip.Addr{"a": a, "b": {}} {
		lease, found, err := p.Lookup(t.Context(), named(name))
		if err != nil || found != want.IsValid() || lease.Address.Addr() != want {
			t.Errorf("Lookup(%s) = %v, %v, %v", name, lease, found, err)
		}
	}
	equal(t, "commits", s.commits.Load(), 1)
}

func TestSubnetInUseCannotBeRemoved(t *testing.T) {
	s := newStore(t, hosts(2, 4))
	p := s.pool()
	reserve(t, p, "a")
	elsewhere := ipam.Spec{Ranges: []ipam.Range{{Subnet: prefix("10.0.0.0/24")}}}
	equal(t, "SetSpec", ipam.Reason(s.SetSpec(elsewhere)), ipam.ReasonInvalid)

	// Removed by hand all the same, it yields no lease with a guessed prefix, and can be released.
	s.onLoad = func(state *ipam.State) error { state.Spec = elsewhere; return nil }
	equal(t, "Reserve", reason(t, s.pool(), named("a")), ipam.ReasonInvalid)
	release(t, s.pool(), "a")
	equal(t, "held", len(s.state().Held), 0)
}

func TestLargePoolIsFilledExactly(t *testing.T) {
	const total = 1<<14 - 2
	s := newStore(t, ipam.Spec{Ranges: []ipam.Range{{Subnet: prefix("10.0.0.0/18")}}})
	p := ipam.NewPool(s, ipam.Options{History: 1})
	want := addr("10.0.0.1")
	for i := range total {
		if got := reserve(t, p, fmt.Sprint(i)); got != want {
			t.Fatalf("reservation %d = %v, want %v", i, got, want)
		}
		want = want.Next()
	}
	equal(t, "one more", reason(t, p, named("x")), ipam.ReasonExhausted)
	release(t, p, "13000")
	release(t, p, "5")
	equal(t, "the gap behind full words", reserve(t, p, "x"), addr("10.0.50.201"))
	equal(t, "the remembered one", reserve(t, p, "y"), addr("10.0.0.6"))
}

func TestIPv6RangeCrossesASixtyFourBitBoundary(t *testing.T) {
	p := newStore(t, ipam.Spec{Ranges: []ipam.Range{{Subnet: prefix("2001:db8::/48"), Start: addr("2001:db8::ffff:ffff:ffff:ffff")}}}).pool()
	reserve(t, p, "a")
	equal(t, "second", reserve(t, p, "b"), addr("2001:db8:0:1::"))
}

func TestChain(t *testing.T) {
	setup := func(t *testing.T) (first, second *testStore, chain ipam.Chain) {
		first, second = newStore(t, hosts(2, 2)), newStore(t, hosts(10, 10))
		return first, second, ipam.Chain{first.pool(), second.pool()}
	}
	t.Run("moves on when a pool is full, and says which it used", func(t *testing.T) {
		_, _, chain := setup(t)
		for _, p := range chain {
			lease, err := chain.Reserve(t.Context(), named(p.Name()))
			check(t, err)
			equal(t, "pool", lease.Pool, p.Name())
		}
		equal(t, "third", reason(t, chain, named("c")), ipam.ReasonExhausted)
	})
	t.Run("finds the owner in a later pool although the first has room", func(t *testing.T) {
		first, second, chain := setup(t)
		reserve(t, second.other(), "a")
		equal(t, "address", reserve(t, chain, "a"), host(10))
		first.onLoad = func(*ipam.State) error { return errors.New("down") }
		equal(t, "address, with the first pool down", reserve(t, chain, "a"), host(10))
		equal(t, "release", ipam.Reason(chain.Release(t.Context(), ipam.Owner{Name: "a"})), ipam.ReasonFailed)
		equal(t, "held", len(first.state().Held)+len(second.state().Held), 0)
	})
	t.Run("takes nothing while any pool is unreadable or missing", func(t *testing.T) {
		for _, fault := range []error{errors.New("down"), ipam.ErrPoolNotFound} {
			for i := range 2 {
				first, second, chain := setup(t)
				[]*testStore{first, second}[i].onLoad = func(*ipam.State) error { return fault }
				equal(t, "reason", reason(t, chain, named("a")), ipam.Reason(fault))
				equal(t, "commits", first.commits.Load()+second.commits.Load(), 0)
			}
		}
	})
	t.Run("does not move on when a write fails", func(t *testing.T) {
		for _, fault := range []error{errors.New("timeout"), ipam.ErrRefused} {
			first, second, chain := setup(t)
			first.onCommit = func(context.Context, ipam.Change, func() (string, error)) (string, error) { return "", fault }
			equal(t, "reason", reason(t, chain, named("a")), ipam.Reason(fault))
			equal(t, "commits", second.commits.Load(), 0)
		}
	})
	t.Run("moves on when a store is full, unless an earlier try may yet land", func(t *testing.T) {
		for _, firstTry := range []error{ipam.ErrStoreFull, errors.New("timeout")} {
			first, second, chain := setup(t)
			first.onCommit = func(context.Context, ipam.Change, func() (string, error)) (string, error) {
				if first.commits.Load() == 1 {
					return "", firstTry
				}
				return "", ipam.ErrStoreFull
			}
			_, err := chain.Reserve(t.Context(), named("a"))
			sure := errors.Is(firstTry, ipam.ErrStoreFull)
			equal(t, "reserved", err == nil, sure)
			equal(t, "held in the second", len(second.state().Held) == 1, sure)
		}
	})
	t.Run("skips other networks, and refuses overlap only within one", func(t *testing.T) {
		on := func(network string) *ipam.Pool {
			return newStore(t, ipam.Spec{Ranges: hosts(10, 20).Ranges, Network: network}).pool()
		}
		red, blue := on("ns/red"), on("ns/blue")
		req := ipam.Request{Owner: ipam.Owner{Name: "a"}, Network: "ns/blue"}
		equal(t, "no pool", reason(t, ipam.Chain{red}, req), ipam.ReasonNoMatch)
		equal(t, "one network", reason(t, ipam.Chain{blue, on("ns/blue")}, req), ipam.ReasonInvalid)
		equal(t, "no network", reason(t, ipam.Chain{blue, on("")}, req), ipam.ReasonInvalid)
		equal(t, "two networks", reason(t, ipam.Chain{red, blue}, req), ipam.ReasonReserved)
		_, found, err := blue.Lookup(t.Context(), req)
		check(t, err)
		equal(t, "in blue", found, true)
	})
	t.Run("does not give out an address that moved between pools while it was held", func(t *testing.T) {
		first, second, chain := setup(t)
		reserve(t, second.other(), "a")
		check(t, second.SetSpec(hosts(11, 11)))
		check(t, first.SetSpec(hosts(10, 10)))
		equal(t, "another owner", reason(t, chain, named("b")), ipam.ReasonInvalid)
		equal(t, "audit", fmt.Sprint(findings(chain.Audit(t.Context(), ipam.AuditOptions{})[0])), "[Overlap 192.0.2.10]")
		equal(t, "its owner", reserve(t, chain, "a"), host(10))
		release(t, chain, "a")
		equal(t, "once released", reserve(t, chain, "b"), host(10))
	})
	equal(t, "empty chain", reason(t, ipam.Chain{}, named("a")), ipam.ReasonInvalid)
}
