package platforms

import (
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/spf13/pflag"

	"github.com/providerkit/providerkit/instances"
	"github.com/providerkit/providerkit/instances/vsphere/vspheretest"
)

// write saves text beside a copy of the test data.
func write(t *testing.T, text string) string {
	dir := t.TempDir()
	path := filepath.Join(dir, "mine.yaml")
	if err := os.CopyFS(dir, os.DirFS("testdata")); err != nil {
		t.Fatal(err)
	}
	if err := os.WriteFile(path, []byte(text), 0o600); err != nil {
		t.Fatal(err)
	}
	return path
}

func TestVersion1FileReadsHoweverItWasSaved(t *testing.T) {
	golden, err := os.ReadFile("testdata/platforms.v1.yaml")
	if err != nil {
		t.Fatal(err)
	}
	for _, text := range []string{string(golden), "\ufeff---\r\n" + strings.ReplaceAll(string(golden), "\n", "\r\n") + "---\r\n"} {
		set, err := Open(several, write(t, text), Options{})
		if err != nil || len(set.Drivers) != 2 {
			t.Fatalf("got %+v, %v", set, err)
		}
		if west := set.Drivers[1]; set.Select(west, instances.Node{}) || !set.Select(west, instances.Node{Labels: map[string]string{"site": "lab"}}) {
			t.Error("the selector does not narrow its platform")
		}
	}
}

func TestWrongFileNamesTheKeyAndCauseAndNoSecret(t *testing.T) {
	const head, east = "version: 1\nplatforms:\n", "- {provider: vsphere, config: east.conf"
	for text, want := range map[string]string{
		"":                                         `version: is ""`,
		"version: 2\nnew: true":                    "this release reads version 1",
		"hunter2":                                  "with version and platforms",
		"version: *hunter2":                        "unknown anchor",
		head:                                       "platforms: none is listed",
		head + east + ", selector: a}":             "line 3: field selector not found",
		head + east + ", nodeSelector: 'a b'}":     "platforms[0].nodeSelector: ",
		head + east + ", flags: [--nope]}":         "platforms[0].flags: unknown flag: --nope",
		head + east + "}\n" + east + "}":           "platforms[0] and platforms[1] are both vsphere/east",
		head + east + "}\n---\n" + head:            "second YAML document",
		head + "- {provider: aws, config: x}":      `platforms[0].provider: is "aws"`,
		"```\n" + head:                             "plain YAML",
		head + "- {provider: providerkit}":         "platforms[0].provider: ",
		head + "- {provider: ibm}":                 "platforms[0].config: name",
		head + "- {provider: nutanix, config: no}": "no such file",
	} {
		_, err := Open(several, write(t, text), Options{})
		if err == nil || !strings.Contains(err.Error(), "mine.yaml: ") || !strings.Contains(err.Error(), want) || strings.Contains(err.Error(), "hunter") {
			t.Errorf("%q: got %v, want %q", text, err, want)
		}
	}
}

func TestAnEntrysFlagsOverrideTheCommandLines(t *testing.T) {
	text := "version: 1\nplatforms:\n"
	for _, flags := range []string{"[--node-labels=from=entry]", "[]"} {
		s, err := vspheretest.NewServer(vspheretest.Options{})
		if err != nil {
			t.Fatal(err)
		}
		defer s.Close()
		path, err := s.WriteConfig(t.TempDir())
		if _, addErr := s.AddVM("vm"); err != nil || addErr != nil {
			t.Fatal(err, addErr)
		}
		text += "- {provider: vsphere, config: " + path + ", flags: " + flags + "}\n"
	}
	set, err := Open(several, write(t, text), Options{NodeLabels: map[string]string{"from": "command"}})
	if err != nil {
		t.Fatal(err)
	}
	for i, want := range []string{"entry", "command"} {
		if vms, err := set.Drivers[i].List(t.Context()); err != nil || vms[0].Labels["from"] != want {
			t.Errorf("platform %d: got %+v, %v; want the label %s", i, vms, err, want)
		}
	}
}

func TestDefaultsOfTheReplacedControllers(t *testing.T) {
	const config = "--cloud-config="
	kubeconfig := config + write(t, "apiVersion: v1\r\ncurrent-context: default\r\n")
	for args, want := range map[string]string{
		config + "testdata/east.conf":                                "vsphere false",
		config + "../vsphere/testdata/vsphere.ini":                   "vsphere false",
		config + "../vsphere/testdata/vsphere.yaml":                  "vsphere false",
		config + "../nutanix/testdata/nutanix_config.json":           "nutanix false",
		config + "../powervs/testdata/ibm-cloud.conf":                "ibm false",
		config + write(t, "clusters:\n  - token_id: a\n"):            "proxmox false",
		config + "../kubevirt/testdata/kubevirt.yaml":                "kubevirt false",
		config + "testdata/platforms.v1.yaml":                        "providerkit false",
		config + write(t, "kubeconfig: |\n  current-context: a\n"):   "kubevirt false",
		config + write(t, `{"kind":"Config","current-context":"a"}`): "harvester true",
		kubeconfig: "harvester true",
		kubeconfig + " --authentication-skip-lookup=false": "harvester false",
		kubeconfig + " --cloud-provider=kubevirt":          "kubevirt false",
		config + write(t, ""):                              "set --cloud-provider",
		config + write(t, "loadBalancer: {}"):              "set --cloud-provider",
		config + write(t, "vcenter: {}\nnamespace: a"):     "set --cloud-provider",
	} {
		if got := defaults(t, Options{}, args); !strings.Contains(got, want) {
			t.Errorf("%s: got %s; want %s", args, got, want)
		}
	}
}

func defaults(t *testing.T, opts Options, args string) string {
	fs := pflag.NewFlagSet("", pflag.ContinueOnError)
	provider := fs.String("cloud-provider", "", "")
	fs.String("cloud-config", "", "")
	fs.Bool("authentication-skip-lookup", false, "")
	must(t, fs.Parse(strings.Fields(args)))
	if err := opts.ApplyDefaults(fs); err != nil {
		return err.Error()
	}
	return *provider + " " + fs.Lookup("authentication-skip-lookup").Value.String()
}

func must(t *testing.T, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}
