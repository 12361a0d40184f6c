package version

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"sync"
	"time"
)

// Support says whether a server can do something.
type Support uint8

// The answers. Only the server's own "no" is Unsupported.
const (
	Unknown Support = iota
	Supported
	Unsupported
)

func (s Support) String() string {
	switch s {
	case Supported:
		return "supported"
	case Unsupported:
		return "unsupported"
	}
	return "unknown"
}

// MarshalText implements [encoding.TextMarshaler].
func (s Support) MarshalText() ([]byte, error) { return []byte(s.String()), nil }

// UnmarshalText implements [encoding.TextUnmarshaler].
func (s *Support) UnmarshalText(text []byte) error {
	for _, known := range []Support{Unknown, Supported, Unsupported} {
		if string(text) == known.String() {
			*s = known
			return nil
		}
	}
	return fmt.Errorf("%.32q is not supported, unsupported or unknown", text)
}

// A Probe asks a server whether it can do something. It returns false only if the server said no:
// an outage, a throttle or a bad login is an error.
type Probe func(context.Context) (bool, error)

// A Prober remembers one server's answers to probes. The zero value is ready, and safe for
// concurrent use. It starts no goroutine.
type Prober struct {
	// TTL is how long an answer is kept. The default is 10 minutes.
	TTL time.Duration

	mu      sync.Mutex
	release string
	answers map[string]*answer
}

type answer struct {
	support Support
	expires time.Time
	running *flight
}

// A flight is a probe under way. Its other fields are read once done is closed.
// Package singleflight lets a waiter give up only in a mode where a probe's panic ends the process.
type flight struct {
	done      chan struct{}
	support   Support
	err       error
	abandoned bool // its caller gave up, which says nothing of the server
}

// Check returns the answer kept under name, after running probe if there is none or it has expired.
// Concurrent calls for one name share one probe.
//
// The error is set exactly when the answer is Unknown, which is never kept. If the probe fails, a
// capability that was last seen Supported stays so, and the next call probes again.
func (p *Prober) Check(ctx context.Context, name string, probe Probe) (Support, error) {
	for {
		p.mu.Lock()
		a := p.answer(name)
		support, fresh, f := a.support, time.Now().Before(a.expires), a.running
		first := !fresh && f == nil
		if first {
			f = &flight{done: make(chan struct{}), abandoned: true}
			a.running = f
		}
		p.mu.Unlock()

		if fresh {
			return support, nil
		}
		if first {
			p.run(ctx, name, a, f, probe)
			return f.support, f.err
		}
		select {
		case <-ctx.Done():
			return Unknown, fmt.Errorf("probing %s: %w", name, ctx.Err())
		case <-f.done:
			if !f.abandoned {
				return f.support, f.err
			}
		}
	}
}

func (p *Prober) answer(name string) *answer {
	if p.answers == nil {
		p.answers = map[string]*answer{}
	}
	if p.answers[name] == nil {
		p.answers[name] = &answer{}
	}
	return p.answers[name]
}

// run writes to a, which Forget may have let go of meanwhile: the old server's answer is then not kept.
func (p *Prober) run(ctx context.Context, name string, a *answer, f *flight, probe Probe) {
	defer func() {
		p.mu.Lock()
		defer p.mu.Unlock()
		a.running = nil
		close(f.done)
	}()
	ok, err := probe(ctx)

	p.mu.Lock()
	defer p.mu.Unlock()
	f.abandoned = err != nil && ctx.Err() != nil && errors.Is(err, ctx.Err())
	switch {
	case err == nil:
		a.support, a.expires = Unsupported, time.Now().Add(cmp.Or(p.TTL, 10*time.Minute))
		if ok {
			a.support = Supported
		}
		f.support = a.support
	case a.support == Supported:
		f.support = Supported
	default:
		f.err = fmt.Errorf("probing %s: %w", name, err)
	}
}

// Observe notes the release that the server says it runs, in any spelling. When that changes, by an
// upgrade or a rollback, every answer is forgotten and Observe returns true. It ignores "".
func (p *Prober) Observe(release string) (changed bool) {
	if release == "" {
		return false
	}
	p.mu.Lock()
	defer p.mu.Unlock()
	changed = p.release != "" && p.release != release
	if p.release = release; changed {
		p.answers = nil
	}
	return changed
}

// Forget drops every answer. Call it when the server contradicts one.
func (p *Prober) Forget() {
	p.mu.Lock()
	defer p.mu.Unlock()
	p.answers = nil
}
