package powervs_test

import (
	"context"
	"fmt"
	"io"
	"net/http"
	"net/netip"
	"strings"
	"testing"
	"time"

	"github.com/providerkit/providerkit/instances"
	"github.com/providerkit/providerkit/instances/powervs"
	"github.com/providerkit/providerkit/instances/powervs/powervstest"
	"github.com/providerkit/providerkit/netconfig"
)

const (
	workspace = "3f1c9a52-7d0e-4b8a-9c41-5e2d6f7a8b90"
	home      = "ibmpowervs://osa/osa21/" + workspace + "/"
)

var ip = netip.MustParseAddr

func ips(text string) []netip.Addr { return []netip.Addr{ip(text)} }

func must(t *testing.T, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

func wantError(t *testing.T, err error, words ...string) {
	t.Helper()
	for _, w := range words {
		if err == nil || !strings.Contains(err.Error(), w) {
			t.Fatalf("got %v, want an error with %q", err, w)
		}
	}
}

func newServer(t *testing.T, opts powervstest.Options) *powervstest.Server {
	t.Helper()
	opts.WorkspaceID = workspace
	s, err := powervstest.NewServer(opts)
	must(t, err)
	t.Cleanup(s.Close)
	return s
}

func add(t *testing.T, s *powervstest.Server, name string, nics ...powervstest.NIC) instances.Node {
	t.Helper()
	n, err := s.Add(powervstest.VM{Name: name, NICs: nics})
	must(t, err)
	return n
}

func newDriver(t *testing.T, cfg powervs.Config) *powervs.Driver {
	t.Helper()
	for _, endpoint := range []string{cfg.Endpoints.PowerVS, cfg.Endpoints.IAM, cfg.Endpoints.ResourceController} {
		if !strings.Contains(endpoint, "://127.0.0.1:") {
			t.Fatalf("the endpoint %q is not on loopback", endpoint)
		}
	}
	d, err := powervs.New(cfg)
	must(t, err)
	t.Cleanup(func() { must(t, d.Close(context.Background())) })
	return d
}

// newInventory has no cache and no delays.
func newInventory(t *testing.T, cfg powervs.Config, cluster ...instances.Node) *instances.Inventory {
	t.Helper()
	inv, err := instances.NewInventory([]instances.Driver{newDriver(t, cfg)}, instances.Options{
		Nodes:  func() []instances.Node { return cluster },
		MaxAge: time.Nanosecond, Backoff: time.Nanosecond, ProofInterval: time.Nanosecond, Wait: time.Minute,
	})
	must(t, err)
	t.Cleanup(func() { must(t, inv.Close(context.Background())) })
	return inv
}

func wantAddresses(t *testing.T, inv *instances.Inventory, n instances.Node, want string) instances.Description {
	t.Helper()
	d, err := inv.Describe(t.Context(), n)
	if got := fmt.Sprint(d.Selection.Addresses); err != nil || got != want {
		t.Fatalf("%s has %s, %v; want %s", n.Name, got, err, want)
	}
	return d
}

func internalIPs(texts ...string) (all []netconfig.NodeAddress) {
	for _, text := range texts {
		all = append(all, netconfig.NodeAddress{Role: netconfig.Internal, IP: ip(text)})
	}
	return all
}

// A script answers requests in memory, for replies that the server would never give.
type script func(*http.Request) (status int, body string)

func (s script) RoundTrip(r *http.Request) (*http.Response, error) {
	status, body := s(r)
	if err := r.Context().Err(); err != nil {
		return nil, err
	}
	header := http.Header{"Content-Type": {"application/json"}, "Location": {"/elsewhere"}}
	return &http.Response{StatusCode: status, Header: header, Body: io.NopCloser(strings.NewReader(body)), Request: r}, nil
}

func (s script) config() powervs.Config {
	const nowhere = "http://127.0.0.1:1"
	return powervs.Config{
		Credentials: func(context.Context) (powervs.Credentials, error) {
			return powervs.Credentials{APIKey: "secret-key"}, nil
		},
		AccountID: "account", WorkspaceID: workspace, Region: "osa", Zone: "osa21",
		Endpoints: powervs.Endpoints{PowerVS: nowhere, IAM: nowhere, ResourceController: nowhere},
		Transport: s,
	}
}

// replies answers by how the path ends, and lets any key log in.
func replies(bySuffix map[string]string) script {
	return func(r *http.Request) (int, string) {
		for suffix, body := range bySuffix {
			if strings.HasSuffix(r.URL.Path, suffix) {
				return http.StatusOK, body
			}
		}
		if isLogin(r) {
			return http.StatusOK, `{"access_token":"secret-token","expires_in":3600}`
		}
		return http.StatusNotFound, ""
	}
}

func isLogin(r *http.Request) bool { return r.URL.Path == "/identity/token" }

// but hands the requests whose paths hold part to another script.
func (s script) but(part string, other script) script {
	return func(r *http.Request) (int, string) {
		if strings.Contains(r.URL.Path, part) {
			return other(r)
		}
		return s(r)
	}
}

func always(status int, body string) script {
	return func(*http.Request) (int, string) { return status, body }
}

func hang(r *http.Request) (int, string) {
	<-r.Context().Done()
	return 0, ""
}
