package instances

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"time"

	"github.com/providerkit/providerkit/providerid"
)

type method string

const (
	methodList  method = "List"
	methodFind  method = "Find"
	methodCount method = "Count"
)

// A readKey is shared by reads of which only one runs at a time.
type readKey struct {
	method method
	node   nodeKey // for Find
}

// findKey leaves out the providerID, so that the search that claims a Node still serves it afterwards.
func findKey(n Node) readKey {
	n.ProviderID = ""
	return readKey{method: methodFind, node: n.key()}
}

// A read is one call to a driver, shared by all who need it.
type read struct {
	key       readKey
	query     Query            // for Find
	claim     string           // for Find: the Node's providerID at the time
	unclaimed map[nodeKey]bool // for List: the unclaimed Nodes that existed when it began

	began     time.Time
	wait      time.Duration // how long after that a caller may wait
	retry     bool          // the last read of this key failed
	busySince time.Time     // when the oldest read then under way began, retries aside

	done  chan struct{} // closed once the fields below are set
	ended time.Time
	vms   *index
	err   error
}

// serves reports whether r, once it has succeeded, answers a question about n.
func (r *read) serves(info *Info, n Node, d demand) bool {
	switch {
	case r == nil, r.began.Before(d.notBefore) && (d.orEnded.IsZero() || !r.ended.After(d.orEnded)):
		return false
	case r.key.method == methodList:
		// A listing from before a Node registered may show the VM that it replaced, under the same name.
		return (info.AlwaysList || !d.proof) && (n.ProviderID != "" || r.unclaimed[n.key()])
	}
	return r.key.method == methodFind && (r.claim == n.ProviderID || (r.claim == "" && !d.proof))
}

// An outcome is what a driver returned.
type outcome struct {
	vms  *index
	size int
	err  error
}

func (r *read) call(ctx context.Context, d Driver, info *Info) (o outcome) {
	defer func() {
		// An SDK that trips over a reply must not take the controller down.
		if p := recover(); p != nil {
			o = outcome{err: fmt.Errorf("the driver panicked in %s: %v", r.key.method, p)}
		}
	}()
	var vms []Instance
	switch r.key.method {
	case methodCount:
		o.size, o.err = d.(Counter).Count(ctx)
		return o
	case methodList:
		vms, o.err = d.List(ctx)
	case methodFind:
		vms, o.err = d.Find(ctx, r.query)
	}
	if o.err == nil {
		o.vms, o.size = newIndex(info, vms), len(vms)
	}
	return o
}

// A driverError keeps a driver's failure from being taken for one of the Inventory's verdicts,
// whatever it wraps.
type driverError struct{ err error }

var verdicts = []error{ErrAbsent, ErrNoMatch, ErrNotManaged, providerid.ErrMalformed}

func (e driverError) Error() string { return e.err.Error() }

func (e driverError) Is(target error) bool {
	return !slices.Contains(verdicts, target) && errors.Is(e.err, target)
}

func (e driverError) As(target any) bool { return errors.As(e.err, target) }
