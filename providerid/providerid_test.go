package providerid

import (
	"encoding/json"
	"errors"
	"slices"
	"strings"
	"testing"
)

const (
	vcenterUUID = "422e4956-ad22-1139-6d72-59cc8f26bc90"
	guestUUID   = "56492e42-22ad-3911-6d72-59cc8f26bc90"
)

var spellings = []struct {
	text, scheme string
	segments     int
}{
	{"vsphere://" + vcenterUUID, "vsphere", 1},
	{"vsphere://" + strings.ToUpper(vcenterUUID), "vsphere", 1},
	{"nutanix://Any-Text", "nutanix", 1},
	{"ibmpowervs://osa/osa21/workspace/vm", "ibmpowervs", 4},
	{"ibmpowervs://osa/osa21/workspace/", "ibmpowervs", 4},
	{"ibm://account///cluster/worker", "ibm", 5},
	{"harvester://" + vcenterUUID, "harvester", 1},
	{"kubevirt://worker.1", "kubevirt", 1},
	{"docker:////container", "docker", 3},
	{"in-memory://name", "in-memory", 1},
	{"aws:///zone/i-1", "aws", 3},
	{"aws:////i-1", "aws", 3},
	{"i-0abc", "", 1},
	{"azure:///subscriptions/s/resourceGroups/g/providers/Microsoft.Compute/virtualMachines/n", "azure", 9},
	{"gce://project/zone/name", "gce", 3},
	{"openstack:///uuid", "openstack", 2},
	{"openstack://region/uuid", "openstack", 2},
	{"hcloud://bm-1", "hcloud", 1},
	{"hrobot://1", "hrobot", 1},
	{"metal3://namespace/host/machine", "metal3", 3},
	{"byoh://host/abc123", "byoh", 2},
	{"k3s://node", "k3s", 1},
	{"rke2://node", "rke2", 1},
	{"kind://docker/cluster/node", "kind", 3},
	{"proxmox://region/100", "proxmox", 2},
	{"oci://ocid1.instance.oc1..a", "oci", 1},
	{"ocid1.instance.oc1..a", "", 1},
	{"lxc:///name", "lxc", 2},
	{"xenorchestra://pool/vm", "xenorchestra", 2},
	{"://odd", "", 3},
}

func TestParseKeepsEverySpelling(t *testing.T) {
	for _, s := range spellings {
		id, err := Parse(s.text)
		if err != nil || id.String() != s.text || id.Scheme() != s.scheme || len(id.Segments()) != s.segments {
			t.Errorf("Parse(%q) = %q, scheme %q, segments %q, %v", s.text, id, id.Scheme(), id.Segments(), err)
		}
	}
}

func TestParseFailsOnlyWhenEmptyOrTooLong(t *testing.T) {
	for length, want := range map[int]error{0: ErrEmpty, 4096: nil, 4097: ErrTooLong} {
		if _, err := Parse(strings.Repeat("x", length)); !errors.Is(err, want) {
			t.Errorf("%d bytes: got %v, want %v", length, err, want)
		}
	}
}

func TestParseAllocatesNothing(t *testing.T) {
	allocs := testing.AllocsPerRun(10, func() {
		for _, s := range spellings {
			if id, _ := Parse(s.text); id.Path() == "" {
				t.Error(s.text)
			}
		}
	})
	if allocs != 0 {
		t.Errorf("%v allocations", allocs)
	}
}

func FuzzParseIsLossless(f *testing.F) {
	for _, s := range spellings {
		f.Add(s.text, strings.ToUpper(s.text))
	}
	f.Fuzz(func(t *testing.T, a, b string) {
		id, err := Parse(a)
		if err != nil {
			return
		}
		joined := strings.Join(id.Segments(), "/")
		if id.Scheme() != "" {
			joined = id.Scheme() + "://" + joined
		}
		if joined != a {
			t.Errorf("the parts of %q join to %q", a, joined)
		}
		other, _ := Parse(b)
		if why, ok := NearMiss(id, other); ok != (why != "") {
			t.Errorf("NearMiss(%q, %q) = %q, %v", a, b, why, ok)
		}
	})
}

func TestIDsSurviveJSON(t *testing.T) {
	want := []ID{{}, MustParse("aws:////i-1")}
	data, err := json.Marshal(want)
	if err != nil {
		t.Fatal(err)
	}
	var got []ID
	if err := json.Unmarshal(data, &got); err != nil || !slices.Equal(got, want) {
		t.Errorf("%s came back as %v, %v", data, got, err)
	}
}

func TestSwapConvertsBetweenGuestAndHypervisor(t *testing.T) {
	u, err := ParseUUID(strings.ToUpper(guestUUID) + "\n")
	if err != nil || u.Swapped().String() != vcenterUUID || u.Swapped().Swapped() != u {
		t.Errorf("swapped to %v, %v", u.Swapped(), err)
	}
}

func TestUUIDMatchesInEitherByteOrderUnlessUnknown(t *testing.T) {
	u := UUID{1, 15: 1}
	for v, want := range map[UUID]bool{u: true, u.Swapped(): true, {2, 15: 1}: false, {}: false} {
		if u.Matches(v) != want || v.Matches(u) != want {
			t.Errorf("%s and %s: want %v", u, v, want)
		}
	}
	if (UUID{}).Matches(UUID{}) {
		t.Error("two unknown UUIDs match")
	}
}

// reformat parses text with its platform's parser, and formats the result.
func reformat[T interface{ ID() (ID, error) }](parse func(ID) (T, error)) func(string) (ID, error) {
	return func(text string) (ID, error) {
		v, err := parse(MustParse(text))
		if err != nil {
			return ID{}, err
		}
		return v.ID()
	}
}

func TestPlatformTypes(t *testing.T) {
	vsphere, nutanix, powervs := reformat(ParseVSphere), reformat(ParseNutanix), reformat(ParsePowerVS)
	harvester, kubevirt := reformat(ParseHarvester), reformat(ParseKubeVirt)
	for _, c := range []struct {
		reformat func(string) (ID, error)
		in, want string
		err      error
	}{
		{vsphere, "vsphere://" + strings.ToUpper(vcenterUUID), "vsphere://" + vcenterUUID, nil},
		{vsphere, "vsphere:///" + vcenterUUID, "", ErrMalformed},
		{vsphere, "vsphere://worker-1", "", ErrMalformed},
		{vsphere, "vsphere://" + UUID{}.String(), "", ErrMalformed},
		{vsphere, "byoh://" + vcenterUUID, "", ErrOtherScheme},
		{nutanix, "nutanix://Kept", "nutanix://Kept", nil},
		{nutanix, "nutanix://", "", ErrMalformed},
		{powervs, "ibmpowervs://osa/osa21/w/vm", "ibmpowervs://osa/osa21/w/vm", nil},
		{powervs, "ibmpowervs://osa/osa21/w/", "", ErrMalformed},
		{powervs, "ibm://account///cluster/worker", "", ErrOtherScheme},
		{harvester, "harvester://" + strings.ToUpper(vcenterUUID), "harvester://" + vcenterUUID, nil},
		{harvester, "harvester://worker-1", "harvester://worker-1", nil},
		{kubevirt, "kubevirt://worker.1", "kubevirt://worker.1", nil},
		{kubevirt, "kubevirt://namespace/worker", "", ErrMalformed},
	} {
		if got, err := c.reformat(c.in); got.String() != c.want || !errors.Is(err, c.err) {
			t.Errorf("%q: got %q, %v; want %q, %v", c.in, got, err, c.want, c.err)
		}
	}
}

func TestNoIDIsEmittedWithAPartMissing(t *testing.T) {
	for _, v := range []interface{ ID() (ID, error) }{
		VSphere{}, Nutanix{}, Harvester{}, KubeVirt{}, KubeVirt{Name: "a/b"},
		PowerVS{Region: "osa", Workspace: "w", Instance: "vm"},
	} {
		if id, err := v.ID(); !errors.Is(err, ErrMalformed) || !id.IsZero() {
			t.Errorf("%#v gave %q, %v", v, id, err)
		}
	}
}

func TestRouterMatchesWholeSegments(t *testing.T) {
	var r Router[int]
	r.Add(1, "a")
	r.Add(2, "a", "*", "zone")
	r.Add(3, "")
	for text, want := range map[string][]int{
		"a://r/zone/vm":  {1, 2},
		"a://r/zone2/vm": {1},
		"a://r":          {1},
		"A://r/zone/vm":  nil,
		"bare":           {3},
	} {
		if got := r.Route(MustParse(text)); !slices.Equal(got, want) {
			t.Errorf("%s: got %v, want %v", text, got, want)
		}
	}
	if got := r.Route(ID{}); got != nil {
		t.Errorf("the zero ID went to %v", got)
	}
}

func TestNearMiss(t *testing.T) {
	for _, c := range [][3]string{
		{"a://x", "a://x", ""},
		{"a://x", "a://y", ""},
		{"a://x", "b://x", ""},
		{"a://x", "a://X", "letter case"},
		{"a://x", "a://x\n", "spaces"},
		{"a://z/x", "A:///z/x/", "letter case and slashes"},
		{"aws:////i-1", "i-1", "one having no scheme and slashes"},
		{"vsphere://" + vcenterUUID, "vsphere://" + guestUUID, "UUID byte order"},
		{"vsphere://" + vcenterUUID, "vsphere://" + strings.ToUpper(guestUUID), "UUID byte order and letter case"},
	} {
		got, ok := NearMiss(MustParse(c[0]), MustParse(c[1]))
		if strings.TrimPrefix(got, "they differ only in ") != c[2] || ok != (c[2] != "") {
			t.Errorf("%q and %q: got %q, %v; want %q", c[0], c[1], got, ok, c[2])
		}
	}
}

func BenchmarkParse(b *testing.B) {
	b.ReportAllocs()
	for b.Loop() {
		_, _ = Parse("ibmpowervs://osa/osa21/workspace/vm")
	}
}
