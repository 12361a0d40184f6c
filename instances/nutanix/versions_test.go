package nutanix_test

import (
	"errors"
	"fmt"
	"net/http"
	"strings"
	"testing"
	"testing/synctest"
	"time"

	"github.com/providerkit/providerkit/instances"
	"github.com/providerkit/providerkit/instances/nutanix/nutanixtest"
)

// apiInUse returns the API through which r reads n, once it has settled.
func apiInUse(r rig, p *proxy, n instances.Node) string {
	r.t.Helper()
	r.describe(n)
	r.describe(n)
	p.take()
	r.describe(n)
	return strings.Split(p.take()[0], "/")[3]
}

func TestEachNamespaceIsNegotiatedAlone(t *testing.T) {
	for profile, want := range map[nutanixtest.Profile]string{
		nutanixtest.V3Only:        "pc.2024.1.0.1 6.5.4.5 [{vmm v3} {clustermgmt v3} {prism v3}] supported unsupported unsupported",
		nutanixtest.PC2024:        "pc.2024.3.0.1 7.0 [{vmm v4.0} {clustermgmt v4.0} {prism v4.0}] supported unsupported unsupported",
		nutanixtest.PC73OverAOS70: "pc.7.3.1.3 7.0.1 [{vmm v4.1} {clustermgmt v4.1} {prism v4.1}] supported unsupported unsupported",
		nutanixtest.PC75:          "pc.7.5 7.5 [{vmm v4.2} {clustermgmt v4.2} {prism v4.2}] supported unsupported supported",
		nutanixtest.PC76:          "pc.7.6 7.6 [{vmm v4.3} {clustermgmt v4.2} {prism v4.3}] supported supported supported",
		nutanixtest.V4Only:        "pc.8.0 8.0 [{vmm v4.3} {clustermgmt v4.3} {prism v4.3}] unsupported supported supported",
	} {
		r, err := open(t, serve(t, profile).Config()).Report(t.Context())
		must(t, err)
		c := r.Capabilities
		got := fmt.Sprintln(r.Products[0].Version, r.Products[1].Version, r.APIs, c[0].Support, c[1].Support, c[2].Support)
		if got != want+"\n" || r.Unmet != nil {
			t.Errorf("%s:\n got %swant %s\nunmet: %v", profile, got, want, r.Unmet)
		}
	}
}

func TestNegotiationStepsDownWhenPrismDoesNotSayOrOverstates(t *testing.T) {
	s := serve(t, nutanixtest.PC75)
	n := add(t, s, nutanixtest.VM{Name: "vm"})
	for body, status := range map[string]int{"": 404, "no": 405, "oops": 500, `{"data":"v4.3"}`: 200, `{"data":"v5.0"}`: 200, `{"data":{}}`: 200} {
		c, p := behindProxy(t, s)
		p.answer("/unversioned/", status, body)
		if got := apiInUse(open(t, c), p, n); got != "v4.2" {
			t.Errorf("%d %s: got %s", status, body, got)
		}
	}
}

func TestAFailingProbeNeverDowngrades(t *testing.T) {
	s := serve(t, nutanixtest.PC76)
	n := add(t, s, nutanixtest.VM{Name: "vm"})
	for _, status := range []int{401, 403, 408, 429, 500, 503} {
		c, p := behindProxy(t, s)
		r := open(t, c)
		p.answer("/vmm/v4.3/", status, "")
		wantUnknown(t, r, n)
		p.pass()
		if got := apiInUse(r, p, n); got != "v4.3" {
			t.Errorf("after %d: got %s", status, got)
		}
	}
}

func TestUpgradesAndRollbacksNeedNoRestart(t *testing.T) {
	for _, apiKey := range []bool{false, true} {
		s := serveWith(t, nutanixtest.Options{Profile: nutanixtest.V3Only, APIKey: apiKey})
		n := add(t, s, nutanixtest.VM{Name: "vm"})
		c, p := behindProxy(t, s)
		r := open(t, c)
		for _, step := range []struct {
			to   nutanixtest.Profile
			want string
			// An API key has no session whose end would tell of the upgrade.
			needsSession bool
		}{
			{nutanixtest.V3Only, "v3", false}, {nutanixtest.PC73OverAOS70, "v4.1", true}, {nutanixtest.PC76, "v4.3", true},
			{nutanixtest.V4Only, "v4.3", true}, {nutanixtest.PC2024, "v4.0", true}, {nutanixtest.V3Only, "v3", false},
		} {
			must(t, s.Upgrade(step.to))
			got := apiInUse(r, p, n)
			if apiKey && step.needsSession {
				continue
			}
			if got != step.want {
				t.Errorf("API key %v, on %s: got %s, want %s", apiKey, step.to, got, step.want)
			}
			wantAbsent(t, r, gone)
		}
	}
}

func TestAnUpgradeThatEndsNoSessionIsNoticedInAMinute(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		api, release := "v4.1", "pc.7.3"
		c, p := offline(func(r *http.Request) *http.Response {
			switch {
			case r.Method == http.MethodOptions:
				return response(200, `{"data":"`+api+`"}`)
			case strings.Contains(r.URL.Path, "/vms/"):
				return response(200, v4VM)
			}
			return response(200, `{"metadata":{"totalAvailableResults":1},
				"data":[{"extId":"c","config":{"clusterFunction":["PRISM_CENTRAL"],"buildInfo":{"version":"`+release+`"}}}]}`)
		})
		r, n := open(t, c), instances.Node{ProviderID: "nutanix://" + uuidA.String()}
		before := apiInUse(r, p, n)
		api, release = "v4.2", "pc.7.5"
		time.Sleep(61 * time.Second)
		if after := apiInUse(r, p, n); before != "v4.1" || after != "v4.2" {
			t.Errorf("got %s, then %s", before, after)
		}
	})
}

func TestReportSaysWhyItFailed(t *testing.T) {
	s := serve(t, nutanixtest.PC76)
	s.SetPasswords("right", "wrong")
	if _, err := open(t, s.Config()).Report(t.Context()); !errors.Is(err, instances.ErrUnauthorized) {
		t.Errorf("got %v", err)
	}
}

func TestA404FromARestartingServiceNeverDowngrades(t *testing.T) {
	// The VMs' newest version alone, all of them, and all of v4, which leaves v3 to spell the release.
	for _, part := range []string{"/vmm/v4.2/", "/vmm/", "/v4."} {
		s := serve(t, nutanixtest.PC75)
		other := add(t, s, nutanixtest.VM{Name: "other"})
		n := add(t, s, nutanixtest.VM{Name: "vm", ProviderID: uuidA.String()})
		must(t, s.FailOver("vm", "pe-2"))
		n.Name = "named-unlike-its-vm"
		c, p := behindProxy(t, s)
		r := open(t, c)
		r.describe(other)
		p.answer(part, http.StatusNotFound, "")
		wantUnknown(t, r, n)
		p.pass()
		r.describe(n)
	}
}

func TestAVersionThatStaysAwayIsGivenUpAfterHalfAnHour(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		lost := "none"
		c, p := offline(func(r *http.Request) *http.Response {
			switch {
			case strings.Contains(r.URL.Path, lost):
				return response(404, "")
			case strings.Contains(r.URL.Path, "/vms/"):
				return response(200, v4VM)
			}
			return response(200, emptyListing)
		})
		r, n := open(t, c), instances.Node{ProviderID: "nutanix://" + uuidA.String()}
		r.describe(n)
		lost = "/v4.3/"
		for range 3 {
			_, err := r.lookup(n)
			wantError(t, err, "vmm v4.3 is no longer served")
			time.Sleep(10 * time.Minute)
		}
		if got := apiInUse(r, p, n); got != "v4.2" {
			t.Errorf("got %s", got)
		}
	})
}

func TestAThrottleOrFaultWithStatus400DoesNotRuleOutTheBIOSFilter(t *testing.T) {
	s := serve(t, nutanixtest.PC76)
	addMany(t, s, 1001) // too many for a scan to stand in
	for _, group := range []string{"RATE_LIMIT_EXCEEDED", "INTERNAL_ERROR"} {
		c, p := behindProxy(t, s)
		p.answer("biosUuid", http.StatusBadRequest, `{"data":{"error":[{"errorGroup":"`+group+`"}]}}`)
		wantUnknown(t, open(t, c), gone)
	}
}
