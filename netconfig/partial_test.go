package netconfig

import (
	"slices"
	"testing"
)

func TestEarlyAutoconfiguredAddressGivesWay(t *testing.T) {
	const slaac, proper = "2001:db8::200:5eff:fe00:5301", "2001:db8::c"
	one := Policy{Internal: Rule{OnePerFamily: true}}
	for name, c := range map[string]struct {
		policy        Policy
		current, want string
	}{
		"to one that the Node never had":           {Policy{}, "I:" + slaac, "I:" + proper + " I:" + slaac},
		"to IPv4 alone":                            {Policy{Exclude: []string{proper}}, "I:" + slaac, "I:" + slaac},
		"but not in an order that was chosen":      {Policy{}, "I:" + slaac + " I:" + proper, "I:" + slaac + " I:" + proper},
		"nor where the Node would not list others": {one, "I:" + slaac, "I:" + slaac},
	} {
		s, err := c.policy.Select([]NIC{seen("a", slaac, proper, "192.0.2.1")}, Hints{Current: onNode(c.current)})
		if want := onNode("I:192.0.2.1 " + c.want); err != nil || !slices.Equal(s.Addresses, want) {
			t.Errorf("%s: got %v, %v; want %v", name, s.Addresses, err, want)
		}
	}
}
