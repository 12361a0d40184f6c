package configmap

import (
	"context"
	"errors"
	"net/netip"
	"os"
	"strings"
	"testing"
	"time"

	"github.com/google/go-cmp/cmp"
	"github.com/google/go-cmp/cmp/cmpopts"
	"go.yaml.in/yaml/v3"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/util/validation"
	"k8s.io/client-go/kubernetes/fake"
	kubeyaml "sigs.k8s.io/yaml"

	"github.com/providerkit/providerkit/ipam"
)

func golden(t testing.TB) (data map[string]string) {
	text, err := os.ReadFile("testdata/pool-v1.yaml")
	if err = errors.Join(err, yaml.Unmarshal(text, &data)); err != nil {
		t.Fatal(err)
	}
	return data
}

// load opens the pool named workers from its objects.
func load(objects ...corev1.ConfigMap) (ipam.State, error) {
	client := fake.NewClientset()
	for _, cm := range objects {
		cm.Namespace, cm.ResourceVersion = "default", "1"
		if err := client.Tracker().Add(&cm); err != nil {
			return ipam.State{}, err
		}
	}
	store, _ := NewStore(client.CoreV1(), "default", "workers") // the names are valid
	state, err := store.Load(context.Background(), "")
	state.Version = ""
	return state, errors.Join(err, state.Unusable)
}

func decodeAll(data map[string]string) (ipam.State, error) {
	return load(corev1.ConfigMap{ObjectMeta: metav1.ObjectMeta{Name: "workers"}, Data: data})
}

var byValue = cmpopts.EquateComparable(netip.Addr{}, netip.Prefix{})

func TestVersion1OpensWhole(t *testing.T) {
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
	if spec, err := encodeSpec(state.Spec); err != nil || spec != golden(t)[keySpec] {
		t.Errorf("the spec is written as %q, %v", spec, err)
	}
}

func TestVersion2IsReadAndWrittenAsInTheGoldenFile(t *testing.T) {
	var objects []corev1.ConfigMap
	text, err := os.ReadFile("testdata/pool-v2.yaml")
	if err = errors.Join(err, kubeyaml.UnmarshalStrict(text, &objects)); err != nil {
		t.Fatal(err)
	}
	state, err := load(objects...)
	want := map[string]string{
		keyHeld: `default/worker-1 5f0c 192.0.2.11@1700000000000 2001:db8::1@1700000000250
reclaiming:ABCDEFGH:default/worker-3 - 192.0.2.13@1700000000000
"the printer" - 192.0.2.20
`,
		keyFreed: "default/worker-0 - 192.0.2.10@1700000060000\ndefault/worker-2 - 192.0.2.12@1700000090000\n",
		keyLast:  "192.0.2.13 2001:db8::1",
	}
	if diff := cmp.Diff(want, encodeRecords(ipam.Change{Held: state.Held, Freed: state.Freed, Last: state.Last})); err != nil || diff != "" {
		t.Errorf("reading: %v\n%s", err, diff)
	}
	store := &Store{name: "workers"}
	for _, cm := range objects[1:] {
		records, err := store.decodeLeases(&cm)
		if diff := cmp.Diff(&cm, store.revise(&cm, cm.Name, records)); err != nil || diff != "" {
			t.Errorf("writing %s: %v\n%s", cm.Name, err, diff)
		}
	}
}

func TestTheLongestNamesGiveValidObjectsOfTheirOwn(t *testing.T) {
	a, b := &Store{name: strings.Repeat("a.", 126) + "a"}, &Store{name: strings.Repeat("a.", 126) + "b"}
	faults := append(validation.IsDNS1123Subdomain(a.headName()+".1023"), validation.IsValidLabelValue(a.leasesOf())...)
	if len(faults) > 0 || a.headName() == b.headName() || a.leasesOf() == b.leasesOf() {
		t.Errorf("%s, %s: %v", a.headName(), a.leasesOf(), faults)
	}
}

func TestDamageIsNamed(t *testing.T) {
	for _, tc := range []struct{ key, value, want string }{
		{keyFormat, "ipam.providerkit/v3", `is "ipam.providerkit/v3"`},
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
