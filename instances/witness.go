package instances

import (
	"cmp"
	"context"
	"errors"
	"slices"
	"time"

	"github.com/providerkit/providerkit/internal/order"
)

// witnessTries bounds the Nodes tried as witness in one round.
const witnessTries = 4

// A peer is another claimed Node that shares an endpoint with the one being judged.
type peer struct {
	Node
	record
	endpoint *endpoint
}

// corroborate asks whether the platform's word that the VM of n is missing can be believed.
// It returns a hold if a Ready Node is missing too, and else whether a witness was found.
//
// The Ready Nodes must have been seen after since. The search to back up began at searched.
func (inv *Inventory) corroborate(ctx context.Context, n Node, c caller, since, searched time.Time) (bool, error) {
	peers := inv.peers(n)
	if err := inv.checkReady(ctx, slices.Clone(peers), c, since, searched); err != nil {
		return false, err
	}
	// That check has just placed the Ready ones.
	for _, p := range peers {
		p.record = inv.memory.get(p.Node)
	}
	home := inv.memory.get(n).place
	candidates := witnesses(peers, home)
	var unread error
	for _, p := range candidates[:min(len(candidates), witnessTries)] {
		m, _, err := inv.ask(ctx, p.Node, demand{caller: c, notBefore: searched, proof: true})
		if err == nil && m.Evidence != ByRef && home.holds(place{driver: m.Driver, scope: m.Instance.Scope}) {
			return true, nil
		}
		if err = judgePeer(p, err); err != nil && (p.Ready || errors.Is(err, ErrPending)) {
			return false, err
		}
		unread = cmp.Or(unread, err)
	}
	return false, unread
}

// checkReady looks for the VMs of the Ready peers. A Ready Node has a VM, so one that the platform
// cannot find shows that the account sees only some.
func (inv *Inventory) checkReady(ctx context.Context, peers []*peer, c caller, since, searched time.Time) error {
	ready := slices.DeleteFunc(peers, func(p *peer) bool { return !p.Ready })
	slices.SortStableFunc(ready, func(a, b *peer) int { return order.TrueFirst(a.missing, b.missing) })
	recent := demand{caller: c, notBefore: since}
	// The limit leaves time to search for the whole sample, however slowly the platform answers.
	if limit := searched.Add(-inv.opts.MaxAge - directLimit*inv.opts.Timeout); since.Before(limit) {
		recent.notBefore = limit
	}
	for i, p := range ready {
		if !p.needsCheck(recent, i < directLimit) {
			continue
		}
		err := ErrNoMatch
		if !p.missing {
			_, _, err = inv.ask(ctx, p.Node, recent)
		}
		if errors.Is(err, ErrNoMatch) {
			_, _, err = inv.ask(ctx, p.Node, demand{caller: c, notBefore: searched, proof: true})
		}
		if err := judgePeer(p, err); err != nil {
			return err
		}
	}
	return nil
}

// needsCheck reports whether a read that meets d could tell anything new of p. One is begun only for
// a peer in the sample, which has to do where the platform is too large to list.
func (p *peer) needsCheck(d demand, sampled bool) bool {
	if p.missing {
		return true
	}
	if r := p.endpoint.usable(p.Node, d); r != nil {
		return p.seen.Before(r.began)
	}
	// A slow platform's first searches have left the cache before its last ones end.
	return sampled && p.seen.Before(d.notBefore)
}

// judgePeer returns what the outcome of a peer's lookup means for the proof under way.
func judgePeer(p *peer, err error) error {
	ambiguous := errors.As(err, new(*AmbiguousError))
	switch {
	case errors.Is(err, ErrNoMatch) && p.Ready:
		return held(HoldReadyNodeMissing, "its VM was not found, but neither was that of the Ready Node %q; check the account's permissions and the configured scopes", p.Name)
	case ambiguous, errors.Is(err, ErrNoMatch), errors.Is(err, ErrInconclusive), errors.Is(err, ErrNotManaged):
		return nil
	}
	return err
}

// peers lists the peers of n by name, so that a round that spans calls asks about the same ones.
func (inv *Inventory) peers(n Node) []*peer {
	targets, _ := inv.route(n)
	var peers []*peer
	for _, other := range inv.opts.Nodes() {
		if other.Name == n.Name || other.ProviderID == "" {
			continue
		}
		if i := slices.IndexFunc(targets, func(t target) bool { return inv.routesTo(other, t.endpoint) }); i >= 0 {
			peers = append(peers, &peer{Node: other, record: inv.memory.get(other), endpoint: targets[i].endpoint})
		}
	}
	slices.SortFunc(peers, func(a, b *peer) int { return cmp.Compare(a.Name, b.Name) })
	return peers
}

// witnesses returns the peers whose VMs could be in home's scope, the likeliest to be found first.
func witnesses(peers []*peer, home place) []*peer {
	peers = slices.DeleteFunc(peers, func(p *peer) bool {
		return p.missing || (p.place.driver != "" && !home.holds(p.place))
	})
	slices.SortStableFunc(peers, func(a, b *peer) int {
		return cmp.Or(order.TrueFirst(a.place.driver != "", b.place.driver != ""), order.TrueFirst(a.Ready, b.Ready))
	})
	return peers
}

// holds reports whether other is in p's scope. An unknown place holds every other.
func (p place) holds(other place) bool {
	return p.driver == "" || (p.driver == other.driver && p.scope == other.scope)
}
