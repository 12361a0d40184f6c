package version_test

import (
	"cmp"
	"encoding/json"
	"errors"
	"strings"
	"testing"

	"github.com/providerkit/providerkit/version"
)

// checkOrder holds every pair to the order of the groups. Texts in one group are equal.
func checkOrder[V interface {
	Compare(V) int
	String() string
}](t *testing.T, parse func(string) (V, error), groups [][]string) {
	t.Helper()
	var zero V
	all, rank := []V{zero}, []int{-1}
	for i, group := range groups {
		for _, text := range group {
			v, err := parse(text)
			if err != nil || v.String() != strings.TrimSpace(text) {
				t.Fatalf("%q: got %q, %v", text, v, err)
			}
			all, rank = append(all, v), append(rank, i)
		}
	}
	for i, a := range all {
		for j, b := range all {
			if got, want := a.Compare(b), cmp.Compare(rank[i], rank[j]); got != want {
				t.Errorf("%q against %q: got %d, want %d", a, b, got, want)
			}
		}
	}
}

func TestVersionsOrderAsVendorsMeanThem(t *testing.T) {
	checkOrder(t, version.Parse, [][]string{
		{"0", "0.0"},
		{"1.6.0-dev", "1.6-SNAPSHOT"},
		{"1.6.0-alpha"},
		{"1.6.0-rc.2", "v1.6.0-rc2", "1.6.0~RC2+build5"},
		{"1.6.0-rc.10"},
		{"1.6.0", "1.6-a1f3c9", "1.6.0-stable"},
		{"v1.31.2+rke2r1", "v1.31.2-gke.100", "1.31.2"},
		{"v4.0.a1"},
		{"v4.0.b1", "4.0-beta.1"},
		{"v4.0.b2"},
		{"v4.0", "4", "V4.0.0", " 04.00\n"},
		{"v4.1"},
		{"v4.10"},
		{"ncc-5.0.0", "AOS 5", "release-v5.0"},
		{"8.0", "8.0b"},
		{"8.0.3.0", "8.0U3", "8.0 Update 3b", "VMware ESXi 8.0.3 build-24022510"},
		{"8.0.3.0.0.1"},
		{"2024.1"},
		{"99999999999999999999998"},
		{"99999999999999999999999"},
	})
}

func TestPrismCentralYearsComeBeforeSeven(t *testing.T) {
	checkOrder(t, version.ParsePrismCentral, [][]string{
		{"5.17.1"},
		{"pc.2020.7"},
		{"pc.2024.1.0.1", "2024.1.0.1"},
		{"pc.2024.3.0.1"},
		{"pc.7.3", "7.3.0", "PC.7.3", "pc 7.3"},
		{"pc.7.3.1.3"},
		{"pc.7.10"},
		{"pc.10.0"},
	})
}

var malformed = []string{"", " ", "v", "pc", "latest", "1..2", "1.", "-1", ".5", "1.2\x003", "el8.5-release-fraser-2024.1", strings.Repeat("1", 257)}

func TestMalformedVersionsAreRefused(t *testing.T) {
	for _, text := range malformed {
		if v, err := version.Parse(text); !errors.Is(err, version.ErrMalformed) {
			t.Errorf("Parse(%q): got %q, %v", text, v, err)
		}
		if v, err := version.ParsePrismCentral(text); !errors.Is(err, version.ErrMalformed) {
			t.Errorf("ParsePrismCentral(%q): got %q, %v", text, v, err)
		}
	}
	for _, text := range []string{"pc.7.3", "PC.2024.3", "pc-7.3", "Nutanix pc 7.3"} {
		if _, err := version.Parse(text); err == nil || !strings.Contains(err.Error(), "ParsePrismCentral") {
			t.Errorf("Parse(%q): got %v, want a pointer to ParsePrismCentral", text, err)
		}
	}
	if _, err := version.Parse(strings.Repeat("1", 256)); err != nil {
		t.Errorf("at the limit: %v", err)
	}
}

func TestParseAndCompareDoNotAllocate(t *testing.T) {
	if n := testing.AllocsPerRun(10, func() { version.MustParse("v4.0.b1").Compare(version.MustParse("8.0.3.0")) }); n != 0 {
		t.Errorf("got %v allocations", n)
	}
}

func TestValuesSurviveJSON(t *testing.T) {
	type all struct {
		V, None version.Version
		PC      version.PrismCentral
		S       version.Support
	}
	const text = `{"V":"v4.0.b1","None":"","PC":"pc.7.3","S":"unsupported"}`
	var v all
	if err := json.Unmarshal([]byte(text), &v); err != nil || v.S != version.Unsupported || v.PC.IsZero() || !v.None.IsZero() {
		t.Fatalf("got %+v, %v", v, err)
	}
	if again, err := json.Marshal(v); err != nil || string(again) != text {
		t.Errorf("got %s, %v", again, err)
	}
	for _, bad := range []string{`{"V":"x"}`, `{"PC":"x"}`, `{"S":"x"}`} {
		if json.Unmarshal([]byte(bad), &v) == nil {
			t.Errorf("%s was accepted", bad)
		}
	}
}

func FuzzParse(f *testing.F) {
	for _, text := range append([]string{"8.0.3.0", "v4.0.b1", "pc.2024.3", "8.0 U3b", "1.6.0-rc.2+x"}, malformed...) {
		f.Add(text, "pc.7.3", "4.0")
	}
	f.Fuzz(func(t *testing.T, a, b, c string) {
		checkLaws(t, version.Parse, a, b, c)
		checkLaws(t, version.ParsePrismCentral, a, b, c)
	})
}

func checkLaws[V interface {
	comparable
	Compare(V) int
	String() string
}](t *testing.T, parse func(string) (V, error), texts ...string) {
	var all []V
	for _, text := range texts {
		v, err := parse(text)
		if again, againErr := parse(v.String()); err == nil && (againErr != nil || again != v) {
			t.Fatalf("%q does not survive printing: %q, %v", text, again, againErr)
		}
		all = append(all, v)
	}
	for _, a := range all {
		for _, b := range all {
			for _, c := range all {
				if a.Compare(b) != -b.Compare(a) || (a.Compare(b) <= 0 && b.Compare(c) <= 0 && a.Compare(c) > 0) {
					t.Fatalf("%q, %q and %q are not ordered", a, b, c)
				}
			}
		}
	}
}
