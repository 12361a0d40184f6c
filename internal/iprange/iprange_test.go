package iprange

import (
	"strings"
	"testing"
)

func TestParse(t *testing.T) {
	for in, want := range map[string]string{
		"192.0.2.1":               "192.0.2.1-192.0.2.1",
		"::ffff:192.0.2.1":        "192.0.2.1-192.0.2.1",
		"::ffff:192.0.2.0/126":    "192.0.2.0-192.0.2.3",
		" 192.0.2.7/24 ":          "192.0.2.0-192.0.2.255",
		"192.0.2.1 - 192.0.2.9":   "192.0.2.1-192.0.2.9",
		"2001:db8::1-2001:DB8::f": "2001:db8::1-2001:db8::f",
	} {
		if got, err := Parse(in); err != nil || got.String() != want {
			t.Errorf("Parse(%q) = %v, %v; want %s", in, got, err, want)
		}
	}
}

func TestParseNamesTheCause(t *testing.T) {
	for in, want := range map[string]string{
		"":                      "not an address",
		"192.0.2.0/33":          "out of range",
		"192.0.2.9-192.0.2.1":   "before it starts",
		"192.0.2.1-2001:db8::1": "different families",
		"192.0.2.1-9":           `"9"`,
	} {
		if _, err := Parse(in); err == nil || !strings.Contains(err.Error(), want) {
			t.Errorf("Parse(%q): %v; want an error with %q", in, err, want)
		}
	}
}
