package ipam_test

import (
	"context"
	"errors"
	"fmt"
	"strings"
	"testing"

	"github.com/google/go-cmp/cmp"

	"github.com/providerkit/providerkit/ipam"
)

func ours(o ipam.Owner) bool { return strings.HasPrefix(o.Name, "ns/") }

func allGone(context.Context, ipam.Owner) (bool, error) { return true, nil }

func goneByName(_ context.Context, o ipam.Owner) (bool, error) {
	if o.Name == "ns/unknown" {
		return true, errors.New("forbidden")
	}
	return o.Name != "ns/living", nil
}

func findings(r ipam.Report) (out []string) {
	for _, f := range r.Findings {
		out = append(out, strings.TrimSuffix(fmt.Sprint(f.Kind, " ", f.Addr), " invalid IP"))
	}
	return out
}

func TestAuditReportsAndWritesNothing(t *testing.T) {
	s := newStore(t, ipam.Spec{Ranges: hosts(2, 9).Ranges, Network: "red"})
	for _, name := range []string{"ns/living", "ns/dead", "ns/unknown", "other/lb"} {
		reserve(t, s.other(), name)
	}
	s.onLoad = func(state *ipam.State) error {
		state.Counters = &ipam.Counters{Total: 8, Available: 9}
		state.Held = append(state.Held, ipam.Entry{Addr: host(50), Owner: ipam.Owner{Name: "ns/living"}})
		return nil
	}
	r, err := s.pool().Audit(t.Context(), ipam.AuditOptions{Scope: ours, Gone: goneByName, InUse: []ipam.Use{
		{Addr: host(2), Machine: "m1", Owner: "ns/living"},
		{Addr: host(2), Machine: "m2", Owner: "ns/squatter"},
		{Addr: host(5), Machine: "lb"},
		{Addr: host(5), Machine: "lb"},
		{Addr: addr("::ffff:192.0.2.8"), Machine: "m3"},
		{Addr: host(9), Machine: "m4", Network: "blue"},
		{Addr: host(200), Machine: "m5"},
	}})
	check(t, err)
	want := []string{
		"Drift", "OutOfRange 192.0.2.50", "Surplus 192.0.2.50", "WrongOwner 192.0.2.2", "DoubleUse 192.0.2.2",
		"Unrecorded 192.0.2.8", "Orphan 192.0.2.3", "Unchecked 192.0.2.4",
	}
	if diff := cmp.Diff(want, findings(r)); diff != "" {
		t.Error(diff)
	}
	equal(t, "usage", r.Usage[0], ipam.Usage{Family: ipam.IPv4, Total: 8, Held: 4, Free: 4})
	equal(t, "commits", s.commits.Load(), 0)
}

func TestChainAuditCoversEveryPool(t *testing.T) {
	failing := func(hook func(*ipam.State) error) *ipam.Pool {
		s := newStore(t, hosts(100, 101))
		s.onLoad = hook
		return s.pool()
	}
	full := newStore(t, hosts(30, 30)).pool()
	reserve(t, full, "a")
	chain := ipam.Chain{
		newStore(t, hosts(10, 20)).pool(),
		newStore(t, ipam.Spec{Ranges: hosts(15, 25).Ranges, Exclude: []string{"192.0.2.15"}}).pool(),
		full,
		failing(func(*ipam.State) error { return ipam.ErrPoolNotFound }),
		failing(func(*ipam.State) error { return errors.New("forbidden") }),
		failing(func(s *ipam.State) error { s.Spec.Ranges = nil; return nil }),
	}
	var got []string
	for _, r := range chain.Audit(t.Context(), ipam.AuditOptions{}) {
		got = append(got, strings.Join(findings(r), ","))
	}
	if diff := cmp.Diff([]string{"Overlap 192.0.2.16", "Overlap 192.0.2.16", "Exhausted", "Missing", "Unreadable", "Unusable"}, got); diff != "" {
		t.Error(diff)
	}
}
