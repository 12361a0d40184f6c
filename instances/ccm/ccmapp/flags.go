package ccmapp

import (
	"errors"
	"time"

	"github.com/spf13/pflag"

	"github.com/providerkit/providerkit/instances"
	"github.com/providerkit/providerkit/instances/ccm"
)

func addFlags(fs *pflag.FlagSet, o *ccm.Options) {
	fs.BoolVar(&o.SkipNodeDeletion, "skip-node-deletion", false, "Record an event in place of deleting a Node whose VM is gone.")
	fs.BoolVar(&o.SyncTopology, "sync-topology", false, "Keep zone and region labels true after a VM migrates.")

	inv := &o.Inventory
	fs.Var((*delay)(&inv.MaxAge), "instance-max-age", "The age of the oldest answer about a VM. (default 1m)")
	fs.Var((*delay)(&inv.Wait), "platform-wait", "How long a controller waits for a platform before it moves on. (default 5s)")
	fs.Var((*delay)(&inv.Timeout), "platform-timeout", "When a direct read of a platform is given up. A listing gets four times as long. (default 30s)")
	fs.Var((*delay)(&inv.ProofInterval), "proof-interval", "The time between the two proofs that a VM is gone. (default 10s)")
	fs.Var((*delay)(&inv.MinNodeAge), "min-node-age", "No younger Node is deleted. (default 2m)")
	fs.Var((*delay)(&inv.UnwitnessedDelay), "unwitnessed-delay",
		"Delete a Node whose VM has been missing this long though nothing shows that the account can see its scope. It may be alive. (default never)")
	fs.Var((*delay)(&inv.DeleteUnclaimedAfter), "delete-unclaimed-after",
		"Delete a Node that is not Ready, has no providerID and has matched no VM for this long. It may be alive. (default never)")
}

// A delay is a duration flag that also takes "never".
type delay time.Duration

func (d *delay) Type() string { return "duration" }

func (d *delay) String() string {
	switch time.Duration(*d) {
	case 0:
		return ""
	case instances.Never:
		return "never"
	}
	return time.Duration(*d).String()
}

func (d *delay) Set(text string) error {
	if text == "never" {
		*d = delay(instances.Never)
		return nil
	}
	value, err := time.ParseDuration(text)
	if err == nil && value <= 0 {
		// The options read zero as "the default", which is not what someone who types 0s means.
		err = errors.New(`want a positive duration, or "never"`)
	}
	*d = delay(value)
	return err
}
