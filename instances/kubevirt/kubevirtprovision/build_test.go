package kubevirtprovision

import (
	"flag"
	"os"
	"regexp"
	"strings"
	"testing"

	"github.com/google/go-cmp/cmp"
	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/resource"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/client-go/dynamic"
	"sigs.k8s.io/yaml"

	"github.com/providerkit/providerkit/cloudinit"
)

var update = flag.Bool("update", false, "rewrite the golden file")

// noTime is what older versions of apimachinery write for an object that is not yet created.
var noTime = regexp.MustCompile(`(?m)^ *creationTimestamp: null\n|"creationTimestamp":null,`)

// The file also fixes the stored form of the mark.
func TestAFullSpecBuildsTheGoldenVM(t *testing.T) {
	img := &image{ObjectMeta: metav1.ObjectMeta{Namespace: "images", Name: "image-1"}}
	img.Status.StorageClassName = "lh-1234"
	_, boot, err := render(cloudinit.Data{}, nil, "web", nil)
	if err != nil {
		t.Fatal(err)
	}
	zone := corev1.NodeSelectorRequirement{Key: corev1.LabelTopologyZone, Operator: corev1.NodeSelectorOpIn, Values: []string{"a"}}
	vm, err := Config{}.newVM(t.Context(), blueprint{vm: ref{"vms", "web"}, owner: "prod/default/web", sources: []diskSource{{nil, "fast", block(corev1.ReadWriteOnce)}, {img, "lh-1234", block(corev1.ReadWriteMany)}}, boot: boot, suffix: "abcde", Spec: Spec{
		CPUs: 4, Memory: resource.MustParse("8Gi"),
		Disks:    []Disk{{StorageClass: "fast", Size: resource.MustParse("100Gi")}, {Image: "images/image-1", Size: resource.MustParse("40Gi")}},
		Networks: []string{"vlan1", "infra/storage"}, KeyPairs: []string{"admin"},
		Labels: map[string]string{"team": "a"}, Annotations: map[string]string{"note": "b"},
		Affinity: &corev1.Affinity{NodeAffinity: &corev1.NodeAffinity{RequiredDuringSchedulingIgnoredDuringExecution: &corev1.NodeSelector{
			NodeSelectorTerms: []corev1.NodeSelectorTerm{{MatchExpressions: []corev1.NodeSelectorRequirement{zone}}},
		}}},
		SecureBoot: true, PersistentTPM: true,
	}})
	if err != nil {
		t.Fatal(err)
	}
	got, err := yaml.Marshal(vm)
	got = noTime.ReplaceAll(got, nil)
	if err == nil && *update {
		err = os.WriteFile("testdata/vm.golden", got, 0o600)
	}
	if err != nil {
		t.Fatal(err)
	}
	want, err := os.ReadFile("testdata/vm.golden")
	if diff := cmp.Diff(string(want), string(got)); err != nil || diff != "" {
		t.Errorf("%v (-want +got):\n%s", err, diff)
	}
}

func TestEFIAloneTurnsSecureBootOff(t *testing.T) {
	d := blueprint{Spec: Spec{EFI: true, TPM: true}}.domain()
	if secure := d.Firmware.Bootloader.EFI.SecureBoot; secure == nil || *secure || d.Features != nil || *d.Devices.TPM.Persistent {
		t.Errorf("got %+v", d)
	}
	if d := (blueprint{}).domain(); d.Firmware != nil || d.Devices.TPM != nil {
		t.Errorf("by default: %+v", d)
	}
}

func TestBadInputNamesTheCause(t *testing.T) {
	client := &dynamic.DynamicClient{}
	for want, cfg := range map[string]Config{
		"no Client":          {Namespace: "vms"},
		"namespace":          {Client: client, Namespace: "a/b"},
		"management network": {Client: client, Namespace: "vms", ManagementNetwork: "vlan1"},
	} {
		if _, err := New(cfg, Spec{}); err == nil || !strings.Contains(err.Error(), want) {
			t.Errorf("got %v; want an error with %q", err, want)
		}
	}
	if _, err := Explain(t.Context(), Config{Client: client, Namespace: "vms"}, "a b"); err == nil || !strings.Contains(err.Error(), `"a b"`) {
		t.Errorf("got %v; want an error about the name", err)
	}
	if got := kubectl("describe pvc", ref{"vms", "it's"}); got != "" {
		t.Errorf("an unsafe name gave the command %q", got)
	}
}
