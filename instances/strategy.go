package instances

import (
	"context"
	"fmt"
	"slices"
	"time"
)

const (
	// directLimit is how many Nodes are always read one by one.
	directLimit = 16
	// vmsPerFind is how many listed VMs cost about as much as one direct read.
	vmsPerFind = 50
	// sizeMaxAge is how long a platform's size is trusted. It steers cost only.
	sizeMaxAge = 10 * time.Minute
)

// answer gets one endpoint's reply from its cache, from a read under way or from a new read.
// It also returns when that read began.
func (inv *Inventory) answer(ctx context.Context, t target, n Node, d demand) (reply, time.Time) {
	for {
		r := t.usable(n, d)
		var err error
		if r == nil {
			r, err = inv.startRead(ctx, t, n, d)
		}
		if err == nil {
			err = r.await(ctx, d.deadline(r, &inv.opts))
			if err != nil && r.key.method == methodCount && !t.canCount() {
				continue
			}
		}
		if err != nil {
			return reply{info: &t.info, err: fmt.Errorf("%s: %w", t.info.Name, err)}, time.Time{}
		}
		// Otherwise it was a count, or a read too old for this question that had to end first.
		if r.serves(&t.info, n, d) {
			return reply{info: &t.info, query: t.query, candidates: r.vms.candidates(t.query)}, r.began
		}
	}
}

// startRead starts the cheapest read that leads to an answer for n and for the Nodes that will follow it.
func (inv *Inventory) startRead(ctx context.Context, t target, n Node, d demand) (*read, error) {
	var nodes []Node
	if t.info.AlwaysList || !d.proof {
		nodes = inv.opts.Nodes()
	}
	switch inv.method(t, n, d, nodes) {
	case methodCount:
		return t.start(ctx, &read{key: readKey{method: methodCount}}, n, d)
	case methodList:
		known := make(map[nodeKey]bool)
		for _, other := range append(slices.Clip(nodes), n) {
			if other.ProviderID == "" {
				known[other.key()] = true
			}
		}
		return t.start(ctx, &read{key: readKey{method: methodList}, unclaimed: known}, n, d)
	}
	return t.start(ctx, &read{key: findKey(n), query: t.query, claim: n.ProviderID}, n, d)
}

func (inv *Inventory) method(t target, n Node, d demand, nodes []Node) method {
	if t.info.AlwaysList {
		return methodList
	}
	if t.listingIsBroken() {
		return methodFind
	}
	wanted := 0
	for _, other := range nodes {
		if sameLoop(n, other) && inv.routesTo(other, t.endpoint) && t.usable(other, d) == nil {
			wanted++
		}
	}
	size, known := t.knownSize()
	return chooseMethod(wanted, size, known, t.canCount())
}

func chooseMethod(wanted, size int, sizeKnown, canCount bool) method {
	switch {
	case wanted <= directLimit, sizeKnown && wanted*vmsPerFind < size:
		return methodFind
	case !sizeKnown && canCount:
		return methodCount
	}
	return methodList
}

// sameLoop reports whether a question about n foretells one about other. Upstream has three loops:
// over the Nodes to initialise, over those not Ready, and over all that are initialised.
func sameLoop(n, other Node) bool {
	return n.Initializing == other.Initializing && (n.Initializing || n.Ready || !other.Ready)
}

func (inv *Inventory) routesTo(n Node, e *endpoint) bool {
	targets, _ := inv.route(n)
	return slices.ContainsFunc(targets, func(t target) bool { return t.endpoint == e })
}
