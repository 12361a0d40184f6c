package driverkit

import (
	"context"
	"errors"
	"sync"
	"testing"
	"testing/synctest"
	"time"

	"github.com/providerkit/providerkit/instances"
)

var errExpired = errors.New("expired")

// A platform numbers its sessions. The Session's lock guards it.
type platform struct {
	accepts, presents string
	attempts          int
	live              map[int]bool
	*Session[string, int]
}

func newPlatform() *platform {
	p := &platform{accepts: "a", presents: "a", live: map[int]bool{}}
	p.Session = &Session[string, int]{
		Credentials: func(context.Context) (string, error) { return p.presents, nil },
		Login: func(_ context.Context, password string) (int, error) {
			time.Sleep(time.Second)
			if p.attempts++; password != p.accepts {
				return 0, instances.ErrUnauthorized
			}
			p.live[p.attempts] = true
			return p.attempts, nil
		},
		Expired: func(err error) bool { return errors.Is(err, errExpired) },
		Logout:  func(_ context.Context, s int) error { delete(p.live, s); return nil },
	}
	return p
}

func TestCallersShareOneLoginAndOneRenewal(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		p := newPlatform()
		var wg sync.WaitGroup
		for range 20 {
			wg.Go(func() {
				err := p.Do(t.Context(), func(s int) error {
					if time.Sleep(time.Second); s == 1 {
						return errExpired
					}
					return nil
				})
				if err != nil {
					t.Error(err)
				}
			})
		}
		wg.Wait()
		if err := p.Close(t.Context()); err != nil || p.attempts != 2 || len(p.live) != 0 {
			t.Errorf("%d logins, %d left open, %v", p.attempts, len(p.live), err)
		}
		if _, err := p.Get(t.Context()); !errors.Is(err, instances.ErrClosed) {
			t.Errorf("after Close: %v", err)
		}
	})
}

func TestRejectedPasswordBacksOffUntilItChanges(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		p := newPlatform()
		p.presents = "wrong"
		for range 120 {
			if _, err := p.Get(t.Context()); !errors.Is(err, instances.ErrUnauthorized) {
				t.Fatal(err)
			}
			time.Sleep(5 * time.Second)
		}
		if p.attempts != 3 {
			t.Errorf("%d attempts in ten minutes, want 3", p.attempts)
		}
		p.presents = "a"
		if _, err := p.Get(t.Context()); err != nil {
			t.Errorf("with the right password: %v", err)
		}
	})
}

func TestRotationKeepsTheOldSessionUntilTheNewOneWorks(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		p := newPlatform()
		first, _ := p.Get(t.Context())
		p.presents = "b"
		if s, err := p.Get(t.Context()); s != first || err != nil {
			t.Errorf("before the platform knows the password: session %d, %v", s, err)
		}
		p.accepts = "b"
		time.Sleep(firstBackoff)
		if s, err := p.Get(t.Context()); s == first || err != nil || p.live[first] {
			t.Errorf("after: session %d, %v; open %v", s, err, p.live)
		}
	})
}

func TestSessionThatNeverWorksIsRenewedOnlyOnce(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		p := newPlatform()
		ctx, cancel := context.WithTimeout(t.Context(), time.Minute)
		defer cancel()
		err := p.Do(ctx, func(int) error { return errExpired })
		if !errors.Is(err, errExpired) || p.attempts != 2 {
			t.Errorf("%d logins, %v", p.attempts, err)
		}
	})
}

func TestSessionIsRenewedBeforeItsLifetimeEnds(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		p := newPlatform()
		p.Lifetime = func(int) time.Duration { return 100 * time.Minute }
		want := func(wait time.Duration, session, attempts int) {
			t.Helper()
			time.Sleep(wait)
			if s, err := p.Get(t.Context()); s != session || p.attempts != attempts || err != nil {
				t.Fatalf("session %d after %d logins, %v; want %d after %d", s, p.attempts, err, session, attempts)
			}
		}
		want(0, 1, 1)
		want(79*time.Minute, 1, 1)
		want(2*time.Minute, 2, 2)

		// While logins fail, the old session serves, and not every call waits for one.
		login := p.Login
		p.Login = func(context.Context, string) (int, error) { p.attempts++; return 0, errors.New("down") }
		want(81*time.Minute, 2, 3)
		want(time.Second, 2, 3)
		p.Login = login
		want(renewalPause, 4, 4)
	})
}
