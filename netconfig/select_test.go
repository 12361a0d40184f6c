package netconfig

import (
	"errors"
	"math/rand/v2"
	"net/netip"
	"slices"
	"strings"
	"testing"
)

// seen builds a NIC from addresses, each with an optional mark: "=" assigned, "+" secondary, "^" public.
func seen(network string, addrs ...string) NIC {
	nic := NIC{Network: network}
	for _, s := range addrs {
		a := Address{IP: netip.MustParseAddr(strings.TrimLeft(s, "=+^")), Secondary: s[0] == '+', Public: s[0] == '^'}
		if s[0] == '=' {
			a.Origin = Assigned
		}
		nic.Addresses = append(nic.Addresses, a)
	}
	return nic
}

// onNode reads a list such as "I:192.0.2.1 E:192.0.2.2".
func onNode(list string) (addrs []NodeAddress) {
	for s := range strings.FieldsSeq(list) {
		addrs = append(addrs, NodeAddress{map[byte]Role{'I': Internal, 'E': External}[s[0]], netip.MustParseAddr(s[2:])})
	}
	return addrs
}

func inCIDRs(cidrs ...string) (r Rule) {
	for _, c := range cidrs {
		r.CIDRs = append(r.CIDRs, netip.MustParsePrefix(c))
	}
	return r
}

func kubeletIP(ip string) Hints { return Hints{NodeIPs: []netip.Addr{netip.MustParseAddr(ip)}} }

func TestSelect(t *testing.T) {
	one := Rule{OnePerFamily: true}
	two := []NIC{seen("a", "198.51.100.5"), seen("b", "192.0.2.9", "192.0.2.3")}
	for name, c := range map[string]struct {
		policy Policy
		nics   []NIC
		hints  Hints
		want   string
	}{
		"device order, then the lowest": {nics: two, want: "I:198.51.100.5 I:192.0.2.3 I:192.0.2.9"},
		"those on the Node win among equals": {
			nics: two, hints: Hints{Current: onNode("I:203.0.113.1 I:192.0.2.9")},
			want: "I:192.0.2.9 I:198.51.100.5 I:192.0.2.3",
		},
		"assigned before a learned virtual IP": {
			nics: []NIC{seen("a", "192.0.2.10", "=192.0.2.21")}, want: "I:192.0.2.21 I:192.0.2.10",
		},
		"the Node's first address stays while the machine holds it": {
			policy: Policy{Internal: one}, nics: []NIC{seen("a", "192.0.2.10", "=192.0.2.21")},
			hints: Hints{Current: onNode("I:192.0.2.10")}, want: "I:192.0.2.10",
		},
		"primary before secondary": {nics: []NIC{seen("a", "+192.0.2.1", "192.0.2.2")}, want: "I:192.0.2.2 I:192.0.2.1"},
		"one address a family drops EUI-64 and link-local": {
			policy: Policy{Internal: one},
			nics:   []NIC{seen("a", "2001:db8::200:5eff:fe00:5301", "fe80::1", "2001:db8:1::c")}, want: "I:2001:db8:1::c",
		},
		"family order": {
			policy: Policy{Families: []Family{IPv6, IPv4}}, nics: []NIC{seen("a", "::ffff:192.0.2.1", "2001:db8::1")},
			want: "I:2001:db8::1 I:192.0.2.1",
		},
		"exclusion by address, CIDR and range": {
			policy: Policy{Exclude: []string{"192.0.2.1", "192.0.2.2/31", "192.0.2.4-192.0.2.5"}},
			nics:   []NIC{seen("a", "192.0.2.1", "192.0.2.3", "192.0.2.5", "192.0.2.6")}, want: "I:192.0.2.6",
		},
		"an address reported twice is kept once": {nics: []NIC{seen("a", "192.0.2.1"), seen("b", "192.0.2.1")}, want: "I:192.0.2.1"},
		"earlier CIDRs win": {
			policy: Policy{Internal: inCIDRs("192.0.2.8/29", "192.0.2.0/24")}, nics: two, want: "I:192.0.2.9 I:192.0.2.3",
		},
		"networks match in any case": {
			policy: Policy{External: Rule{Networks: []string{"A"}}}, nics: two, want: "I:192.0.2.3 I:192.0.2.9 E:198.51.100.5",
		},
		"the kubelet's IP wins over rules and families": {
			policy: Policy{Families: []Family{IPv6}, Internal: inCIDRs("198.51.100.0/24")}, nics: two,
			hints: kubeletIP("192.0.2.9"), want: "I:192.0.2.9",
		},
		"both roles when no rule matches": {
			policy: Policy{Internal: Rule{OnePerFamily: true, Networks: []string{"none"}}, Unmatched: UnmatchedBoth},
			nics:   two, want: "I:198.51.100.5 E:198.51.100.5",
		},
		"each role has its own exclusions": {
			policy: Policy{Internal: one, External: Rule{Exclude: []string{"198.51.100.0/24"}}, Unmatched: UnmatchedBoth},
			nics:   two, want: "I:198.51.100.5 E:192.0.2.3",
		},
		"one matching rule leaves the other role empty": {
			policy: Policy{External: inCIDRs("198.51.100.0/24"), Unmatched: UnmatchedBoth}, nics: two, want: "E:198.51.100.5",
		},
		"a public address is the external one": {
			policy: Policy{Unmatched: UnmatchedBoth}, nics: []NIC{seen("a", "192.0.2.1", "^203.0.113.1")},
			want: "I:192.0.2.1 E:203.0.113.1",
		},
		"the rest are external": {
			policy: Policy{Internal: one, External: Rule{Exclude: []string{"192.0.2.3"}}, Unmatched: UnmatchedExternal},
			nics:   two, want: "I:198.51.100.5 E:192.0.2.9",
		},
	} {
		t.Run(name, func(t *testing.T) {
			got, err := c.policy.Select(c.nics, c.hints)
			if err != nil || !slices.Equal(got.Addresses, onNode(c.want)) {
				t.Errorf("got %v, %v; want %s\n%v", got.Addresses, err, c.want, got.Decisions)
			}
		})
	}
}

func TestNoUsableAddressNamesEachAddressAndRule(t *testing.T) {
	cni := seen("", "198.51.100.1")
	cni.Ignored = "the guest made it"
	for name, c := range map[string]struct {
		policy Policy
		nics   []NIC
		hints  Hints
		want   []string
	}{
		"silent guest agent":              {want: []string{"reports none"}},
		"a NIC that says why it has none": {nics: []NIC{{Network: "dhcp", Ignored: "its lease cannot be read"}}, want: []string{`"dhcp" gives none: its lease`}},
		"all dropped": {
			policy: Policy{Families: []Family{IPv4}, Exclude: []string{"192.0.2.10"}, Internal: Rule{Exclude: []string{"192.0.2.0/24"}}},
			nics:   []NIC{seen("a", "192.0.2.10", "192.0.2.11", "169.254.0.1", "127.0.0.1", "2001:db8::1"), cni},
			want: []string{
				"192.0.2.10 dropped: it is excluded by 192.0.2.10", "192.0.2.11 dropped: it is excluded from InternalIP by 192.0.2.0/24",
				"169.254.0.1 dropped: it is link-local", "127.0.0.1 dropped: it is loopback",
				"2001:db8::1 dropped: IPv6 is not among", "198.51.100.1 dropped: the guest made it",
			},
		},
		"node IP not on the machine": {nics: []NIC{seen("a", "192.0.2.1")}, hints: kubeletIP("192.0.2.2"), want: []string{"node IP 192.0.2.2"}},
		"required family": {
			policy: Policy{Families: []Family{IPv4, IPv6}, RequireAllFamilies: true},
			nics:   []NIC{seen("a", "192.0.2.1")}, want: []string{"of family IPv6"},
		},
	} {
		t.Run(name, func(t *testing.T) {
			got, err := c.policy.Select(c.nics, c.hints)
			if !errors.Is(err, ErrNoAddress) || got.Addresses != nil {
				t.Fatalf("got %v, %v", got.Addresses, err)
			}
			for _, want := range c.want {
				if !strings.Contains(err.Error(), want) {
					t.Errorf("%q lacks %q", err, want)
				}
			}
		})
	}
}

func TestPolicyValidateReportsEveryFault(t *testing.T) {
	err := Policy{
		Families: []Family{IPv4, IPv4}, Exclude: []string{"x"},
		Internal: Rule{CIDRs: []netip.Prefix{{}}}, External: Rule{Exclude: []string{"192.0.2.1", "y"}},
	}.Validate()
	for _, field := range []string{"Families[1]", "Exclude[0]", "Internal.CIDRs[0]", "External.Exclude[1]"} {
		if err == nil || !strings.Contains(err.Error(), field) {
			t.Errorf("%v lacks %s", err, field)
		}
	}
}

func TestSelectionIsStable(t *testing.T) {
	r := rand.New(rand.NewPCG(1, 2))
	for range 2000 {
		nics := make([]NIC, 1+r.IntN(3))
		for i := range nics {
			for range 1 + r.IntN(4) {
				ip := netip.AddrFrom4([4]byte{192, 0, 2, byte(1 + r.IntN(30))})
				nics[i].Addresses = append(nics[i].Addresses, Address{IP: ip, Origin: Origin(r.IntN(3)), Secondary: r.IntN(3) == 0})
			}
		}
		policy := Policy{Internal: Rule{OnePerFamily: r.IntN(2) == 0}, Unmatched: Unmatched(r.IntN(3))}
		first, err := policy.Select(nics, Hints{})
		if err != nil {
			t.Fatal(err)
		}
		for _, nic := range nics {
			slices.Reverse(nic.Addresses)
		}
		for _, hints := range []Hints{{}, {Current: first.Addresses}} {
			if again, _ := policy.Select(nics, hints); !slices.Equal(again.Addresses, first.Addresses) {
				t.Fatalf("%+v on %v: %v, then %v", policy, nics, first.Addresses, again.Addresses)
			}
		}
	}
}
