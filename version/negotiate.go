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

// HighestCommon is [Negotiate] for a server that announces its highest version, and serves the
// earlier ones with the same first number.
func HighestCommon(client []Version, announced Version) (Version, error) {
	var best Version
	for _, v := range client {
		if compareNumbers(v.major(), announced.major()) == 0 && v.Compare(announced) <= 0 && v.Compare(best) > 0 {
			best = v
		}
	}
	if best.IsZero() {
		return best, fmt.Errorf("%w: the server has up to %s, and the client %v", ErrNoCommonVersion, announced, client)
	}
	return best, nil
}
