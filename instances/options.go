package instances

import (
	"cmp"
	"fmt"
	"math"
	"time"
)

// Never is a delay that does not end.
const Never time.Duration = math.MaxInt64

// Options tunes an [Inventory]. The zero value works, and a zero field takes its default.
type Options struct {
	// Nodes returns the cluster's Nodes from a local cache. It lets the Inventory read in bulk
	// and find witnesses; without it, every read is direct and no miss has a witness.
	// It is called often, so it should be cheap. The Inventory never modifies the result.
	Nodes func() []Node
	// Select narrows the Nodes that a driver serves. If nil, it serves all.
	// Before a deletion, every driver that the providerID allows is searched all the same.
	Select func(Driver, Node) bool
	// OnRead is told of each read of a platform, for metrics. It must not block.
	OnRead func(ReadEvent)

	// MaxAge is the age of the oldest answer given: 60 s. For a Node that is not Ready it is a
	// quarter of that, and while a VM is missing or has no address yet, a twentieth.
	// A read too slow for that still serves for up to a quarter of MaxAge after it ends.
	MaxAge time.Duration
	// Wait is how long a caller waits for a read before it gets [ErrPending]: 5 s. It stretches,
	// up to six times over, for an endpoint's first listing and to twice what its last read took.
	// With several drivers it stretches only for a Node that is Ready and initialised, or whose
	// last call gave up on an answer that has since expired, so that one platform cannot hold up another.
	Wait time.Duration
	// Timeout ends a direct read: 30 s. A listing gets four times as long.
	Timeout time.Duration
	// Backoff is how long an endpoint fails at once after a failed read: 1 s, doubling to 16 times that.
	Backoff time.Duration

	// ProofInterval separates the two proofs of absence that deletion takes: 10 s.
	ProofInterval time.Duration
	// MinNodeAge keeps a new Node while an eventually consistent platform catches up: 2 min.
	MinNodeAge time.Duration
	// UnwitnessedDelay is how long a miss must last if no other Node can be its witness: 30 min, or [Never].
	UnwitnessedDelay time.Duration
	// DeleteUnclaimedAfter, if set, deletes a Node that has no providerID and is not Ready once it
	// has matched no VM for this long. A miss by name is no proof, so this can delete a living Node.
	DeleteUnclaimedAfter time.Duration
}

// A ReadEvent describes one finished read of a platform.
type ReadEvent struct {
	Driver   string // its Info.Name
	Method   string // "List", "Find" or "Count"
	Duration time.Duration
	Err      error
}

func (o Options) withDefaults() (Options, error) {
	for _, f := range []struct {
		name     string
		value    *time.Duration
		fallback time.Duration
	}{
		{"MaxAge", &o.MaxAge, time.Minute},
		{"Wait", &o.Wait, 5 * time.Second},
		{"Timeout", &o.Timeout, 30 * time.Second},
		{"Backoff", &o.Backoff, time.Second},
		{"ProofInterval", &o.ProofInterval, 10 * time.Second},
		{"MinNodeAge", &o.MinNodeAge, 2 * time.Minute},
		{"UnwitnessedDelay", &o.UnwitnessedDelay, 30 * time.Minute},
		{"DeleteUnclaimedAfter", &o.DeleteUnclaimedAfter, 0},
	} {
		if *f.value < 0 {
			return o, fmt.Errorf("option %s is negative: %v", f.name, *f.value)
		}
		// Ten years is for ever, and leaves room to multiply.
		*f.value = min(cmp.Or(*f.value, f.fallback), forever)
	}
	if o.DeleteUnclaimedAfter == forever {
		o.DeleteUnclaimedAfter = 0
	}
	if o.Nodes == nil {
		o.Nodes = func() []Node { return nil }
	}
	return o, nil
}

const forever = 10 * 365 * 24 * time.Hour

// maxAge is short for a Node that is not Ready, so that its VM's end is noticed within the minute.
func (o *Options) maxAge(n Node) time.Duration {
	if n.Ready {
		return o.MaxAge
	}
	return o.MaxAge / 4
}

func (o *Options) listTimeout() time.Duration { return 4 * o.Timeout }

func (o *Options) retryAge() time.Duration { return o.MaxAge / 20 }
