package kubevirt_test

import (
	"encoding/base64"
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"k8s.io/client-go/rest"

	"github.com/providerkit/providerkit/instances/kubevirt"
)

const kubeconfig = `apiVersion: v1
kind: Config
current-context: host
clusters:
- name: host
  cluster:
    server: https://127.0.0.1:1/k8s/clusters/c-1
contexts:
- name: host
  context: {cluster: host, user: ccm, namespace: guests}
users:
- name: ccm
  user:
    token: hunter2
`

func write(t *testing.T, text string) string {
	t.Helper()
	path := filepath.Join(t.TempDir(), "config")
	must(t, os.WriteFile(path, []byte(text), 0o600))
	return path
}

func TestConfigFilesAsPeopleSaveThem(t *testing.T) {
	windows := func(s string) string { return "\ufeff" + strings.ReplaceAll(s, "\n", "\r\n") }
	named := "kubeconfig: " + write(t, windows(kubeconfig)) + "\n"
	for _, c := range []struct {
		name, scheme, text, namespace string
		noTopology                    bool
	}{
		{"clean", harvester, kubeconfig, "guests", false},
		{"Windows", harvester, windows(kubeconfig), "guests", false},
		{"no namespace", harvester, strings.Replace(kubeconfig, ", namespace: guests", "", 1), "default", false},
		{"load balancer keys", plain, windows(named + "loadBalancer:\n  enabled: false\ninfraLabels: {a: b}\ninstancesV2: {}\n"), "guests", false},
		{"repeated keys", plain, named + "namespace: a\ninstancesV2: {zoneAndRegionEnabled: false}\nnamespace: b\ninstancesV2: {enabled: no, enabled: yes}\n", "b", true},
		{"a key with no value", plain, named + "instancesV2:\n  zoneAndRegionEnabled:\n", "guests", true},
		{"anchors", plain, named + "x: &off {zoneAndRegionEnabled: false}\n<<: {namespace: c, instancesV2: *off}\n", "c", true},
		{"own namespace, no zones", plain, named + "namespace: other\ninstancesV2: {zoneAndRegionEnabled: no}\n", "other", true},
		{"inline kubeconfig", plain, "kubeconfig: |\n  " + strings.ReplaceAll(kubeconfig, "\n", "\n  "), "guests", false},
	} {
		t.Run(c.name, func(t *testing.T) {
			cfg, err := load(c.scheme, write(t, c.text))
			must(t, err)
			creds, err := cfg.Credentials(t.Context())
			must(t, err)
			name := newDriver(t, cfg).Info().Name
			if name != c.scheme+"/127.0.0.1:1/k8s/clusters/c-1/"+c.namespace || creds.Token != "hunter2" || cfg.DisableTopology != c.noTopology {
				t.Errorf("got %s, %+v, DisableTopology %v", name, creds, cfg.DisableTopology)
			}
		})
	}
}

func TestBadFilesNameTheCauseAndNoSecret(t *testing.T) {
	edit := func(old, text string) string { return strings.Replace(kubeconfig, old, text, 1) }
	for _, c := range []struct{ scheme, text, want string }{
		{harvester, "", "current-context"},
		{harvester, "hunter2", "not a valid kubeconfig"},
		{harvester, edit("current-context: host", "current-context: other"), `"other"`},
		{harvester, edit("cluster: host,", "cluster: other,"), "no server"},
		{harvester, edit("user: ccm,", "user: other,"), "users has no"},
		{harvester, edit("guests", "Guests"), "namespace"},
		{harvester, edit("    token", "\ttoken"), "line 14"},
		{harvester, edit("hunter2", "[hunter2]"), "token"},
		{harvester, edit("    server", "    proxy-url: ftp://me:hunter2@proxy\n    server"), "proxy-url"},
		{harvester, kubeconfig + "- name: ccm\n  user: {token: hunter2}\n", "duplicate name"},
		{harvester, kubeconfig + strings.Repeat("#", 4<<20), "config file size"},
		{plain, "hunter2", "line 1"},
		{plain, "kubeconfig: /no/such/file", "/no/such/file"},
		{plain, "kubeconfig: |\n  users: hunter2\n  x: y\n", "not a valid kubeconfig"},
		{plain, "kubeconfig: {token: hunter2}", "line 1: kubeconfig: "},
		{plain, "instancesV2:\n  enabled: maybe", "line 2: enabled: "},
		{plain, "instancesV2: hunter2", "line 1: instancesV2: "},
		{plain, "namespace: a/b", "namespace"},
	} {
		path := write(t, c.text)
		_, err := load(c.scheme, path)
		if wantError(t, err, path, c.want); err != nil && strings.Contains(err.Error(), "hunter2") {
			t.Errorf("the error holds the token: %v", err)
		}
	}
}

func TestBadFlagsAreNamed(t *testing.T) {
	path := write(t, kubeconfig)
	for want, opts := range map[string]kubevirt.LoadOptions{
		"--management-network":     {ManagementNetwork: "a/b/c"},
		"--node-ip-cidr":           {NodeIPCIDR: "192.0.2.0/33"},
		"second IPv4":              {NodeIPCIDR: "192.0.2.0/24,198.51.100.1"},
		"loopback":                 {NodeIPCIDR: "127.0.0.0/8"},
		"--node-exclude-ip-ranges": {NodeExcludeIPRanges: []string{"192.0.2.1, x"}},
	} {
		_, err := kubevirt.LoadHarvesterConfig(path, opts)
		wantError(t, err, want)
	}
}

func TestKubeVirtFileThatTurnsInstancesOff(t *testing.T) {
	for _, text := range []string{"instancesV2: {enabled: false}", "instancesV2:\n  enabled:\n", "instancesV2:\n  # enabled: true\n"} {
		if _, err := load(plain, write(t, text)); !errors.Is(err, kubevirt.ErrInstancesDisabled) {
			t.Errorf("%q: got %v", text, err)
		}
	}
}

func TestKubeconfigPastedInBase64IsNotQuoted(t *testing.T) {
	encoded := base64.StdEncoding.EncodeToString([]byte(kubeconfig))
	_, err := load(plain, write(t, "kubeconfig: "+encoded))
	if wantError(t, err, "looks like a file's text"); err != nil && strings.Contains(err.Error(), encoded[len(encoded)-40:]) {
		t.Errorf("the error holds the token: %v", err)
	}
}

func TestKubeVirtFileWithNoKubeconfigNeedsAPodAndANamespace(t *testing.T) {
	t.Setenv("KUBERNETES_SERVICE_HOST", "")
	if _, err := load(plain, write(t, "namespace: guests")); !errors.Is(err, rest.ErrNotInCluster) {
		t.Errorf("got %v", err)
	}
	_, err := load(plain, write(t, ""))
	wantError(t, err, "namespace must be set")
}

func TestTokenRotatedInAFileThatTheKubeconfigNames(t *testing.T) {
	tokenFile := write(t, "old")
	cfg, err := load(harvester, write(t, strings.Replace(kubeconfig, "token: hunter2", "tokenFile: "+tokenFile, 1)))
	must(t, err)
	must(t, os.WriteFile(tokenFile, []byte("new\n"), 0o600))
	if creds, err := cfg.Credentials(t.Context()); err != nil || creds.Token != "new" {
		t.Errorf("got %q, %v", creds.Token, err)
	}
}

func TestAnotherServersTokenIsNotUsed(t *testing.T) {
	path := write(t, kubeconfig)
	cfg, err := load(harvester, path)
	must(t, err)
	must(t, os.WriteFile(path, []byte(strings.Replace(kubeconfig, "c-1", "c-2", 1)), 0o600))
	_, err = cfg.Credentials(t.Context())
	wantError(t, err, "another server")
}

func TestNewNamesEveryFault(t *testing.T) {
	_, err := kubevirt.New(kubevirt.Config{ManagementNetwork: "vlan1"})
	wantError(t, err, "Scheme", "REST", "namespace", "management network")

	d := newDriver(t, kubevirt.Config{Scheme: plain, Namespace: "a", REST: &rest.Config{Host: "https://me:hunter2@127.0.0.1:1"}})
	if got := d.Info().Name; got != "kubevirt/127.0.0.1:1/a" {
		t.Errorf("the name is %q", got)
	}
}

func TestKubeVirtFilesLoadBalancerSettings(t *testing.T) {
	for text, want := range map[string]string{
		"":                               "{false false false map[]}",
		"loadBalancer:":                  "{true false false map[]}",
		"loadBalancer: {enabled: false}": "{true false false map[]}",
		"loadBalancer: {selectorless: true}\ninfraLabels: {rack: 7}":               "{false true false map[rack:7]}",
		"loadBalancer: {enableEPSController: true}\ninstancesV2: {enabled: false}": "{false false true map[]}",
	} {
		cfg, err := kubevirt.LoadKubeVirtConfig(write(t, "kubeconfig: testdata/harvester.kubeconfig\n"+text), kubevirt.LoadOptions{})
		if got := fmt.Sprint(cfg.LoadBalancers); got != want || cfg.REST == nil {
			t.Errorf("%q: got %s, %v; want %s", text, got, err, want)
		}
	}
}
