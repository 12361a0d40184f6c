// Package reach holds what the ways to etcd share.
package reach

import (
	"context"
	"errors"
	"fmt"
	"time"
)

// headStart is how long one route has to itself, so that a hung one delays a call but does not fail it.
const headStart = 500 * time.Millisecond

// First tries routes in order, starting the next when one fails or is slow, and returns the first
// success. It then cancels the rest, and hands any other success to discard, which may be nil.
// It returns when ctx ends even if try does not.
func First[Route, T any](ctx context.Context, routes []Route, try func(context.Context, Route) (T, error), discard func(T)) (T, error) {
	type answer struct {
		value T
		err   error
	}
	var zero T
	if len(routes) == 0 {
		return zero, errors.New("there is no address to try")
	}
	ctx, cancel := context.WithCancel(ctx)
	defer cancel()
	answers, returned := make(chan answer), make(chan struct{})
	defer close(returned)

	var errs error
	for started, ended := 0, 0; ended < len(routes); {
		var slow <-chan time.Time
		if started < len(routes) {
			go func(route Route) {
				value, err := try(ctx, route)
				if err != nil {
					err = fmt.Errorf("%v: %w", route, err)
				}
				select {
				case answers <- answer{value, err}:
				case <-returned:
					if err == nil && discard != nil {
						discard(value)
					}
				}
			}(routes[started])
			started++
			slow = time.After(headStart)
		}
		select {
		case a := <-answers:
			if a.err == nil {
				return a.value, nil
			}
			ended++
			errs = join(errs, a.err)
		case <-slow:
		case <-ctx.Done():
			return zero, join(errs, fmt.Errorf("no answer from %v: %w", routes[:started], ctx.Err()))
		}
	}
	return zero, errs
}

// join keeps to one line, for conditions and events.
func join(errs, err error) error {
	if errs == nil {
		return err
	}
	return fmt.Errorf("%w; %w", errs, err)
}
