package instances

import (
	"cmp"
	"fmt"
	"reflect"
	"slices"
	"strings"

	"github.com/providerkit/providerkit/netconfig"
)

// A Match is the VM found for a Node.
type Match struct {
	Instance Instance
	Driver   string // its Info.Name
	Evidence Evidence
}

func (m Match) String() string {
	return fmt.Sprintf("%q (%s at %s, by %s)", m.Instance.Name, m.Instance.Ref, m.Driver, m.Evidence)
}

// Evidence is what ties a VM to a Node.
type Evidence string

// The kinds of evidence, strongest first.
const (
	ByProviderID Evidence = "providerID"
	BySystemUUID Evidence = "system UUID"
	ByRef        Evidence = "last known reference" // only while the VM's identity cannot be read
	ByName       Evidence = "name"                 // only for a Node with no providerID
)

var ranks = []Evidence{ByProviderID, BySystemUUID, ByRef, ByName}

// A reply is what one driver said to a query.
type reply struct {
	info       *Info
	query      Query
	candidates []*Instance
	err        error
}

// decide picks the Node's VM from the replies of every driver that could hold it.
// The error is ErrNoMatch only if all of them answered and nothing is in doubt.
func decide(n Node, replies []reply) (Match, error) {
	byEvidence := map[Evidence][]Match{}
	var failure, doubt error
	for _, r := range replies {
		failure = cmp.Or(failure, r.err)
		for _, in := range r.candidates {
			evidence, why := weigh(r.info, r.query, in)
			switch {
			case evidence != "":
				byEvidence[evidence] = append(byEvidence[evidence], Match{Instance: in.clone(), Driver: r.info.Name, Evidence: evidence})
			case why != "":
				doubt = fmt.Errorf("%w: %q (%s at %s) %s", ErrInconclusive, in.Name, in.Ref, r.info.Name, why)
			}
		}
	}
	for _, evidence := range ranks {
		matches := resolveClones(n, distinct(byEvidence[evidence]))
		switch {
		case len(matches) == 0:
			continue
		case len(matches) > 1:
			return Match{}, &AmbiguousError{Matches: matches}
		case evidence == ByName && cmp.Or(failure, doubt) != nil && !holdsAddressOf(n, matches[0].Instance):
			// A claim is for good, and what could not be read may be a VM of the same name.
			return Match{}, fmt.Errorf("%s may not be the only match: %w", matches[0], cmp.Or(failure, doubt))
		case evidence == BySystemUUID && mayBeATwin(n, matches[0].Instance):
			return Match{}, fmt.Errorf("%w: %s has neither the Node's providerID, name nor address, so it may be a clone", ErrInconclusive, matches[0])
		}
		return matches[0], nil
	}
	return Match{}, cmp.Or(failure, doubt, ErrNoMatch)
}

// weigh returns the evidence that in is the VM asked for or, failing that, why it cannot be ruled out.
func weigh(info *Info, q Query, in *Instance) (evidence Evidence, doubt string) {
	claimed, readable := q.Key != "", !in.ProviderID.IsZero()
	knowsUUIDs := !q.SystemUUID.IsZero() && len(in.SystemUUIDs) > 0
	sameUUID := slices.ContainsFunc(in.SystemUUIDs, q.SystemUUID.Matches)
	successor := info.ReusedIDs && knowsUUIDs && !sameUUID
	switch {
	case claimed && slices.Contains(info.keys(in), q.Key) && !successor:
		return ByProviderID, ""
	case sameUUID && (info.ComparableUUID || !claimed):
		return BySystemUUID, ""
	case !readable && q.Ref != "" && in.Ref == q.Ref:
		return ByRef, ""
	case !hasName(in, q.Name):
		return "", ""
	case !readable:
		return "", "could be the Node's VM, and its identity cannot be read"
	case !claimed && (!info.ComparableUUID || !knowsUUIDs):
		return ByName, ""
	case info.IdentityCanChange:
		return "", "has the Node's name and another identity, which a failover could have given it"
	}
	return "", ""
}

func hasName(in *Instance, name string) bool {
	return name != "" && slices.ContainsFunc(in.names(), func(s string) bool { return strings.EqualFold(s, name) })
}

// distinct drops each match that is an earlier one in every detail: two accounts on one endpoint may see the same VM.
func distinct(matches []Match) []Match {
	var kept []Match
	for _, m := range matches {
		if !slices.ContainsFunc(kept, func(k Match) bool { return reflect.DeepEqual(k.Instance, m.Instance) }) {
			kept = append(kept, m)
		}
	}
	return kept
}

// resolveClones settles a tie between a VM and its recorded copies: for the one with the Node's
// name if only one has it, else for the copy, since a template or a failed site is the source.
func resolveClones(n Node, matches []Match) []Match {
	if len(matches) < 2 {
		return matches
	}
	copied := func(from, to Match) bool {
		return from.Driver == to.Driver && to.Instance.ClonedFrom != "" && to.Instance.ClonedFrom == from.Instance.Ref
	}
	var named, leaves []Match
	related := true
	for _, m := range matches {
		isSource := slices.ContainsFunc(matches, func(o Match) bool { return copied(m, o) })
		isCopy := slices.ContainsFunc(matches, func(o Match) bool { return copied(o, m) })
		related = related && (isSource || isCopy)
		if !isSource {
			leaves = append(leaves, m)
		}
		if hasName(&m.Instance, n.Name) {
			named = append(named, m)
		}
	}
	switch {
	case related && len(named) == 1:
		return named
	case related && len(leaves) == 1:
		return leaves
	}
	return matches
}

// mayBeATwin reports whether in could be a copy that outlived the VM of n, whose addresses n must not take.
func mayBeATwin(n Node, in Instance) bool {
	return n.ProviderID != "" && !n.Ready && len(n.Addresses) > 0 && !hasName(&in, n.Name) && !holdsAddressOf(n, in)
}

func holdsAddressOf(n Node, in Instance) bool {
	for _, nic := range in.NICs {
		for _, a := range nic.Addresses {
			onNode := slices.ContainsFunc(n.Addresses, func(have netconfig.NodeAddress) bool { return have.IP == a.IP })
			if onNode || slices.Contains(n.NodeIPs, a.IP) {
				return true
			}
		}
	}
	return false
}

// keys returns the keys of every providerID that in answers to.
func (info *Info) keys(in *Instance) []string {
	if in.ProviderID.IsZero() {
		return in.Aliases
	}
	key, err := info.Key(in.ProviderID)
	if err != nil {
		return in.Aliases
	}
	return append([]string{key}, in.Aliases...)
}
