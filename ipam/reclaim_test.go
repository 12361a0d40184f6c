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

	"github.com/providerkit/providerkit/ipam"
)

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

// Whichever answer of Gone's a new object follows, through another process, it keeps the address.
func TestReclaimNeverFreesAnAddressThatWasInherited(t *testing.T) {
	for _, bare := range []bool{false, true} {
		for rebirth := 1; rebirth <= 2; rebirth++ {
			synctest.Test(t, func(t *testing.T) {
				s := newStore(t, hosts(2, 2))
				s.bare = bare
				p := s.pool()
				reserve(t, p, "ns/a")
				reclaim(t, p, allGone)
				time.Sleep(time.Hour)
				asked := 0
				freed := reclaim(t, p, func(context.Context, ipam.Owner) (bool, error) {
					if asked++; asked == rebirth {
						equal(t, "inherited", reserve(t, s.other(), "ns/a"), host(2))
					}
					equal(t, "a rival", reason(t, s.other(), named("ns/b")), ipam.ReasonExhausted)
					return asked <= rebirth, nil
				})
				equal(t, "freed", freed, "")
				equal(t, "held", names(s.state().Held), "ns/a")
			})
		}
	}
}

func TestReclaimTrustsNoOtherReclaimsMark(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		s := newStore(t, hosts(2, 2))
		reserve(t, s.other(), "ns/a")
		time.Sleep(time.Hour)
		asked := 0
		freed := reclaim(t, s.pool(), func(context.Context, ipam.Owner) (bool, error) {
			if asked++; asked == 2 {
				reserve(t, s.other(), "ns/a")
				interruptReclaim(t, s)
			}
			return true, nil
		})
		equal(t, "freed", freed, "")
	})
}

// interruptReclaim leaves marks, as a process that died between its two writes would.
func interruptReclaim(t *testing.T, s *testStore) {
	ctx, cancel := context.WithCancel(t.Context())
	defer cancel()
	asked := 0
	_, err := s.other().Reclaim(ctx, ipam.ReclaimOptions{Scope: ours, Gone: func(context.Context, ipam.Owner) (bool, error) {
		if asked++; asked == 2 {
			cancel()
		}
		return true, nil
	}})
	equal(t, "interrupted", errors.Is(err, context.Canceled), true)
	equal(t, "marked", strings.HasPrefix(names(s.state().Held), "reclaiming:"), true)
}

func TestAnInterruptedReclaimLeavesNothingStuck(t *testing.T) {
	for name, tc := range map[string]struct {
		next func(*testing.T, *ipam.Pool)
		held string
	}{
		"Reserve":          {func(t *testing.T, p *ipam.Pool) { reserve(t, p, "ns/living") }, "ns/living"},
		"Release":          {func(t *testing.T, p *ipam.Pool) { release(t, p, "ns/living") }, ""},
		"Reclaim, gone":    {func(t *testing.T, p *ipam.Pool) { reclaim(t, p, allGone) }, ""},
		"Reclaim, present": {func(t *testing.T, p *ipam.Pool) { reclaim(t, p, goneByName) }, "ns/living"},
	} {
		synctest.Test(t, func(t *testing.T) {
			s := newStore(t, hosts(2, 2))
			reserve(t, s.other(), "ns/living")
			time.Sleep(time.Hour)
			interruptReclaim(t, s)
			tc.next(t, s.pool())
			equal(t, name, names(s.state().Held), tc.held)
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
