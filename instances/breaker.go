package instances

import (
	"fmt"
	"maps"
	"time"
)

const (
	// retryWindow is how long past its backoff a failed read still makes the next one a retry.
	retryWindow = time.Minute
	// failureMemory is how long it makes the next failure a repeat. It spans upstream's refresh passes.
	failureMemory = 20 * time.Minute
)

// A breaker makes a failing endpoint fail at once.
//
// A read's first failure pauses the whole endpoint. Its repeats pause only itself, so that one VM
// that the platform cannot serve does not starve the others.
type breaker struct {
	base  time.Duration
	all   failure
	byKey map[readKey]failure
}

type failure struct {
	err   error
	slow  bool // it kept its callers waiting, so the next try is not worth a long wait
	count int
	until time.Time
}

func (f failure) again(next failure, now time.Time, base time.Duration) failure {
	next.count, next.until = f.count+1, now.Add(base<<min(f.count, 4))
	return next
}

func (f failure) recent(now time.Time) bool { return f.err != nil && now.Sub(f.until) <= retryWindow }

// check returns the failure that still stands against a read, if any.
func (b *breaker) check(key readKey, now time.Time) error {
	for _, f := range []failure{b.byKey[key], b.all} {
		if now.Before(f.until) {
			return fmt.Errorf("backing off: %w", f.err)
		}
	}
	return nil
}

func (b *breaker) failed(key readKey, f failure, now time.Time) {
	own, failedBefore := b.byKey[key]
	// An old failure marks a bad VM, unless the endpoint has kept failing since.
	repeat := own.recent(now) || (failedBefore && b.all.count <= 1)
	b.byKey[key] = own.again(f, now, b.base)
	// A count steers cost only, so the listing that replaces it is not held up.
	if !repeat && key.method != methodCount && !now.Before(b.all.until) {
		b.all = b.all.again(f, now, b.base)
	}
}

func (b *breaker) succeeded(key readKey) {
	delete(b.byKey, key)
	b.all = failure{}
}

func (b *breaker) prune(now time.Time) {
	maps.DeleteFunc(b.byKey, func(_ readKey, f failure) bool { return now.Sub(f.until) > failureMemory })
}
