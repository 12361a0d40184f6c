package instances

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"maps"
	"sync"
	"time"
)

// An endpoint runs, shares and caches the reads of one driver.
type endpoint struct {
	driver Driver
	info   Info
	opts   *Options

	life    context.Context // ends on close
	stop    context.CancelFunc
	workers sync.WaitGroup

	mu      sync.Mutex
	running map[readKey]*read
	cached  map[readKey]*read // the last success of each key
	took    map[method]time.Duration
	size    int
	sized   time.Time
	breaker breaker
	pruned  time.Time
}

func newEndpoint(d Driver, info Info, opts *Options) *endpoint {
	e := &endpoint{
		driver: d, info: info, opts: opts,
		running: map[readKey]*read{}, cached: map[readKey]*read{}, took: map[method]time.Duration{},
		breaker: breaker{base: opts.Backoff, byKey: map[readKey]failure{}},
	}
	e.life, e.stop = context.WithCancel(context.Background())
	return e
}

// usable returns the newest finished read that serves, else one under way, else nil.
func (e *endpoint) usable(n Node, d demand) *read {
	e.mu.Lock()
	defer e.mu.Unlock()
	return e.usableLocked(n, d)
}

func (e *endpoint) usableLocked(n Node, d demand) *read {
	for _, reads := range []map[readKey]*read{e.cached, e.running} {
		list, find := reads[readKey{method: methodList}], reads[findKey(n)]
		listServes, findServes := list.serves(&e.info, n, d), find.serves(&e.info, n, d)
		if findServes && (!listServes || !find.began.Before(list.began)) {
			return find
		}
		if listServes {
			return list
		}
	}
	return nil
}

func (e *endpoint) knownSize() (int, bool) {
	e.mu.Lock()
	defer e.mu.Unlock()
	return e.size, !e.sized.IsZero() && time.Since(e.sized) < sizeMaxAge
}

// canCount reports whether a count is worth trying. If the last one hung, so would a listing.
func (e *endpoint) canCount() bool {
	e.mu.Lock()
	defer e.mu.Unlock()
	_, counter := e.driver.(Counter)
	last := e.breaker.byKey[readKey{method: methodCount}]
	return counter && (!last.recent(time.Now()) || errors.Is(last.err, context.DeadlineExceeded))
}

// listingIsBroken reports whether listings keep failing, so that between tries searches must do.
func (e *endpoint) listingIsBroken() bool {
	e.mu.Lock()
	defer e.mu.Unlock()
	last := e.breaker.byKey[readKey{method: methodList}]
	return last.count >= 3 && time.Now().Before(last.until)
}

// start begins r in the background. It returns instead a read of that key that is under way, or one
// that serves n and that another caller has begun since this one chose r.
func (e *endpoint) start(ctx context.Context, r *read, n Node, d demand) (*read, error) {
	e.mu.Lock()
	defer e.mu.Unlock()
	now := time.Now()
	if e.life.Err() != nil {
		return nil, ErrClosed
	}
	if shared := cmp.Or(e.usableLocked(n, d), e.running[r.key]); shared != nil {
		return shared, nil
	}
	if err := e.breaker.check(r.key, now); err != nil {
		return nil, err
	}
	r.busySince = now
	for _, other := range e.running {
		if other.retry {
			continue
		}
		// Behind a read that hangs, each further Node would wait its turn in vain.
		if !now.Before(other.began.Add(other.wait)) {
			return nil, pending(other, now)
		}
		r.busySince = earlier(r.busySince, other.began)
	}
	e.prune(now)

	r.began, r.done = now, make(chan struct{})
	r.wait, r.retry = e.waitFor(r.key, now), e.breaker.byKey[r.key].recent(now)
	e.running[r.key] = r
	// The read outlives its first caller, and keeps only that context's logger.
	e.workers.Go(func() { e.run(context.WithoutCancel(ctx), r) })
	return r, nil
}

func (e *endpoint) run(ctx context.Context, r *read) {
	timeout := e.opts.Timeout
	if r.key.method == methodList {
		timeout = e.opts.listTimeout()
	}
	ctx, cancel := context.WithTimeout(ctx, timeout)
	defer cancel()
	defer context.AfterFunc(e.life, cancel)()

	// In a goroutine of its own, so that a driver that ignores its context cannot block the key.
	result := make(chan outcome, 1)
	e.workers.Go(func() { result <- r.call(ctx, e.driver, &e.info) })
	var o outcome
	select {
	case o = <-result:
	case <-ctx.Done():
	}
	// A driver that was cut short may have returned what it had so far.
	if ctx.Err() != nil {
		o = outcome{err: fmt.Errorf("%s got no answer within %v: %w", r.key.method, timeout, ctx.Err())}
	}
	if e.opts.OnRead != nil {
		e.opts.OnRead(ReadEvent{Driver: e.info.Name, Method: string(r.key.method), Duration: time.Since(r.began), Err: o.err})
	}
	e.finish(r, o)
}

func (e *endpoint) finish(r *read, o outcome) {
	e.mu.Lock()
	defer e.mu.Unlock()
	defer close(r.done)
	now := time.Now()
	delete(e.running, r.key)
	if o.err != nil {
		r.err = driverError{o.err}
		slow := now.Sub(r.began) >= e.opts.Wait || errors.Is(o.err, context.DeadlineExceeded)
		e.breaker.failed(r.key, failure{err: r.err, slow: slow}, now)
		return
	}
	r.vms, r.ended = o.vms, now
	e.breaker.succeeded(r.key)
	e.cached[r.key], e.took[r.key.method] = r, now.Sub(r.began)
	if r.key.method != methodFind {
		e.size, e.sized = o.size, now
	}
}

// prune drops what is too old to answer anything.
func (e *endpoint) prune(now time.Time) {
	age := max(e.opts.MaxAge, roundLife)
	if now.Sub(e.pruned) < age {
		return
	}
	e.pruned = now
	maps.DeleteFunc(e.cached, func(_ readKey, r *read) bool { return now.Sub(r.ended) > age })
	e.breaker.prune(now)
}

func (e *endpoint) close(ctx context.Context) error {
	e.mu.Lock()
	e.stop()
	clear(e.cached)
	e.mu.Unlock()

	idle := make(chan struct{})
	go func() {
		e.workers.Wait()
		close(idle)
	}()
	var err error
	select {
	case <-idle:
	case <-ctx.Done():
		err = ctx.Err()
	}
	if c, ok := e.driver.(Closer); ok {
		err = errors.Join(err, c.Close(ctx))
	}
	if err != nil {
		return fmt.Errorf("closing %s: %w", e.info.Name, err)
	}
	return nil
}
