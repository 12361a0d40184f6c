package ipam_test

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"
	"testing"
	"testing/synctest"
	"time"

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

func names(entries []ipam.Entry) string {
	var all []string
	for _, e := range entries {
		all = append(all, e.Owner.Name)
	}
	slices.Sort(all)
	return strings.Join(all, " ")
}

func reclaim(t *testing.T, p *ipam.Pool, gone func(context.Context, ipam.Owner) (bool, error)) (freed string) {
	t.Helper()
	r, err := p.Reclaim(t.Context(), ipam.ReclaimOptions{Scope: ours, Gone: gone})
	check(t, err)
	return names(r.Freed)
}

func TestReclaimFreesOnlyWhatIsOursGoneAndOld(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		s := newStore(t, hosts(2, 9))
		p := s.pool()
		for _, name := range []string{"ns/living", "ns/dead", "ns/unknown", "other/lb"} {
			reserve(t, p, name)
		}
		time.Sleep(10 * time.Minute)
		reserve(t, p, "ns/fresh")

		for _, opts := range []ipam.ReclaimOptions{{Gone: allGone}, {Scope: ours}, {Scope: ours, Gone: allGone, MinAge: -1}} {
			_, err := p.Reclaim(t.Context(), opts)
			equal(t, "reason", ipam.Reason(err), ipam.ReasonInvalid)
		}
		for _, dry := range []bool{true, false} {
			equal(t, "commits", s.commits.Load(), 5)
			r, err := p.Reclaim(t.Context(), ipam.ReclaimOptions{Scope: ours, Gone: goneByName, DryRun: dry})
			equal(t, "freed", names(r.Freed), "ns/dead")
			equal(t, "waiting", names(r.Waiting), "ns/fresh")
			equal(t, "the failed lookup is reported", strings.Contains(fmt.Sprint(err), `"ns/unknown"`), true)
		}
		equal(t, "held", names(s.state().Held), "ns/fresh ns/living ns/unknown other/lb")
	})
}

func TestReclaimWithoutTimesTakesTwoSightings(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		s := newStore(t, hosts(2, 9))
		s.bare = true
		p := s.pool()
		for _, name := range []string{"ns/dead", "ns/living", "ns/asking"} {
			reserve(t, p, name)
		}
		time.Sleep(time.Hour)
		equal(t, "first sighting", reclaim(t, p, allGone), "")
		time.Sleep(time.Minute)
		equal(t, "too soon", reclaim(t, p, goneByName), "")
		reserve(t, p, "ns/asking")
		time.Sleep(9 * time.Minute)
		equal(t, "another process", reclaim(t, s.other(), allGone), "")
		equal(t, "second sighting", reclaim(t, p, allGone), "ns/dead")
	})
}

// Each case acts in the gap between Gone's answer and Reclaim's write.
func TestReclaimLosesEveryRace(t *testing.T) {
	for name, tc := range map[string]struct {
		bare   bool
		race   func(t *testing.T, other *ipam.Pool)
		reborn bool
		held   string
	}{
		"a new owner takes the address": {race: func(t *testing.T, p *ipam.Pool) { release(t, p, "ns/a"); reserve(t, p, "ns/b") }, held: "ns/b"},
		"the name is used again":        {race: func(t *testing.T, p *ipam.Pool) { release(t, p, "ns/a"); reserve(t, p, "ns/a") }, held: "ns/a"},
		"the name is used again, with no times": {
			bare: true, race: func(t *testing.T, p *ipam.Pool) { release(t, p, "ns/a"); reserve(t, p, "ns/a") }, reborn: true, held: "ns/a",
		},
		"a new object inherits the entry without a write": {
			bare: true, race: func(t *testing.T, p *ipam.Pool) { reserve(t, p, "ns/a") }, reborn: true, held: "ns/a",
		},
	} {
		t.Run(name, func(t *testing.T) {
			synctest.Test(t, func(t *testing.T) {
				s := newStore(t, hosts(2, 2))
				s.bare = tc.bare
				p := s.pool()
				reserve(t, p, "ns/a")
				reclaim(t, p, allGone)
				time.Sleep(time.Hour)
				before, raced := s.state().Version, false
				s.onCommit = func(_ context.Context, change ipam.Change, commit commitFunc) (string, error) {
					now := s.state().Version
					version, err := commit()
					if err == nil && len(change.Freed) > 0 && now != before {
						t.Error("an entry was freed that had been made again")
					}
					return version, err
				}
				freed := reclaim(t, p, func(context.Context, ipam.Owner) (bool, error) {
					if raced {
						return !tc.reborn, nil
					}
					raced = true
					tc.race(t, s.other())
					return true, nil
				})
				equal(t, "freed", freed, "")
				equal(t, "held", names(s.state().Held), tc.held)
			})
		})
	}
}

// Were the address freed even for a moment, another owner could take it.
func TestReclaimSparesAnOwnerThatItsPoolHasJustServed(t *testing.T) {
	for _, uid := range []string{"", "1"} {
		synctest.Test(t, func(t *testing.T) {
			s := newStore(t, hosts(2, 2))
			p := s.pool()
			equal(t, "first", reason(t, p, ipam.Request{Owner: ipam.Owner{Name: "ns/a", UID: uid}}), ipam.ReasonReserved)
			time.Sleep(time.Hour)
			reborn := false
			freed := reclaim(t, p, func(context.Context, ipam.Owner) (bool, error) {
				if reborn {
					equal(t, "a rival", reason(t, s.other(), named("ns/b")), ipam.ReasonExhausted)
					return false, nil
				}
				reborn = true
				equal(t, "inherited", reserve(t, p, "ns/a"), host(2))
				return true, nil
			})
			equal(t, "freed", freed, "")
			equal(t, "held", names(s.state().Held), "ns/a")
			equal(t, "once it has gone too", reclaim(t, p, allGone), "ns/a")
		})
	}
}

func TestReclaimFreesANameThatANewUIDWaitsFor(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		p := newStore(t, hosts(2, 2)).pool()
		as := func(uid string) string { return reason(t, p, ipam.Request{Owner: ipam.Owner{Name: "ns/a", UID: uid}}) }
		as("1")
		time.Sleep(time.Hour)
		equal(t, "freed", reclaim(t, p, func(context.Context, ipam.Owner) (bool, error) {
			equal(t, "meanwhile", as("2"), ipam.ReasonOwnerConflict)
			return true, nil
		}), "ns/a")
		equal(t, "afterwards", as("2"), ipam.ReasonReserved)
	})
}

func TestReclaimOutlastsUnrelatedWritesAndLostReplies(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		s := newStore(t, hosts(2, 9))
		s.bare = true
		p := s.pool()
		reserve(t, p, "ns/dead")
		reclaim(t, p, allGone)
		time.Sleep(time.Hour)
		s.onCommit = func(_ context.Context, _ ipam.Change, commit commitFunc) (string, error) {
			_, err := commit()
			return "", errors.Join(errors.New("lost reply"), err)
		}
		equal(t, "freed", reclaim(t, p, func(context.Context, ipam.Owner) (bool, error) {
			reserve(t, s.other(), "other/lb")
			return true, nil
		}), "ns/dead")
		equal(t, "held", names(s.state().Held), "other/lb")
	})
}

func TestReclaimGivesBackToAReturnedOwnerThoughItsPassFails(t *testing.T) {
	for _, fault := range []string{"the read after the write fails", "the reply is lost", "the write is late"} {
		synctest.Test(t, func(t *testing.T) {
			s := newStore(t, hosts(2, 2))
			p := s.pool()
			reserve(t, p, "ns/a")
			time.Sleep(time.Hour)
			var down error
			var late commitFunc
			s.onLoad = func(*ipam.State) (err error) { err, down = down, nil; return err }
			s.onCommit = func(_ context.Context, change ipam.Change, commit commitFunc) (string, error) {
				if len(change.Freed) == 0 {
					return commit()
				}
				if down = errors.New("down"); strings.Contains(fault, "late") {
					late = commit
					return "", down
				}
				version, err := commit()
				if strings.Contains(fault, "lost") {
					return "", down
				}
				return version, err
			}
			asked := 0
			_, err := p.Reclaim(t.Context(), ipam.ReclaimOptions{Scope: ours, Gone: func(context.Context, ipam.Owner) (bool, error) {
				if asked++; asked == 1 {
					reserve(t, s.other(), "ns/a") // a new object of that name inherits the entry
				}
				return asked == 1, nil
			}})
			if late != nil {
				_, _ = late()
			}
			equal(t, fault+": failed", err != nil, true)
			equal(t, fault+": held", names(s.state().Held), "ns/a")
		})
	}
}

func TestALateReclaimCannotFollowAReserve(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		s := newStore(t, hosts(2, 2))
		p := s.pool()
		reserve(t, p, "ns/a")
		time.Sleep(time.Hour)
		var late commitFunc
		s.onCommit = func(_ context.Context, _ ipam.Change, commit commitFunc) (string, error) {
			late = commit
			return "", errors.New("gateway timeout")
		}
		_, err := p.Reclaim(t.Context(), ipam.ReclaimOptions{Scope: ours, Gone: allGone})
		equal(t, "unknown", errors.Is(err, ipam.ErrUnknownOutcome), true)

		s.onCommit = nil
		equal(t, "a new object of that name", reserve(t, p, "ns/a"), host(2))
		_, err = late()
		equal(t, "the late write", err, ipam.ErrConflict)
		equal(t, "held", names(s.state().Held), "ns/a")
	})
}
