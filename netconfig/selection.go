package netconfig

import (
	"errors"
	"fmt"
	"net/netip"
	"strings"
)

// ErrNoAddress means that a machine's addresses cannot serve its Node yet. The Node should keep those it has.
var ErrNoAddress = errors.New("no usable address")

// Role is the type of a Node address, spelled as Kubernetes does.
type Role string

// The roles.
const (
	Internal Role = "InternalIP"
	External Role = "ExternalIP"
)

// A NodeAddress is an IP address in a role.
type NodeAddress struct {
	Role Role
	IP   netip.Addr
}

// Hints is what the Node already says about its addresses.
type Hints struct {
	// NodeIPs is the kubelet's --node-ip. Each must be on the machine, and is kept unless excluded.
	NodeIPs []netip.Addr
	// Current is the Node's present addresses, in order.
	Current []NodeAddress
}

// A Selection is the outcome of [Policy.Select].
type Selection struct {
	// Addresses are ordered by family, then internal before external, then best first.
	Addresses []NodeAddress
	// Decisions has one entry for each address that the machine reported, in device order.
	Decisions []Decision
	// Unmatched has a sentence for each rule whose CIDRs and networks match no usable address.
	Unmatched []string
}

// A Decision says why one address was kept or dropped.
type Decision struct {
	IP      netip.Addr
	Network string
	Roles   []Role // empty if it was dropped
	Reason  string
}

func (d Decision) String() string {
	if len(d.Roles) == 0 {
		return fmt.Sprintf("%s dropped: %s", d.IP, d.Reason)
	}
	return fmt.Sprintf("%s kept as %v: %s", d.IP, d.Roles, d.Reason)
}

// refuse empties s, and returns an error that says what was wanted and what became of each address.
func (s Selection) refuse(nics []NIC, wanted string) (Selection, error) {
	s.Addresses = nil
	var lines []string
	for _, nic := range nics {
		if nic.Ignored != "" && len(nic.Addresses) == 0 {
			lines = append(lines, fmt.Sprintf("the NIC on %q gives none: %s", nic.Network, nic.Ignored))
		}
	}
	for _, d := range s.Decisions {
		lines = append(lines, d.String())
	}
	if len(s.Decisions) == 0 {
		lines = append(lines, "the machine reports none; is its guest agent running?")
	}
	return s, fmt.Errorf("%w%s: %s", ErrNoAddress, wanted, strings.Join(lines, "; "))
}
