package ipam_test

import (
	"context"
	"errors"
	"fmt"
	"math/rand/v2"
	"net/netip"
	"slices"
	"strings"
	"testing"
	"testing/synctest"
	"time"

	"github.com/providerkit/providerkit/ipam"
)

// A model is the rules of allocation, written with lists and no thought of speed.
type model struct {
	order    []netip.Addr // every address in the ranges
	excluded netip.Addr
	held     []ipam.Entry
	freed    []ipam.Entry // oldest first
	last     map[bool]netip.Addr
	opts     ipam.Options
}

func at(entries []ipam.Entry, a netip.Addr) int {
	return slices.IndexFunc(entries, func(e ipam.Entry) bool { return e.Addr == a })
}

func (m *model) offers(a netip.Addr) bool { return a != m.excluded && slices.Contains(m.order, a) }

func (m *model) cooling(e ipam.Entry) bool { return time.Since(e.Since) < m.opts.Cooldown }

func (m *model) reserve(req ipam.Request) (netip.Addr, string) {
	v4 := req.Family == ipam.IPv4
	for _, e := range m.held {
		if e.Owner.Name != req.Owner.Name {
			continue
		}
		if e.Owner.UID != req.Owner.UID || (e.Addr.Is4() == v4 && req.Address.IsValid() && req.Address != e.Addr) {
			return netip.Addr{}, ipam.ReasonOwnerConflict
		}
		if e.Addr.Is4() == v4 {
			return e.Addr, ipam.ReasonReserved
		}
	}
	if a := req.Address; a.IsValid() {
		switch i := at(m.freed, a); {
		case at(m.held, a) >= 0:
			return netip.Addr{}, ipam.ReasonAddressTaken
		case !m.offers(a):
			return netip.Addr{}, ipam.ReasonNoMatch
		case i >= 0 && m.freed[i].Owner.Name != req.Owner.Name && m.cooling(m.freed[i]):
			return netip.Addr{}, ipam.ReasonAddressTaken
		}
		return m.take(a, req.Owner)
	}
	for _, e := range slices.Backward(m.freed) {
		if e.Owner.Name == req.Owner.Name && e.Addr.Is4() == v4 && m.offers(e.Addr) {
			return m.take(e.Addr, req.Owner)
		}
	}
	after := slices.Index(m.order, m.last[v4]) + 1
	candidates := slices.DeleteFunc(slices.Concat(m.order[after:], m.order[:after]), func(a netip.Addr) bool {
		return at(m.held, a) >= 0 || at(m.freed, a) >= 0
	})
	for _, e := range m.freed {
		if !m.cooling(e) {
			candidates = append(candidates, e.Addr)
		}
	}
	for _, a := range candidates {
		if a.Is4() == v4 && m.offers(a) {
			m.last[v4] = a
			return m.take(a, req.Owner)
		}
	}
	return netip.Addr{}, ipam.ReasonExhausted
}

func (m *model) take(a netip.Addr, owner ipam.Owner) (netip.Addr, string) {
	m.freed = slices.DeleteFunc(m.freed, func(e ipam.Entry) bool { return e.Addr == a })
	m.held = append(m.held, ipam.Entry{Addr: a, Owner: owner, Since: time.Now()})
	return a, ipam.ReasonReserved
}

func (m *model) release(owner ipam.Owner) {
	m.held = slices.DeleteFunc(m.held, func(e ipam.Entry) bool {
		if e.Owner == owner {
			m.freed = append(m.freed, ipam.Entry{Addr: e.Addr, Owner: ipam.Owner{Name: owner.Name}, Since: time.Now()})
		}
		return e.Owner == owner
	})
}

func (m *model) respec(r *rand.Rand) ipam.Spec {
	spec := ipam.Spec{Ranges: slices.Concat(hosts(62, 62+r.IntN(5)).Ranges, hosts(2+r.IntN(3), 5).Ranges)}
	spec.Ranges = append(spec.Ranges, ipam.Range{Subnet: prefix("2001:db8::/126")})
	m.order = nil
	for _, rg := range spec.Ranges[:2] {
		for a := rg.Start; a != rg.End.Next(); a = a.Next() {
			m.order = append(m.order, a)
		}
	}
	m.order = append(m.order, addr("2001:db8::1"), addr("2001:db8::2"), addr("2001:db8::3"))
	m.excluded = m.order[r.IntN(len(m.order))]
	spec.Exclude = []string{m.excluded.String()}
	return spec
}

func render(lists ...[]ipam.Entry) string {
	var lines []string
	for i, list := range lists {
		for _, e := range list {
			lines = append(lines, fmt.Sprint(i, e.Addr, e.Owner, e.Since.Unix()))
		}
	}
	slices.Sort(lines)
	return strings.Join(lines, "\n")
}

// Two processes take turns on one store, restart, lose requests and replies, and see the ranges change.
func TestPoolFollowsTheModel(t *testing.T) {
	seen := map[string]bool{}
	for seed := range uint64(50) {
		synctest.Test(t, func(t *testing.T) {
			r := rand.New(rand.NewPCG(seed, 0))
			m := &model{last: map[bool]netip.Addr{}, opts: ipam.Options{Cooldown: time.Duration(r.IntN(2)) * 20 * time.Second}}
			s := newStore(t, m.respec(r))
			fault := 0
			s.onCommit = func(_ context.Context, _ ipam.Change, commit commitFunc) (string, error) {
				defer func() { fault = 0 }()
				switch fault {
				case 1:
					_, err := commit()
					return "", errors.Join(errors.New("lost reply"), err)
				case 2:
					return "", errors.New("lost request")
				}
				return commit()
			}
			pools := []*ipam.Pool{ipam.NewPool(s, m.opts), ipam.NewPool(s, m.opts)}

			for step := range 200 {
				time.Sleep(time.Second)
				fault = r.IntN(8)
				p, owner := pools[r.IntN(2)], ipam.Owner{Name: fmt.Sprint(r.IntN(12)), UID: fmt.Sprint(r.IntN(8) / 7)}
				switch n := r.IntN(20); {
				case n == 0:
					check(t, s.SetSpec(m.respec(r)))
				case n == 1:
					pools[r.IntN(2)] = ipam.NewPool(s, m.opts)
				case n < 8:
					m.release(owner)
					check(t, p.Release(t.Context(), owner))
				default:
					req := ipam.Request{Owner: owner, Family: ipam.IPv4}
					if n < 10 {
						req.Address = host(2 + r.IntN(5))
					} else if n < 13 {
						req.Family = ipam.IPv6
					}
					want, wantReason := m.reserve(req)
					lease, err := p.Reserve(t.Context(), req)
					if seen[wantReason] = true; lease.Address.Addr() != want || ipam.Reason(err) != wantReason {
						t.Fatalf("seed %d, step %d: Reserve(%v) = %v, %v; want %v, %s", seed, step, req, lease, err, want, wantReason)
					}
				}
				state := s.state()
				if got, want := render(state.Held, state.Freed), render(m.held, m.freed); got != want {
					t.Fatalf("seed %d, step %d: the store has\n%s\nwant\n%s", seed, step, got, want)
				}
			}
		})
	}
	equal(t, "kinds of outcome met", len(seen), 5)
}
