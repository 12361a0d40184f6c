package nutanix

import (
	"bytes"
	"cmp"
	"context"
	"errors"
	"fmt"
	"net/http"
	"net/http/cookiejar"
	"net/url"
	"slices"
	"strings"
	"sync/atomic"
	"time"

	"github.com/hashicorp/go-retryablehttp"

	"github.com/providerkit/providerkit/instances"
	"github.com/providerkit/providerkit/instances/driverkit"
)

// A client sends requests to one Prism Central, in one session.
type client struct {
	config   Config
	host     string
	pacer    *pacer
	sessions driverkit.Session[access, *conn]
	// onRelogin is called at each login but the first, since an upgrade ends every session.
	onRelogin func()
	loggedIn  atomic.Bool
}

// access is all that a new session is made for when it changes.
type access struct {
	credentials Credentials
	trustBundle string
}

// A conn is one session, with the connections that were checked against its trust bundle.
type conn struct {
	host        string
	http        *retryablehttp.Client
	own         *http.Transport // nil if the caller gave one
	credentials Credentials
	cookies     http.CookieJar
	noCookies   atomic.Bool // Prism refused a cookie that it had only just set
}

type request struct {
	method, path string
	body         []byte
}

func get(path string) request { return request{method: http.MethodGet, path: path} }

func newClient(config Config, host string, onRelogin func()) *client {
	c := &client{config: config, host: host, pacer: newPacer(config.VMReadsPerSecond), onRelogin: onRelogin}
	c.sessions.Credentials, c.sessions.Login = c.access, c.login
	// Prism has no call that ends a session.
	c.sessions.Logout = func(_ context.Context, s *conn) error { s.close(); return nil }
	return c
}

func (c *client) access(ctx context.Context) (a access, err error) {
	if a.credentials, err = c.config.Credentials(ctx); err != nil {
		return a, err
	}
	if c.config.TrustBundle != nil && !c.config.Insecure {
		bundle, err := c.config.TrustBundle(ctx)
		if err != nil {
			return a, fmt.Errorf("trust bundle: %w", err)
		}
		a.trustBundle = string(bundle)
	}
	return a, a.credentials.validate()
}

// loginPaths are cheap reads, of which every generation serves one. Any request logs in.
var loginPaths = []string{
	"/api/clustermgmt/v4.0/config/clusters?$limit=1",
	v3Root + "/users/me",
	"/api/clustermgmt/v4.3/config/clusters?$limit=1",
}

func (c *client) login(ctx context.Context, a access) (*conn, error) {
	s, err := c.connect(a)
	if err != nil {
		return nil, err
	}
	for _, path := range loginPaths {
		// A route that is not served can still start a session.
		if _, err = s.send(ctx, get(path)); noRoute(err) && hasSession(s.cookies.Cookies(s.root())) {
			err = nil
		}
		if !noRoute(err) {
			break
		}
	}
	// Only a user who has logged in can be refused a permission.
	if err != nil && !driverkit.HasStatus(err, http.StatusForbidden) {
		s.close()
		return nil, fmt.Errorf("logging in with %s: %w", a.credentials, err)
	}
	if c.loggedIn.Swap(true) {
		c.onRelogin()
	}
	return s, nil
}

func (c *client) connect(a access) (*conn, error) {
	jar, err := cookiejar.New(nil)
	if err != nil {
		return nil, err
	}
	s := &conn{host: c.host, credentials: a.credentials, cookies: jar}
	transport := c.config.Transport
	if transport == nil {
		if s.own, err = driverkit.NewTransport([]byte(a.trustBundle), c.config.Insecure); err != nil {
			return nil, fmt.Errorf("trust bundle: %w", err)
		}
		transport = s.own
	}
	wait := cmp.Or(c.config.RetryWait, 500*time.Millisecond)
	s.http = &retryablehttp.Client{
		HTTPClient: &http.Client{
			Transport: c.pacer.wrap(driverkit.LimitReplies(transport, c.config.MaxReplyBytes)),
			// A redirect would carry an API key to wherever it points.
			CheckRedirect: func(*http.Request, []*http.Request) error { return http.ErrUseLastResponse },
		},
		RetryMax:     3,
		CheckRetry:   shouldRetry,
		ErrorHandler: retryablehttp.PassthroughErrorHandler,
		// The pacer adds the pause that Prism asks for, for every request and not only this one.
		Backoff: func(_, _ time.Duration, attempt int, _ *http.Response) time.Duration { return wait << attempt },
	}
	return s, nil
}

func shouldRetry(ctx context.Context, resp *http.Response, err error) (bool, error) {
	if errors.As(err, new(*driverkit.LimitError)) || errors.Is(err, errThrottled) {
		return false, nil
	}
	if err == nil && resp.StatusCode == http.StatusRequestTimeout {
		return true, nil
	}
	return retryablehttp.DefaultRetryPolicy(ctx, resp, err)
}

// do returns the body of a successful reply. Any other reply is a *driverkit.StatusError.
func (c *client) do(ctx context.Context, r request) (body []byte, err error) {
	renewed := false
	err = c.sessions.Do(ctx, func(s *conn) error {
		body, err = s.send(ctx, r)
		if renewed && errors.Is(err, instances.ErrUnauthorized) && s.credentials.apiKey() == "" && !s.noCookies.Swap(true) {
			body, err = s.send(ctx, r)
		}
		renewed = true
		return err
	})
	return body, err
}

func (s *conn) send(ctx context.Context, r request) ([]byte, error) {
	req, err := http.NewRequestWithContext(ctx, r.method, "https://"+s.host+r.path, bytes.NewReader(r.body))
	if err != nil {
		return nil, err
	}
	req.Header.Set("Accept", "application/json")
	req.Header.Set("Content-Type", "application/json")
	req.Header.Set("User-Agent", "providerkit")
	s.authorize(req)
	body, err := driverkit.Send(s, req, s.credentials.apiKey(), s.credentials.Password)
	if e, ok := driverkit.AsStatus(err); ok {
		explain(e)
	}
	return body, err
}

// RoundTrip sends req, with retries, and keeps the reply's cookies.
func (s *conn) RoundTrip(req *http.Request) (*http.Response, error) {
	resp, err := (&retryablehttp.RoundTripper{Client: s.http}).RoundTrip(req)
	if err == nil {
		s.keep(resp.Cookies())
	} else if resp != nil {
		_ = resp.Body.Close()
	}
	return resp, err
}

func (s *conn) authorize(r *http.Request) {
	if key := s.credentials.apiKey(); key != "" {
		r.Header.Set(apiKeyHeader, key)
		return
	}
	var cookies []*http.Cookie
	if !s.noCookies.Load() {
		cookies = s.cookies.Cookies(s.root())
	}
	for _, cookie := range cookies {
		r.AddCookie(cookie)
	}
	if !hasSession(cookies) {
		r.SetBasicAuth(s.credentials.Username, s.credentials.Password)
	}
}

// keep stores cookies until Prism refuses them, which leads to one login. If they expired here instead,
// every waiting request would carry the password, and an outdated one would lock the account.
func (s *conn) keep(cookies []*http.Cookie) {
	for _, c := range cookies {
		if c.Value != "" {
			s.cookies.SetCookies(s.root(), []*http.Cookie{{Name: c.Name, Value: c.Value, Quoted: c.Quoted}})
		}
	}
}

// hasSession tells Prism's cookies from a load balancer's.
func hasSession(cookies []*http.Cookie) bool {
	return slices.ContainsFunc(cookies, func(c *http.Cookie) bool { return strings.HasPrefix(c.Name, "NTNX_") })
}

// root is where every cookie is kept and looked for, whatever the path that set it.
func (s *conn) root() *url.URL { return &url.URL{Scheme: "https", Host: s.host, Path: "/api/"} }

func (s *conn) close() {
	if s.own != nil {
		s.own.CloseIdleConnections()
	}
}
