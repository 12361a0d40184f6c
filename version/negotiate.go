package version

import (
	"context"
	"errors"
	"fmt"
	"slices"
)

// ErrNoCommonVersion means that the server said no to every version that the client speaks.
var ErrNoCommonVersion = errors.New("no API version in common")

// Negotiate returns the highest of the client's versions that the server serves. It asks serves
// about each, from the highest down, and stops at the first error: an outage never picks a lower one.
// To remember the answers, have serves call [Prober.Check].
func Negotiate(ctx context.Context, client []Version, serves func(context.Context, Version) (Support, error)) (Version, error) {
	for _, v := range slices.Backward(slices.SortedStableFunc(slices.Values(client), Version.Compare)) {
		switch support, err := serves(ctx, v); {
		case err != nil:
			return Version{}, fmt.Errorf("negotiating API %s: %w", v, err)
		case support == Supported:
			return v, nil
		case support != Unsupported:
			return Version{}, fmt.Errorf("negotiating API %s: cannot tell whether it is served", v)
		}
	}
	return Version{}, fmt.Errorf("%w: the server has none of %v", ErrNoCommonVersion, client)
}
