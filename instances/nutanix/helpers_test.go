package nutanix_test

import (
	"context"
	"crypto/tls"
	"crypto/x509"
	"fmt"
	"io"
	"net/http"
	"net/netip"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/providerkit/providerkit/instances"
	"github.com/providerkit/providerkit/instances/nutanix"
	"github.com/providerkit/providerkit/instances/nutanix/nutanixtest"
	"github.com/providerkit/providerkit/providerid"
)

var (
	ip1   = netip.MustParseAddr("192.0.2.21")
	vip   = netip.MustParseAddr("192.0.2.10")
	ip6   = netip.MustParseAddr("2001:db8::c")
	nic1  = []nutanixtest.NIC{{Assigned: []netip.Addr{ip1}}}
	uuidA = providerid.UUID{0xa0, 1, 2, 3, 4, 5, 6, 7, 15: 0xa}
	uuidB = providerid.UUID{0xb0, 1, 2, 3, 4, 5, 6, 7, 15: 0xb}
)

func must(t testing.TB, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

func wantError(t *testing.T, err error, text string) {
	t.Helper()
	if err == nil || !strings.Contains(err.Error(), text) {
		t.Errorf("got %v; want an error with %q", err, text)
	}
}

func serve(t *testing.T, profile nutanixtest.Profile) *nutanixtest.Server {
	t.Helper()
	return serveWith(t, nutanixtest.Options{Profile: profile})
}

func serveWith(t *testing.T, opts nutanixtest.Options) *nutanixtest.Server {
	t.Helper()
	s, err := nutanixtest.NewServer(opts)
	must(t, err)
	t.Cleanup(s.Close)
	return s
}

func add(t *testing.T, s *nutanixtest.Server, vm nutanixtest.VM) instances.Node {
	t.Helper()
	if vm.NICs == nil {
		vm.NICs = nic1
	}
	n, err := s.Add(vm)
	must(t, err)
	return n
}

func addMany(t *testing.T, s *nutanixtest.Server, count int) {
	t.Helper()
	for i := range count {
		_, err := s.AddVM(fmt.Sprintf("filler-%d", i))
		must(t, err)
	}
}

// unclaimed is n as its kubelet registers it.
func unclaimed(n instances.Node) instances.Node {
	n.ProviderID, n.Initializing = "", true
	return n
}

// A rig is a driver under an Inventory that caches nothing.
type rig struct {
	*nutanix.Driver
	t   *testing.T
	inv *instances.Inventory
}

func open(t *testing.T, c nutanix.Config) rig {
	t.Helper()
	d, err := nutanix.New(c)
	must(t, err)
	inv, err := instances.NewInventory([]instances.Driver{d}, instances.Options{
		MaxAge: time.Nanosecond, Backoff: time.Nanosecond, Wait: time.Minute, Timeout: 2 * time.Minute,
	})
	must(t, err)
	t.Cleanup(func() { must(t, inv.Close(context.Background())) })
	return rig{d, t, inv}
}

func (r rig) lookup(n instances.Node) (instances.Match, error) {
	time.Sleep(time.Microsecond)
	return r.inv.Lookup(r.t.Context(), n)
}

func (r rig) tryDescribe(n instances.Node) (instances.Description, error) {
	time.Sleep(time.Microsecond)
	return r.inv.Describe(r.t.Context(), n)
}

func (r rig) describe(n instances.Node) instances.Description {
	r.t.Helper()
	d, err := r.tryDescribe(n)
	must(r.t, err)
	return d
}

func ips(d instances.Description) string {
	var list []string
	for _, a := range d.Selection.Addresses {
		list = append(list, a.IP.String())
	}
	return strings.Join(list, " ")
}

// A proxy records a driver's requests, and answers in the server's place those that its rule picks.
type proxy struct {
	next http.RoundTripper
	mu   sync.Mutex
	rule func(*http.Request) *http.Response
	seen []string
}

func behindProxy(t *testing.T, s *nutanixtest.Server) (nutanix.Config, *proxy) {
	t.Helper()
	c := s.Config()
	bundle, err := c.TrustBundle(t.Context())
	must(t, err)
	roots := x509.NewCertPool()
	roots.AppendCertsFromPEM(bundle)
	p := &proxy{next: &http.Transport{TLSClientConfig: &tls.Config{RootCAs: roots}}}
	c.TrustBundle, c.Transport = nil, p
	return c, p
}

// offline is a config whose every request goes to rule.
func offline(rule func(*http.Request) *http.Response) (nutanix.Config, *proxy) {
	p := &proxy{rule: rule}
	return nutanix.Config{
		Address: "127.0.0.1", Transport: p, VMReadsPerSecond: -1, RetryWait: time.Microsecond,
		Credentials: func(context.Context) (nutanix.Credentials, error) { return nutanix.Credentials{APIKey: "key"}, nil },
	}, p
}

func (p *proxy) RoundTrip(r *http.Request) (*http.Response, error) {
	p.mu.Lock()
	p.seen = append(p.seen, r.URL.Path)
	rule := p.rule
	p.mu.Unlock()
	if rule != nil {
		if resp := rule(r); resp != nil {
			return resp, nil
		}
	}
	return p.next.RoundTrip(r)
}

// answer makes the proxy answer each request whose URL holds part.
func (p *proxy) answer(part string, status int, body string) {
	p.mu.Lock()
	defer p.mu.Unlock()
	p.rule = func(r *http.Request) *http.Response {
		if !strings.Contains(r.URL.String(), part) {
			return nil
		}
		return response(status, body)
	}
}

func (p *proxy) pass() {
	p.mu.Lock()
	defer p.mu.Unlock()
	p.rule = nil
}

// take returns the paths asked for since it was last called.
func (p *proxy) take() []string {
	p.mu.Lock()
	defer p.mu.Unlock()
	seen := p.seen
	p.seen = nil
	return seen
}

func response(status int, body string) *http.Response {
	return &http.Response{StatusCode: status, Header: http.Header{}, Body: io.NopCloser(strings.NewReader(body))}
}
