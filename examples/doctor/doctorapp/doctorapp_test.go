package doctorapp

import (
	"bytes"
	"os"
	"path/filepath"
	"regexp"
	"slices"
	"strings"
	"testing"

	"github.com/providerkit/providerkit/examples/doctor/doctorapp/internal/report"
	"github.com/providerkit/providerkit/instances"
	"github.com/providerkit/providerkit/instances/instancestest"
	"github.com/providerkit/providerkit/instances/platforms"
)

func TestBadInputIsNamedAndQuotesNoSecret(t *testing.T) {
	broken := filepath.Join(t.TempDir(), "broken")
	must(t, os.WriteFile(broken, []byte("users: [{user: {token: "+canary+"}}]\nkind: "+canary), 0o600))
	for args, want := range map[string]string{
		"":        "name what to check",
		"nodes":   "--cloud-config",
		"nodez":   "nodes",
		"vm":      "name one VM",
		"etcd":    "--distribution",
		"pools":   "not a kubeconfig",
		"rancher": "not a kubeconfig",

		"etcd --distribution=k3s":                        "--endpoints",
		"pools --request-timeout=-1s":                    "number of seconds",
		"pools -o yaml":                                  "text or json",
		"nodes --cloud-config=x --node-ip-cdir=x":        "unknown flag",
		"nodes --cloud-config=x --master=x":              "unknown flag",
		"platform --cloud-config=absent":                 "absent",
		"platform --cloud-config=x --cloud-provider=aws": "unknown provider",
	} {
		var out bytes.Buffer
		code := run(t.Context(), nil, append(strings.Fields(args), "--kubeconfig="+broken), nil, &out, &out)
		if code != report.ExitNotChecked || !strings.Contains(out.String(), want) || strings.Contains(out.String(), canary) {
			t.Errorf("doctor %s exited with %d; want 2 and %q:\n%s", args, code, want, &out)
		}
	}
}

func TestCommandsSurviveAShell(t *testing.T) {
	words := []string{"plain", "", "two words", "it's", `"$HOME"`, "$(echo x)", "`echo x`", "a;b", "*", "~", "=x", "#", `\`, "{a,b}", "x\ny"}
	if got := split(t, report.Shell(words...)); !slices.Equal(got, words) {
		t.Errorf("got %q, want %q", got, words)
	}
}

func TestAnOutsideDriverIsDiagnosed(t *testing.T) {
	config := filepath.Join(t.TempDir(), "acme.yaml")
	must(t, os.WriteFile(config, []byte("acme: {}"), 0o600))
	openers := map[string]platforms.Opener{"acme": {Pattern: regexp.MustCompile(`^acme:`), Open: func(string, platforms.Options) (*platforms.Set, error) {
		return &platforms.Set{Drivers: []instances.Driver{instancestest.NewFake(instances.Info{Name: "acme/lab"})}}, nil
	}}}
	var out bytes.Buffer
	code := run(t.Context(), openers, []string{"platform", "--cloud-config", config}, nil, &out, &out)
	if code != report.ExitFindings || !strings.Contains(out.String(), "WARNING Platform acme/lab  NoVMs") {
		t.Errorf("doctor exited with %d; want the finding that acme has no VM:\n%s", code, &out)
	}
}
