package ipam_test

import (
	"context"
	"errors"
	"fmt"
	"strings"
	"sync"
	"testing"
	"testing/synctest"
	"time"

	"github.com/providerkit/providerkit/ipam"
)

type commitFunc = func() (string, error)

// slow makes each commit take a second, unless it is cancelled.
func (s *testStore) slow() *testStore {
	s.onCommit = func(ctx context.Context, _ ipam.Change, commit commitFunc) (string, error) {
		select {
		case <-time.After(time.Second):
			return commit()
		case <-ctx.Done():
			return "", ctx.Err()
		}
	}
	return s
}

func TestLoneCallerWritesOnceAndDoesNotWait(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		s := newStore(t, hosts(2, 200)).slow()
		p, start := s.pool(), time.Now()
		for i := range 10 {
			reserve(t, p, fmt.Sprint(i))
		}
		equal(t, "time", time.Since(start), 10*time.Second)
		equal(t, "commits", s.commits.Load(), 10)
		equal(t, "loads", s.loads.Load(), 1)
	})
}

func TestConcurrentCallsShareWrites(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		s := newStore(t, hosts(1, 254)).slow()
		p := s.pool()
		var wg sync.WaitGroup
		for i := range 64 {
			wg.Go(func() {
				for round := range 3 {
					reserve(t, p, fmt.Sprint(i, "/", round))
				}
			})
		}
		wg.Wait()
		equal(t, "held", len(s.state().Held), 192)
		equal(t, "commits", s.commits.Load(), 4)
		time.Sleep(time.Second)
	})
}

func TestCancellation(t *testing.T) {
	// The first call writes from 0 s to 1 s. The other two queue, and share the write from 1 s to 2 s.
	for when, unknown := range map[time.Duration]bool{500 * time.Millisecond: false, 1500 * time.Millisecond: true} {
		synctest.Test(t, func(t *testing.T) {
			s := newStore(t, hosts(2, 9)).slow()
			p, start := s.pool(), time.Now()
			var wg sync.WaitGroup
			wg.Go(func() { reserve(t, p, "first") })
			synctest.Wait()
			wg.Go(func() { time.Sleep(time.Millisecond); reserve(t, p, "patient") })

			ctx, cancel := context.WithTimeout(t.Context(), when)
			defer cancel()
			_, err := p.Reserve(ctx, named("hasty"))
			equal(t, "time", time.Since(start), when)
			equal(t, "deadline error", errors.Is(err, context.DeadlineExceeded), true)
			equal(t, "unknown outcome", errors.Is(err, ipam.ErrUnknownOutcome), unknown)
			if unknown {
				release(t, p, "hasty")
			}
			wg.Wait()
			equal(t, "held", len(s.state().Held), 2)
			time.Sleep(time.Second)
		})
	}
}

func TestCancellationBetweenPlanAndWriteIsAnUnknownOutcome(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		s := newStore(t, hosts(2, 9))
		reserve(t, s.other(), "former")
		var wg sync.WaitGroup
		ctx, cancel := context.WithCancel(t.Context())
		defer cancel()
		p := s.slow().pool()
		wg.Go(func() { reserve(t, p, "first") })
		synctest.Wait()
		var hasty error
		wg.Go(func() { _, hasty = p.Reserve(ctx, named("hasty")) })
		synctest.Wait()
		// Adopt's callback runs while the batch is planned.
		_, err := p.Adopt(t.Context(), ipam.Request{Owner: ipam.Owner{Name: "last"}, Address: host(2)}, func(ipam.Owner) bool {
			cancel()
			time.Sleep(time.Second)
			return true
		})
		wg.Wait()
		check(t, err)
		equal(t, "held", names(s.state().Held), "first hasty last")
		equal(t, "unknown outcome", errors.Is(hasty, ipam.ErrUnknownOutcome), true)
		time.Sleep(time.Second)
	})
}

func TestHungStoreTimesOutAndThePoolRecovers(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		s := newStore(t, hosts(2, 9))
		s.onCommit = func(ctx context.Context, _ ipam.Change, commit commitFunc) (string, error) {
			if s.commits.Load() > 2 {
				return commit()
			}
			<-ctx.Done()
			return "", ctx.Err()
		}
		p := s.pool()
		var wg sync.WaitGroup
		for i := range 3 {
			wg.Go(func() {
				time.Sleep(time.Duration(i) * time.Second)
				_, err := p.Reserve(t.Context(), named(fmt.Sprint(i)))
				equal(t, "timed out", errors.Is(err, context.DeadlineExceeded), true)
			})
		}
		wg.Wait()
		equal(t, "address", reserve(t, p, "later"), host(2))
	})
}

func TestUnknownOutcomeLastsUntilTheVersionMoves(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		s := newStore(t, hosts(2, 9))
		p := s.pool()
		reserve(t, p, "a")
		reserve(t, p, "bystander")
		var late commitFunc
		s.onCommit = func(_ context.Context, change ipam.Change, commit commitFunc) (string, error) {
			if len(change.Freed) > 0 {
				late = commit
			}
			return "", errors.New("gateway timeout")
		}
		equal(t, "release unknown", errors.Is(p.Release(t.Context(), ipam.Owner{Name: "a"}), ipam.ErrUnknownOutcome), true)

		// A read still shows the address as a's, but the release may yet land.
		_, err := p.Reserve(t.Context(), named("a"))
		equal(t, "reserve unknown", errors.Is(err, ipam.ErrUnknownOutcome), true)
		equal(t, "bystander", reserve(t, p, "bystander"), host(3))

		s.onCommit = nil
		equal(t, "address", reserve(t, p, "a"), host(2))
		_, err = late()
		equal(t, "late release", err, ipam.ErrConflict)
	})
}

func TestFailedWritesKeepTheirCause(t *testing.T) {
	for fault, commits := range map[error]int64{ipam.ErrConflict: 100, ipam.ErrRefused: 1, errors.New("reset"): 3} {
		synctest.Test(t, func(t *testing.T) {
			s := newStore(t, hosts(2, 9))
			s.onCommit = func(context.Context, ipam.Change, commitFunc) (string, error) { return "", fault }
			p := s.pool()
			_, err := p.Reserve(t.Context(), named("a"))
			equal(t, "cause kept", errors.Is(err, fault), true)
			equal(t, "unknown", errors.Is(err, ipam.ErrUnknownOutcome), commits == 3)
			equal(t, "commits", s.commits.Load(), commits)

			s.onCommit = nil
			equal(t, "next address", reserve(t, p, "b"), host(2))
		})
	}
}

// limited makes the store slow, and full at n entries, history included.
func (s *testStore) limited(n int) *testStore {
	s.onCommit = func(_ context.Context, change ipam.Change, commit commitFunc) (string, error) {
		time.Sleep(time.Second)
		state, entries := s.state(), map[string]bool{}
		for _, list := range [][]ipam.Entry{state.Held, state.Freed, change.Held, change.Freed} {
			for _, e := range list {
				entries[e.Addr.String()] = true
			}
		}
		if len(entries)-len(change.Forgotten) > n {
			return "", ipam.ErrStoreFull
		}
		return commit()
	}
	return s
}

func TestHistoryIsDroppedBeforeTheStoreIsFull(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		s := newStore(t, hosts(2, 99)).limited(8)
		p := ipam.NewPool(s, ipam.Options{})
		for i := range 8 {
			reserve(t, p, fmt.Sprint("old", i))
			release(t, p, fmt.Sprint("old", i))
		}
		reserve(t, p, "0")
		equal(t, "history after making room once", len(s.state().Freed), 4)
		for i := range 8 {
			reserve(t, p, fmt.Sprint(i))
		}
		equal(t, "ninth", reason(t, p, named("8")), ipam.ReasonStoreFull)

		reserve(t, p, "0")
		release(t, s.other(), "0")
		equal(t, "after another process made room", reason(t, p, named("8")), ipam.ReasonReserved)
	})
}

func TestFullStoreServesTheReleaseInABatch(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		s := newStore(t, hosts(2, 99)).limited(2)
		p := s.pool()
		reserve(t, p, "a")
		var wg sync.WaitGroup
		wg.Go(func() { reserve(t, p, "b") })
		reasons := make([]string, 3)
		for i := range reasons {
			synctest.Wait()
			wg.Go(func() { reasons[i] = reason(t, p, named(fmt.Sprint(i))) })
		}
		synctest.Wait()
		release(t, p, "a")
		wg.Wait()
		equal(t, "reasons", strings.Join(reasons, " "), "AddressReserved PoolStoreFull PoolStoreFull")
		time.Sleep(time.Second)
	})
}

func TestAFullStoreRefusesABatchAtOnce(t *testing.T) {
	for room, most := range map[int]int64{0: 4, 20: 12} {
		synctest.Test(t, func(t *testing.T) {
			s := newStore(t, hosts(2, 200)).limited(room + 1)
			p := s.pool()
			var wg sync.WaitGroup
			wg.Go(func() { reserve(t, p, "first") })
			synctest.Wait()
			reasons := make([]string, 64)
			for i := range reasons {
				wg.Go(func() { reasons[i] = reason(t, p, named(fmt.Sprint(i))) })
			}
			wg.Wait()
			equal(t, "refused", strings.Count(fmt.Sprint(reasons), ipam.ReasonStoreFull), 64-room)
			equal(t, "held", len(s.state().Held), room+1)
			if n := s.loads.Load(); n > most {
				t.Errorf("%d reads with room for %d, want at most %d", n, room, most)
			}
			time.Sleep(time.Minute)
		})
	}
}

func TestARefusedWriteFailsOnlyThoseWhoNeedIt(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		s := newStore(t, hosts(2, 9))
		p := s.pool()
		reserve(t, p, "holder")
		reserve(t, p, "leaving")
		s.onCommit = func(context.Context, ipam.Change, commitFunc) (string, error) {
			time.Sleep(time.Second)
			return "", ipam.ErrRefused
		}
		var wg sync.WaitGroup
		wg.Go(func() { equal(t, "a new owner", reason(t, p, named("new")), ipam.ReasonFailed) })
		synctest.Wait()
		wg.Go(func() { reserve(t, p, "holder") })
		wg.Go(func() { release(t, p, "new") })
		equal(t, "a holder's release", errors.Is(p.Release(t.Context(), ipam.Owner{Name: "leaving"}), ipam.ErrRefused), true)
		wg.Wait()
		time.Sleep(time.Minute)
	})
}
