package netconfig

import (
	"errors"
	"fmt"
	"net/netip"
	"slices"
	"strings"

	"go4.org/netipx"

	"github.com/providerkit/providerkit/internal/iprange"
)

// A Policy declares which of a machine's addresses its Node gets. Under the zero Policy, every
// usable address is internal, but for those that the platform calls public, and IPv4 comes first.
type Policy struct {
	// Families lists the families to publish, in order. Empty means IPv4, then IPv6.
	Families []Family
	// RequireAllFamilies makes a listed family with no address an error.
	RequireAllFamilies bool

	// Exclude lists addresses, CIDRs and ranges ("a-b") that are never published.
	Exclude []string

	Internal, External Rule
	Unmatched          Unmatched
}

// A Rule chooses the addresses of one [Role].
type Rule struct {
	// An address matches if it is in one of the CIDRs or, failing that, on one of the Networks
	// (in any letter case). An earlier entry outranks a later one.
	CIDRs    []netip.Prefix
	Networks []string

	// Exclude lists addresses, CIDRs and ranges that never get this role.
	Exclude []string

	// OnePerFamily keeps only the best address of each family.
	OnePerFamily bool
}

// Unmatched says what becomes of the addresses that neither [Rule] matches. Each family is judged alone.
type Unmatched uint8

// The choices. The first is the default.
const (
	// UnmatchedInternal makes them internal, unless the internal rule has CIDRs or networks.
	UnmatchedInternal Unmatched = iota
	// UnmatchedExternal does the same, then makes external all that did not become internal.
	UnmatchedExternal
	// UnmatchedBoth drops them if a rule matched some address. If none did they are internal,
	// and the best is external too unless the machine has a public address.
	UnmatchedBoth
)

// Validate reports every fault in p, each with its field.
func (p Policy) Validate() error {
	_, err := p.compile()
	return err
}

// compiled is a Policy with its exclusions parsed.
type compiled struct {
	Policy
	exclude exclusions
	rules   map[Role]rule
}

type rule struct {
	Rule
	exclude exclusions
}

func (p Policy) compile() (compiled, error) {
	var errs []error
	parse := func(field string, entries []string) (list exclusions) {
		for i, text := range entries {
			r, err := iprange.Parse(text)
			if err != nil {
				errs = append(errs, fmt.Errorf("%s[%d]: %w", field, i, err))
			}
			list = append(list, exclusion{text: strings.TrimSpace(text), addrs: r})
		}
		return list
	}
	compileRule := func(field string, r Rule) rule {
		for i, cidr := range r.CIDRs {
			if !cidr.IsValid() {
				errs = append(errs, fmt.Errorf("%s.CIDRs[%d]: not a valid CIDR", field, i))
			}
		}
		return rule{Rule: r, exclude: parse(field+".Exclude", r.Exclude)}
	}
	for i, f := range p.Families {
		if (f != IPv4 && f != IPv6) || slices.Index(p.Families, f) != i {
			errs = append(errs, fmt.Errorf("%s[%d]: %v is unknown or listed twice", "Families", i, f))
		}
	}
	if p.Unmatched > UnmatchedBoth {
		errs = append(errs, fmt.Errorf("%s: %d is unknown", "Unmatched", p.Unmatched))
	}
	c := compiled{Policy: p, exclude: parse("Exclude", p.Exclude), rules: map[Role]rule{
		Internal: compileRule("Internal", p.Internal),
		External: compileRule("External", p.External),
	}}
	if len(p.Families) == 0 {
		c.Families, c.RequireAllFamilies = []Family{IPv4, IPv6}, false
	}
	return c, errors.Join(errs...)
}

func (r Rule) selects() bool { return len(r.CIDRs)+len(r.Networks) > 0 }

// match returns the rank of the first entry that matches, and how it does; how is "" if none.
func (r Rule) match(ip netip.Addr, network string) (rank int, how string) {
	for i, cidr := range r.CIDRs {
		if cidr.Contains(ip) {
			return i, "it is in " + cidr.String()
		}
	}
	for i, name := range r.Networks {
		if strings.EqualFold(name, network) {
			return len(r.CIDRs) + i, fmt.Sprintf("it is on network %q", name)
		}
	}
	return 0, ""
}

type exclusion struct {
	text  string
	addrs netipx.IPRange
}

type exclusions []exclusion

// covering returns the entry that excludes ip, or "".
func (list exclusions) covering(ip netip.Addr) string {
	for _, e := range list {
		if e.addrs.Contains(ip) {
			return e.text
		}
	}
	return ""
}
