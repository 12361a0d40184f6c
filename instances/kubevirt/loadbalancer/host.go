package loadbalancer

import (
	"cmp"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"net/http"
	"strings"
	"sync"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/equality"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/apimachinery/pkg/util/jsonmergepatch"
	utilnet "k8s.io/apimachinery/pkg/util/net"
	"k8s.io/apimachinery/pkg/util/validation"
	"k8s.io/client-go/dynamic"
	"k8s.io/client-go/dynamic/dynamicinformer"
	"k8s.io/client-go/kubernetes"
	"k8s.io/client-go/rest"
	"k8s.io/client-go/tools/cache"

	"github.com/providerkit/providerkit/instances/kubevirt"
)

// A host is one namespace of the host cluster.
type host struct {
	kubernetes.Interface
	dynamic   dynamic.Interface
	namespace string
}

func connect(cfg kubevirt.Config) (host, error) {
	if cfg.REST == nil || cfg.REST.Host == "" {
		return host{}, errors.New("REST needs the address of the host cluster's API server")
	}
	if len(validation.IsDNS1123Label(cfg.Namespace)) > 0 {
		return host{}, fmt.Errorf("the namespace %.70q is not valid: want 1 to 63 lower-case letters, digits and hyphens", cfg.Namespace)
	}
	if _, _, err := rest.DefaultServerUrlFor(cfg.REST); err != nil {
		// The cause quotes the address, which can hold a password.
		return host{}, errors.New("the API server's address is not a URL or a host:port pair")
	}
	config := rest.CopyConfig(cfg.REST)
	// A timeout would cut the watches short, and client-go's 5 requests a second would hold up upstream's worker.
	config.Timeout, config.QPS, config.Burst = 0, cmp.Or(config.QPS, 100), cmp.Or(config.Burst, 200)
	config.UserAgent = cmp.Or(config.UserAgent, "providerkit")

	client := http.Client{Transport: &rotating{base: config, credentials: cfg.Credentials}}
	if cfg.HTTPClient != nil {
		client = *cfg.HTTPClient
		client.Timeout = 0
	}
	// The transport would send the token wherever a redirect led.
	client.CheckRedirect = func(*http.Request, []*http.Request) error { return http.ErrUseLastResponse }
	h := host{namespace: cfg.Namespace}
	var err error
	if h.Interface, err = kubernetes.NewForConfigAndClient(config, &client); err != nil {
		return host{}, err
	}
	h.dynamic, err = dynamic.NewForConfigAndClient(config, &client)
	return h, err
}

func (h host) key(name string) string { return h.namespace + "/" + name }

func (h host) informer(resource schema.GroupVersionResource, labels string) cache.SharedIndexInformer {
	return dynamicinformer.NewFilteredDynamicInformer(h.dynamic, resource, h.namespace, 0, cache.Indexers{},
		func(o *metav1.ListOptions) { o.LabelSelector = labels }).Informer()
}

// rotating sends each request with the credentials of the moment.
type rotating struct {
	base        *rest.Config
	credentials func(context.Context) (kubevirt.Credentials, error)

	mu        sync.Mutex
	last      kubevirt.Credentials
	transport http.RoundTripper
}

func (t *rotating) RoundTrip(req *http.Request) (*http.Response, error) {
	transport, err := t.current(req.Context())
	if err != nil {
		if req.Body != nil {
			req.Body.Close()
		}
		return nil, fmt.Errorf("using the host cluster's credentials: %w", err)
	}
	return transport.RoundTrip(req)
}

func (t *rotating) current(ctx context.Context) (_ http.RoundTripper, err error) {
	var now kubevirt.Credentials
	if t.credentials != nil {
		if now, err = t.credentials(ctx); err != nil {
			return nil, err
		}
	}
	t.mu.Lock()
	defer t.mu.Unlock()
	if t.transport != nil && now == t.last {
		return t.transport, nil
	}
	config := rest.CopyConfig(t.base)
	if now.Token != "" {
		config.BearerToken, config.BearerTokenFile, config.Username, config.Password = now.Token, "", "", ""
	}
	if now.CertPEM != "" {
		config.CertData, config.KeyData, config.CertFile, config.KeyFile = []byte(now.CertPEM), []byte(now.KeyPEM), "", ""
	}
	if now.CAPEM != "" {
		config.CAData, config.CAFile = []byte(now.CAPEM), ""
	}
	transport, err := rest.TransportFor(config)
	if err != nil {
		return nil, err
	}
	utilnet.CloseIdleConnectionsFor(t.transport)
	t.transport, t.last = transport, now
	return transport, nil
}

// absent reports whether err is the API server's word that there is no such object. A proxy's 404 is not.
func absent(err error, name string) bool {
	var status apierrors.APIStatus
	if !apierrors.IsNotFound(err) || apierrors.IsUnexpectedServerError(err) || !errors.As(err, &status) {
		return false
	}
	details := status.Status().Details
	return details != nil && details.Name == name
}

// raced reports whether a write rested on a cache that was behind. The watch will bring the newer version.
func raced(err error) bool { return apierrors.IsConflict(err) || apierrors.IsAlreadyExists(err) }

// sameObject makes a deletion fail if the name has passed to another object.
func sameObject(o metav1.Object) metav1.DeleteOptions {
	return metav1.DeleteOptions{Preconditions: metav1.NewUIDPreconditions(string(o.GetUID()))}
}

// patchService turns was into want, unless it has changed since. An update would drop the fields that our client does not know.
func patchService(ctx context.Context, client kubernetes.Interface, was, want *corev1.Service, subresources ...string) (*corev1.Service, error) {
	if equality.Semantic.DeepEqual(was, want) {
		return was, nil
	}
	// With no version in the original, the patch carries want's, and so becomes conditional.
	original := *was
	original.ResourceVersion = ""
	from, fromErr := json.Marshal(&original)
	to, toErr := json.Marshal(want)
	patch, err := jsonmergepatch.CreateThreeWayJSONMergePatch(from, to, from)
	if err = cmp.Or(fromErr, toErr, err); err == nil {
		want, err = client.CoreV1().Services(was.Namespace).Patch(ctx, was.Name, types.MergePatchType, patch, metav1.PatchOptions{}, subresources...)
	}
	if err != nil {
		return nil, fmt.Errorf("updating Service %s: %w", strings.Join(append([]string{keyOf(was)}, subresources...), "/"), err)
	}
	return want, nil
}

// with returns m with the key set, whether or not m was nil.
func with(m map[string]string, key, value string) map[string]string {
	if m == nil {
		m = map[string]string{}
	}
	m[key] = value
	return m
}
