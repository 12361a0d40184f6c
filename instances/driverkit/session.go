package driverkit

import (
	"context"
	"errors"
	"fmt"
	"sync"
	"time"

	"github.com/go-logr/logr"
	"golang.org/x/sync/semaphore"

	"github.com/providerkit/providerkit/instances"
)

const (
	// A rejected password is tried again after firstBackoff, doubling to 8 times that. vCenter's default
	// policy, for one, locks an account after five failures in three minutes.
	firstBackoff = 2 * time.Minute
	// renewalPause follows a renewal that failed, so that not every request waits for a login that hangs.
	renewalPause = 30 * time.Second
)

// A Session keeps one login to an endpoint. It logs in when needed, once at a time, and again after
// expiry or a change of the credentials C. S is what a login yields, such as a token or a client.
// Credentials that were rejected are left alone for 2 to 16 minutes, so that no account is locked.
//
// Set the fields before the first use; only Login is required. It is then safe for concurrent use.
type Session[C, S comparable] struct {
	// Credentials is called before each use of the session, so that rotation needs no restart.
	// Nil gives the zero C.
	Credentials func(context.Context) (C, error)
	// Login's error wraps [instances.ErrUnauthorized] if the credentials are at fault.
	// It must leave no session behind when it fails.
	Login func(context.Context, C) (S, error)
	// Logout ends a session that is replaced or closed. Leave it nil if there is nothing to end.
	Logout func(context.Context, S) error
	// Expired reports whether an error says that the platform no longer knows the session.
	// By default that is an error that wraps [instances.ErrUnauthorized], as a [StatusError] for 401 does.
	Expired func(error) bool
	// Lifetime says how long a new session lasts. It is then renewed after four fifths of that.
	// By default, or for zero, a session is used until it is Expired.
	Lifetime func(S) time.Duration
	// Linger is how long a login or logout goes on after its context has ended, while its caller
	// returns. Set it if one that is cut short would leave a session open at the platform.
	Linger time.Duration

	once sync.Once
	turn *semaphore.Weighted

	open     bool
	session  S
	creds    C         // of the session
	renewAt  time.Time // zero for never
	closed   bool
	rejected rejection[C]
}

type rejection[C comparable] struct {
	creds C
	err   error
	count int
	until time.Time
}

// locked calls do with the turn held.
func (m *Session[C, S]) locked(ctx context.Context, do func(context.Context) error) error {
	m.once.Do(func() { m.turn = semaphore.NewWeighted(1) })
	run := func(ctx context.Context) error {
		if err := m.turn.Acquire(ctx, 1); err != nil {
			return err
		}
		defer m.turn.Release(1)
		return do(ctx)
	}
	if m.Linger == 0 {
		return run(ctx)
	}
	late, cancel := context.WithCancel(context.WithoutCancel(ctx))
	result := make(chan error, 1)
	go func() {
		defer cancel()
		defer func() {
			if p := recover(); p != nil {
				result <- fmt.Errorf("the session's client panicked: %v", p)
			}
		}()
		result <- run(late)
	}()
	select {
	case err := <-result:
		return err
	case <-ctx.Done():
		time.AfterFunc(m.Linger, cancel)
		return ctx.Err()
	}
}

// Get returns the session, after logging in if need be. A working session outlasts credentials that
// cannot be read or do not work yet, since a Secret and its platform never change at the same instant.
func (m *Session[C, S]) Get(ctx context.Context) (S, error) {
	var none, session S
	err := m.locked(ctx, func(late context.Context) error {
		if m.closed {
			return instances.ErrClosed
		}
		if err := ctx.Err(); err != nil {
			return err
		}
		err := m.renew(late)
		if !m.open {
			return err
		}
		if session = m.session; err != nil {
			logr.FromContextOrDiscard(ctx).V(2).Info("Keeping the present session", "err", err)
		}
		return nil
	})
	if err != nil {
		return none, err
	}
	return session, nil
}

func (m *Session[C, S]) renew(ctx context.Context) (err error) {
	var creds C
	if m.Credentials != nil {
		creds, err = m.Credentials(ctx)
	}
	current := m.open && creds == m.creds
	switch {
	case err != nil:
		return fmt.Errorf("reading credentials: %w", err)
	case current && (m.renewAt.IsZero() || time.Now().Before(m.renewAt)):
		return nil
	case creds == m.rejected.creds && time.Now().Before(m.rejected.until):
		return fmt.Errorf("%w; so as not to lock the account, the next try is at %s or when they change",
			m.rejected.err, m.rejected.until.UTC().Format(time.RFC3339))
	}

	s, err := m.Login(ctx, creds)
	if errors.Is(err, instances.ErrUnauthorized) {
		if creds != m.rejected.creds {
			m.rejected.count = 0
		}
		n := m.rejected.count
		m.rejected = rejection[C]{creds: creds, err: err, count: n + 1, until: time.Now().Add(firstBackoff << min(n, 3))}
	}
	if err != nil {
		if current {
			m.renewAt = time.Now().Add(renewalPause)
		}
		return err
	}
	if err := m.logout(ctx); err != nil {
		logr.FromContextOrDiscard(ctx).V(2).Info("Could not end the replaced session", "err", err)
	}
	m.open, m.session, m.creds, m.rejected, m.renewAt = true, s, creds, rejection[C]{}, time.Time{}
	// Counted from now, so that a wrong clock does not matter.
	if m.Lifetime != nil && m.Lifetime(s) > 0 {
		m.renewAt = time.Now().Add(m.Lifetime(s) / 5 * 4)
	}
	return nil
}

// Do calls use with the session. If that has Expired, Do logs in again and calls use once more.
func (m *Session[C, S]) Do(ctx context.Context, use func(S) error) error {
	expired := m.Expired
	if expired == nil {
		expired = func(err error) bool { return errors.Is(err, instances.ErrUnauthorized) }
	}
	for retried := false; ; retried = true {
		s, err := m.Get(ctx)
		if err != nil {
			return err
		}
		if err = use(s); err == nil || !expired(err) {
			return err
		}
		if dropErr := m.drop(ctx, s); dropErr != nil || retried {
			return err
		}
	}
}

// drop forgets s, unless another caller has already replaced it.
func (m *Session[C, S]) drop(ctx context.Context, s S) error {
	return m.locked(ctx, func(ctx context.Context) error {
		if m.session == s {
			// Part of it may live on, such as a second login made with it. An error is to be expected.
			_ = m.logout(ctx)
		}
		return nil
	})
}

// Close logs out. Get and Do fail with [instances.ErrClosed] from then on.
func (m *Session[C, S]) Close(ctx context.Context) error {
	return m.locked(ctx, func(ctx context.Context) error {
		m.closed = true
		return m.logout(ctx)
	})
}

func (m *Session[C, S]) logout(ctx context.Context) error {
	wasOpen := m.open
	m.open = false
	if !wasOpen || m.Logout == nil {
		return nil
	}
	return m.Logout(ctx, m.session)
}
