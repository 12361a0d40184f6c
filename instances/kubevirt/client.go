package kubevirt

import (
	"bytes"
	"cmp"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"net/http"
	"net/url"
	"strconv"
	"strings"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	utilnet "k8s.io/apimachinery/pkg/util/net"
	"k8s.io/client-go/rest"

	"github.com/providerkit/providerkit/instances"
	"github.com/providerkit/providerkit/internal/limit"
	"github.com/providerkit/providerkit/internal/session"
)

const pageSize = 500

// A client reads JSON from the API server. It uses client-go's transport but not its REST client,
// which retries for ten seconds, throttles, and turns any 404 into "not found".
type client struct {
	base  *url.URL
	conns session.Manager[Credentials, *connection]
}

type connection struct {
	http  *http.Client
	owned http.RoundTripper // nil if the caller's
}

func newClient(cfg Config) (*client, error) {
	base, _, err := rest.DefaultServerUrlFor(cfg.REST)
	if err != nil {
		// The cause quotes the address, which can hold a password.
		return nil, errors.New("the API server's address is not a URL or a host:port pair")
	}
	c := &client{base: base}
	c.conns.Credentials = cfg.Credentials
	if cfg.Credentials == nil {
		c.conns.Credentials = func(context.Context) (Credentials, error) { return Credentials{}, nil }
	}
	c.conns.Login = func(_ context.Context, creds Credentials) (*connection, error) { return connect(cfg, creds) }
	c.conns.Logout = func(_ context.Context, conn *connection) error {
		utilnet.CloseIdleConnectionsFor(conn.owned)
		return nil
	}
	return c, nil
}

func connect(cfg Config, creds Credentials) (*connection, error) {
	conn := &connection{http: &http.Client{Timeout: cfg.REST.Timeout}}
	if cfg.HTTPClient != nil {
		*conn.http = *cfg.HTTPClient
	} else {
		var err error
		if conn.owned, err = rest.TransportFor(creds.applyTo(cfg.REST)); err != nil {
			return nil, fmt.Errorf("using the host cluster's credentials: %w", err)
		}
		conn.http.Transport = conn.owned
	}
	conn.http.Transport = limit.Transport(cmp.Or(conn.http.Transport, http.DefaultTransport), cfg.MaxReplyBytes)
	// The transport would send the token wherever a redirect led.
	conn.http.CheckRedirect = func(*http.Request, []*http.Request) error { return http.ErrUseLastResponse }
	return conn, nil
}

func (c Credentials) applyTo(base *rest.Config) *rest.Config {
	cfg := rest.CopyConfig(base)
	cfg.UserAgent = cmp.Or(cfg.UserAgent, "providerkit")
	if c.Token != "" {
		cfg.BearerToken, cfg.BearerTokenFile, cfg.Username, cfg.Password = c.Token, "", "", ""
	}
	if c.CertPEM != "" {
		cfg.CertData, cfg.KeyData, cfg.CertFile, cfg.KeyFile = []byte(c.CertPEM), []byte(c.KeyPEM), "", ""
	}
	if c.CAPEM != "" {
		cfg.CAData, cfg.CAFile = []byte(c.CAPEM), ""
	}
	return cfg
}

// A request is a GET, or a POST if it has a body.
type request struct {
	path   string
	query  url.Values
	accept string
	body   []byte
}

func fetch[T any](ctx context.Context, c *client, r request) (*T, error) {
	data, err := c.do(ctx, r)
	if err != nil {
		return nil, fmt.Errorf("reading %s: %w", r.path, err)
	}
	out := new(T)
	if err := json.Unmarshal(data, out); err != nil {
		return nil, fmt.Errorf("reading %s: the reply is not what the Kubernetes API sends: %w", r.path, err)
	}
	return out, nil
}

func (c *client) do(ctx context.Context, r request) ([]byte, error) {
	conn, err := c.conns.Get(ctx)
	if err != nil {
		return nil, err
	}
	u, method := c.base.JoinPath(r.path), http.MethodGet
	u.RawQuery = r.query.Encode()
	if r.body != nil {
		method = http.MethodPost
	}
	req, err := http.NewRequestWithContext(ctx, method, u.String(), bytes.NewReader(r.body))
	if err != nil {
		return nil, err
	}
	req.Header.Set("Accept", cmp.Or(r.accept, "application/json"))
	if r.body != nil {
		req.Header.Set("Content-Type", "application/json")
	}
	resp, err := conn.http.Do(req)
	if err != nil {
		return nil, err
	}
	defer resp.Body.Close()
	data, err := io.ReadAll(resp.Body)
	if err != nil {
		return nil, err
	}
	if resp.StatusCode != http.StatusOK && resp.StatusCode != http.StatusCreated {
		failure := &statusError{code: resp.StatusCode}
		_ = json.Unmarshal(data, &failure.status) // a proxy's reply has no Status
		return nil, failure
	}
	return data, nil
}

// A statusError is a reply that is not a success.
type statusError struct {
	code   int
	status metav1.Status
}

func (e *statusError) Error() string {
	text := fmt.Sprintf("%d %s", e.code, http.StatusText(e.code))
	if e.status.Message != "" {
		text += fmt.Sprintf(": %.500s", e.status.Message)
	}
	switch {
	case e.code == http.StatusUnauthorized:
		text += "; the token or certificate is wrong, revoked or expired"
	case e.code == http.StatusNotFound && (e.status.Details == nil || e.status.Details.Name == ""):
		text += "; is this the host cluster, and are KubeVirt's CRDs installed?"
	}
	return text
}

func (e *statusError) Is(target error) bool {
	return target == instances.ErrUnauthorized && e.code == http.StatusUnauthorized
}

func hasCode(err error, code int) bool {
	var e *statusError
	return errors.As(err, &e) && e.code == code
}

// isNoSuch reports whether err says that this very object is missing, and not its route or its CRD.
func isNoSuch(err error, resource, name string) bool {
	var e *statusError
	return errors.As(err, &e) && e.code == http.StatusNotFound && e.status.Reason == metav1.StatusReasonNotFound &&
		e.status.Details != nil && e.status.Details.Kind == resource && e.status.Details.Name == name
}

// A collection is the objects of one kind at one path.
type collection[T any] struct {
	client *client
	path   string
	accept string
	name   func(*T) string
}

// get returns nil if there is no such object. The name must be valid.
func (c collection[T]) get(ctx context.Context, name string) (*T, error) {
	object, err := fetch[T](ctx, c.client, request{path: c.path + "/" + name})
	switch {
	case isNoSuch(err, c.path[strings.LastIndex(c.path, "/")+1:], name):
		return nil, nil
	case err == nil && c.name(object) != name:
		return nil, fmt.Errorf("reading %s/%s: the reply is not that object", c.path, name)
	}
	return object, err
}

type page[T any] struct {
	metav1.TypeMeta
	Metadata metav1.ListMeta `json:"metadata"`
	Items    []T             `json:"items"`
}

func (c collection[T]) page(ctx context.Context, size int, from string) (*page[T], error) {
	query := url.Values{"limit": {strconv.Itoa(size)}}
	if from != "" {
		query.Set("continue", from)
	}
	p, err := fetch[page[T]](ctx, c.client, request{path: c.path, query: query, accept: c.accept})
	if err == nil && (!strings.HasSuffix(p.Kind, "List") || p.Metadata.ResourceVersion == "") {
		return nil, fmt.Errorf("reading %s: the reply is not a list", c.path)
	}
	return p, err
}

// list returns every object by name. With no resourceVersion given, its pages are one fresh snapshot.
func (c collection[T]) list(ctx context.Context) (map[string]*T, error) {
	all := map[string]*T{}
	var pager limit.Pager
	for from := ""; ; {
		if err := pager.Page(from); err != nil {
			return nil, fmt.Errorf("reading %s: %w", c.path, err)
		}
		p, err := c.page(ctx, pageSize, from)
		if err != nil {
			return nil, err
		}
		for i := range p.Items {
			name := c.name(&p.Items[i])
			if !validName(name) {
				return nil, fmt.Errorf("reading %s: an item has no valid name", c.path)
			}
			all[name] = &p.Items[i]
		}
		if from = p.Metadata.Continue; from == "" {
			return all, nil
		}
	}
}

func (c collection[T]) count(ctx context.Context) (int, error) {
	p, err := c.page(ctx, 1, "")
	if err != nil {
		return 0, err
	}
	if left := p.Metadata.RemainingItemCount; left != nil {
		return len(p.Items) + int(*left), nil
	}
	return len(p.Items), nil
}
