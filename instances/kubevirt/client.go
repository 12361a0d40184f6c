package kubevirt

import (
	"cmp"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"net/http"
	"net/url"
	"path"
	"strconv"
	"strings"

	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	utilnet "k8s.io/apimachinery/pkg/util/net"
	"k8s.io/client-go/dynamic"
	"k8s.io/client-go/rest"

	"github.com/providerkit/providerkit/instances"
	"github.com/providerkit/providerkit/instances/driverkit"
)

const pageSize = 500

// A client keeps a REST client with the credentials of the moment.
type client struct {
	base  *url.URL
	conns driverkit.Session[Credentials, *connection]
}

type connection struct {
	*rest.RESTClient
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
	c.conns.Login = func(_ context.Context, creds Credentials) (*connection, error) { return c.connect(cfg, creds) }
	c.conns.Logout = func(_ context.Context, conn *connection) error {
		utilnet.CloseIdleConnectionsFor(conn.owned)
		return nil
	}
	return c, nil
}

// connect makes no request. A rejected token is therefore not backed off from: it locks no account,
// and an API server that is starting rejects good ones.
func (c *client) connect(cfg Config, creds Credentials) (_ *connection, err error) {
	conn, web := &connection{}, http.Client{Timeout: cfg.REST.Timeout}
	if cfg.HTTPClient != nil {
		web = *cfg.HTTPClient
	} else if conn.owned, err = rest.TransportFor(creds.applyTo(cfg.REST)); err != nil {
		return nil, fmt.Errorf("using the host cluster's credentials: %w", err)
	}
	web.Transport = driverkit.LimitReplies(cmp.Or(conn.owned, web.Transport, http.DefaultTransport), cfg.MaxReplyBytes)
	web.CheckRedirect = noRedirects
	conn.RESTClient, err = rest.UnversionedRESTClientForConfigAndClient(dynamic.ConfigFor(c.address()), &web)
	return conn, err
}

// address leaves the credentials to the transport, and the pace to the Inventory.
func (c *client) address() *rest.Config { return &rest.Config{Host: c.base.String(), QPS: -1} }

// The transport would send the token wherever a redirect led.
func noRedirects(*http.Request, []*http.Request) error { return http.ErrUseLastResponse }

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
	var data []byte
	err := c.conns.Do(ctx, func(conn *connection) error {
		req := conn.Get()
		if r.body != nil {
			req = conn.Post().SetHeader("Content-Type", "application/json").Body(r.body)
		}
		for key := range r.query {
			req.Param(key, r.query.Get(key))
		}
		// By default it would retry for ten seconds.
		result := req.AbsPath(r.path).SetHeader("Accept", cmp.Or(r.accept, "application/json")).MaxRetries(0).Do(ctx)
		data, _ = result.Raw()
		return explain(result.Error())
	})
	if err != nil {
		return nil, fmt.Errorf("reading %s: %w", r.path, err)
	}
	out := new(T)
	if err := json.Unmarshal(data, out); err != nil {
		return nil, fmt.Errorf("reading %s: the reply is not what the Kubernetes API sends: %w", r.path, err)
	}
	return out, nil
}

// explain adds the status code and our advice to a refusal.
func explain(err error) error {
	var e *apierrors.StatusError
	if !errors.As(err, &e) {
		return err
	}
	if apierrors.IsUnexpectedServerError(e) {
		e.ErrStatus.Message = http.StatusText(int(e.ErrStatus.Code)) // in place of a proxy's page, which may quote the token
	}
	switch err = fmt.Errorf("HTTP %d: %w", e.ErrStatus.Code, err); {
	case apierrors.IsUnauthorized(e):
		return fmt.Errorf("%w; %w: the token or certificate is wrong, revoked or expired", err, instances.ErrUnauthorized)
	case apierrors.IsNotFound(e) && missing(e) == "/":
		return fmt.Errorf("%w; is this the host cluster, and are KubeVirt's CRDs installed?", err)
	}
	return err
}

// missing returns the "resource/name" that the API server itself says is not there.
// apierrors.IsNotFound is also true of a missing route or CRD, and of a proxy's 404.
func missing(err error) string {
	var e *apierrors.StatusError
	if errors.As(err, &e) && e.ErrStatus.Reason == metav1.StatusReasonNotFound && e.ErrStatus.Code == http.StatusNotFound && e.ErrStatus.Details != nil {
		return e.ErrStatus.Details.Kind + "/" + e.ErrStatus.Details.Name
	}
	return "/"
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
	case missing(err) == path.Base(c.path)+"/"+name:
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
	items, err := driverkit.Pages(func(from string) ([]T, string, error) {
		p, err := c.page(ctx, pageSize, from)
		if err != nil {
			return nil, "", err
		}
		return p.Items, p.Metadata.Continue, nil
	})
	all := make(map[string]*T, len(items))
	for i := range items {
		if !validName(c.name(&items[i])) {
			return nil, fmt.Errorf("reading %s: an item has no valid name", c.path)
		}
		all[c.name(&items[i])] = &items[i]
	}
	return all, err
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
