package nutanixtest_test

import (
	"crypto/tls"
	"crypto/x509"
	"fmt"
	"io"
	"net/http"
	"net/netip"
	"strings"
	"testing"

	"github.com/providerkit/providerkit/instances/nutanix/nutanixtest"
)

func must(t *testing.T, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

// The driver's tests prove nothing unless the profiles really misbehave.
func TestProfilesShowTheirFaultsOnTheWire(t *testing.T) {
	const v41, v3 = "/api/vmm/v4.1/ahv/config/vms/", "/api/nutanix/v3/vms/"
	for _, test := range []struct {
		profile    nutanixtest.Profile
		path       string // the system UUID follows
		status     int
		has, lacks string
	}{
		{nutanixtest.PC73OverAOS70, v41, 200, `"networkInfo"`, "nicNetworkInfo"},
		{nutanixtest.V4Only, v41, 200, "nicNetworkInfo", `"networkInfo"`},
		{nutanixtest.HiddenFromV4, v41, 404, "VM_NOT_FOUND", "worker-1"},
		{nutanixtest.HiddenFromV4, v3, 200, "worker-1", "NOT_FOUND"},
		{nutanixtest.OtherBIOSUUID, v41, 404, "VM_NOT_FOUND", "worker-1"},
		{nutanixtest.OtherBIOSUUID, v3, 404, "ENTITY_NOT_FOUND", "worker-1"},
		{nutanixtest.PC73, "/api/vmm/v4.2/ahv/config/vms/", 404, "path", "NOT_FOUND"},
		{nutanixtest.V3Only, v41, 404, "path", "NOT_FOUND"},
		{nutanixtest.V4Only, v3, 404, "path", "NOT_FOUND"},
	} {
		s, err := nutanixtest.NewServer(nutanixtest.Options{Profile: test.profile})
		must(t, err)
		t.Cleanup(s.Close)
		n, err := s.AddVM("worker-1", netip.MustParseAddr("192.0.2.21"))
		must(t, err)
		status, body := get(t, s, test.path+n.SystemUUID.String())
		if status != test.status || !strings.Contains(body, test.has) || strings.Contains(body, test.lacks) {
			t.Errorf("%+v: got %d %s", test, status, body)
		}
	}
}

func get(t *testing.T, s *nutanixtest.Server, path string) (int, string) {
	c := s.Config()
	bundle, err := c.TrustBundle(t.Context())
	must(t, err)
	roots := x509.NewCertPool()
	roots.AppendCertsFromPEM(bundle)
	user, err := c.Credentials(t.Context())
	must(t, err)
	req, err := http.NewRequestWithContext(t.Context(), http.MethodGet, fmt.Sprintf("https://%s:%d%s", c.Address, c.Port, path), nil)
	must(t, err)
	req.SetBasicAuth(user.Username, user.Password)
	resp, err := (&http.Transport{TLSClientConfig: &tls.Config{RootCAs: roots}}).RoundTrip(req)
	must(t, err)
	defer resp.Body.Close()
	body, err := io.ReadAll(resp.Body)
	must(t, err)
	return resp.StatusCode, string(body)
}

func TestMistakesAreErrors(t *testing.T) {
	s, err := nutanixtest.NewServer(nutanixtest.Options{})
	must(t, err)
	defer s.Close()
	n, err := s.AddVM("vm")
	must(t, err)
	_, noName := s.Add(nutanixtest.VM{})
	_, sameID := s.Add(nutanixtest.VM{Name: "other", ExtID: n.SystemUUID})
	for want, err := range map[string]error{"needs a name": noName, "already": sameID, "unknown profile": s.Upgrade("x"), "no VM named": s.StopVM("x")} {
		if err == nil || !strings.Contains(err.Error(), want) {
			t.Errorf("got %v, want %q", err, want)
		}
	}
}
