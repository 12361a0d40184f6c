package configmap

import (
	"errors"
	"net/netip"
	"os"
	"strings"
	"testing"
	"time"

	"github.com/google/go-cmp/cmp"
	"github.com/google/go-cmp/cmp/cmpopts"
	"go.yaml.in/yaml/v3"

	"github.com/providerkit/providerkit/ipam"
)

func golden(t testing.TB) (data map[string]string) {
	text, err := os.ReadFile("testdata/pool-v1.yaml")
	if err = errors.Join(err, yaml.Unmarshal(text, &data)); err != nil {
		t.Fatal(err)
	}
	return data
}

func decodeAll(data map[string]string) (ipam.State, error) {
	state, err := decodeRecords(data)
	if err == nil {
		state.Spec, err = decodeSpec(data[keySpec])
	}
	return state, err
}

var byValue = cmpopts.EquateComparable(netip.Addr{}, netip.Prefix{})

func TestVersion1IsReadAndWrittenAsInTheGoldenFile(t *testing.T) {
	addr, worker := netip.MustParseAddr, ipam.Owner{Name: "default/worker-1", UID: "5f0c"}
	state := ipam.State{
		Spec: ipam.Spec{Network: "default/vlan7", Exclude: []string{"192.0.2.50-192.0.2.59"}, Ranges: []ipam.Range{
			{Subnet: netip.MustParsePrefix("192.0.2.0/24"), Start: addr("192.0.2.10"), End: addr("192.0.2.99"), Gateway: addr("192.0.2.1")},
			{Subnet: netip.MustParsePrefix("2001:db8::/64")},
		}},
		Held: []ipam.Entry{
			{Addr: addr("192.0.2.11"), Owner: worker, Since: time.UnixMilli(1700000000000)},
			{Addr: addr("2001:db8::1"), Owner: worker, Since: time.UnixMilli(1700000000250)},
			{Addr: addr("192.0.2.20"), Owner: ipam.Owner{Name: "the printer"}},
		},
		Freed: []ipam.Entry{{Addr: addr("192.0.2.10"), Owner: ipam.Owner{Name: "default/worker-0"}, Since: time.UnixMilli(1700000060000)}},
		Last:  []netip.Addr{addr("192.0.2.11"), addr("2001:db8::1")},
	}
	for name, save := range map[string]func(string) string{
		"as is":   func(s string) string { return s },
		"Windows": func(s string) string { return "\ufeff" + strings.ReplaceAll(s+"\n", "\n", " \r\n") },
	} {
		data := golden(t)
		for key, value := range data {
			data[key] = save(value)
		}
		got, err := decodeAll(data)
		if diff := cmp.Diff(state, got, byValue); err != nil || diff != "" {
			t.Errorf("reading %s: %v\n%s", name, err, diff)
		}
	}

	spec, err := encodeSpec(state.Spec)
	data := map[string]string{keyFormat: format, keySpec: spec}
	encodeRecords(data, state)
	if diff := cmp.Diff(golden(t), data); err != nil || diff != "" {
		t.Errorf("writing: %v\n%s", err, diff)
	}
}

func TestDamageIsNamed(t *testing.T) {
	for _, tc := range []struct{ key, value, want string }{
		{keyFormat, "ipam.providerkit/v2", `is "ipam.providerkit/v2"`},
		{keyFormat, "", `"format" is ""`},
		{keyHeld, "a - 192.0.2.2\nb - 192.0.2.2", `line 2: 192.0.2.2 is recorded for both "a" and "b"`},
		{keyHeld, "a 192.0.2.2", "NAME UID ADDRESS"},
		{keyHeld, "a 192.0.2.2 2001:db8::2", "NAME UID ADDRESS"},
		{keyHeld, `"a - 192.0.2.2`, "NAME UID ADDRESS"},
		{keyHeld, "a - 192.0.2.02", "192.0.2.02"},
		{keyFreed, "a - 192.0.2.2@noon", `"noon" is not a time`},
		{keyLast, "none", `key "last"`},
		{keySpec, "ranges: [{subnet: 192.0.2.0/24}]\nexcludes: [192.0.2.2]", "field excludes not found"},
		{keySpec, "ranges: [{subnet: 192.0.2.0/24}]\n---\nexclude: [192.0.2.2]", "more than one YAML document"},
		{keySpec, "ranges: [{subnet: 192.0.2.0}]", "no '/'"},
		{keySpec, "ranges: [{subnet: 192.0.2.0/24, end: last}]", `"last"`},
	} {
		data := golden(t)
		data[tc.key] = tc.value
		if _, err := decodeAll(data); !errors.Is(err, ipam.ErrInvalid) || !strings.Contains(err.Error(), tc.want) {
			t.Errorf("%s: %q: got %v, want %q", tc.key, tc.value, err, tc.want)
		}
	}
}

func FuzzEntriesSurviveARewrite(f *testing.F) {
	f.Add(golden(f)[keyHeld])
	f.Add(`"-" "\xff\n" ::ffff:1.2.3.4@-1 fe80::1%eth0`)
	f.Fuzz(func(t *testing.T, text string) {
		entries, err := decodeEntries(keyHeld, text)
		if err != nil {
			return
		}
		again, err := decodeEntries(keyHeld, encodeEntries(entries))
		if diff := cmp.Diff(entries, again, byValue); err != nil || diff != "" {
			t.Errorf("%v\n%s", err, diff)
		}
	})
}
