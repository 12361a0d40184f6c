package instancestest

import (
	"context"
	"os"
	"os/exec"
	"strings"
	"testing"

	"github.com/providerkit/providerkit/instances"
)

// A badDriver is a Fake, and its own Platform, with one flaw.
type badDriver struct {
	*Fake
	flaw string
}

func (d badDriver) NewDriver() (instances.Driver, error) { return d, nil }

func (d badDriver) Find(ctx context.Context, q instances.Query) ([]instances.Instance, error) {
	vms, err := d.Fake.Find(ctx, q)
	if d.flaw == "an error is an empty answer" {
		return vms, nil
	}
	return vms, err
}

// List reads two pages. The second holds one VM, which no test is about.
func (d badDriver) List(ctx context.Context) ([]instances.Instance, error) {
	vms, err := d.Fake.List(ctx)
	if err != nil {
		return nil, err
	}
	if d.flaw == "only the first page is read" {
		return vms[:min(len(vms), 2)], nil
	}
	if _, err = d.Fake.List(ctx); err != nil && strings.HasPrefix(d.flaw, "a failed page ends the list") {
		return vms[:len(vms)-1], nil
	}
	return vms, err
}

// A *testing.T cannot fail without failing its parents, so the suite runs in a child process.
func TestSuiteFailsABadDriver(t *testing.T) {
	const env = "PROVIDERKIT_TEST_FLAW"
	if flaw := os.Getenv(env); flaw != "" {
		f := NewFake(instances.Info{AlwaysList: strings.HasSuffix(flaw, "that is the proof")})
		f.Put(instances.Instance{Name: "zz-on-the-second-page"})
		Run(t, badDriver{f, flaw})
		return
	}
	for flaw, failing := range map[string][]string{
		"none":                                          nil,
		"an error is an empty answer":                   {"OutageIsUnknown", "FaultSweep/lookup/503", "FaultSweep/lookup/hang"},
		"only the first page is read":                   {"ListAgreesWithFind"},
		"a failed page ends the list":                   {"FaultSweep/list/503"},
		"a failed page ends the list that is the proof": {"FaultSweep/list/503"},
	} {
		t.Run(flaw, func(t *testing.T) {
			cmd := exec.CommandContext(t.Context(), os.Args[0], "-test.run=^TestSuiteFailsABadDriver$")
			cmd.Env = append(os.Environ(), env+"="+flaw)
			out, err := cmd.CombinedOutput()
			if (err != nil) != (failing != nil) {
				t.Fatalf("the suite ended with %v:\n%s", err, out)
			}
			for _, name := range failing {
				if !strings.Contains(string(out), "--- FAIL: TestSuiteFailsABadDriver/"+name+" ") {
					t.Errorf("%s did not fail:\n%s", name, out)
				}
			}
		})
	}
}
