package main

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"regexp"
	"slices"
	"strings"

	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/client-go/dynamic"
	"k8s.io/client-go/kubernetes"
	"k8s.io/client-go/rest"
	"k8s.io/client-go/tools/clientcmd"
)

// A location is a cluster as the flags name it.
type location struct{ kubeconfig, context string }

// A cluster is a set of clients that cannot write.
type cluster struct {
	location
	kubernetes.Interface
	dynamic   dynamic.Interface
	config    *rest.Config // without the guard
	namespace string       // -n, or else the context's
}

func (d *doctor) connect(at location) (*cluster, error) {
	rules := clientcmd.NewDefaultClientConfigLoadingRules()
	// The migration would copy a file into ~/.kube.
	rules.ExplicitPath, rules.MigrationRules = at.kubeconfig, nil
	loader := clientcmd.NewNonInteractiveDeferredLoadingClientConfig(rules, &clientcmd.ConfigOverrides{CurrentContext: at.context})
	config, err := loader.ClientConfig()
	if err != nil {
		return nil, kubeconfigError(err)
	}
	config.Timeout, config.QPS, config.UserAgent, config.WarningHandler = d.requestTimeout, -1, "providerkit-doctor", rest.NoWarnings{}
	// An auth provider would save a refreshed token to the kubeconfig.
	config.AuthConfigPersister = nil

	c := &cluster{location: at, config: config}
	if c.namespace, _, err = loader.Namespace(); err != nil {
		return nil, kubeconfigError(err)
	}
	c.namespace = cmp.Or(d.namespace, c.namespace)
	if c.Interface, err = kubernetes.NewForConfig(guarded(config, isRead)); err != nil {
		return nil, err
	}
	c.dynamic, err = dynamic.NewForConfig(guarded(config, isRead))
	return c, err
}

var unparsable = regexp.MustCompile(`error loading config file "[^"]*"`)

// kubeconfigError leaves out the parser's words, which can quote a token.
func kubeconfigError(err error) error {
	switch text := err.Error(); {
	case clientcmd.IsEmptyConfig(err):
		return errors.New("there is no kubeconfig with a current context; set --kubeconfig or KUBECONFIG, or --context")
	case unparsable.MatchString(text):
		return fmt.Errorf("%s: it is unreadable, or not a kubeconfig", unparsable.FindString(text))
	case strings.Contains(text, "proxy-url"):
		return errors.New("the kubeconfig's proxy-url is not an http, https or socks5 URL")
	}
	return fmt.Errorf("reading the kubeconfig: %w", err)
}

func (d *doctor) separateManagement() bool { return d.management != location{} }

// connectManagement reaches the cluster that holds Cluster API's objects: by default, the one examined.
func (d *doctor) connectManagement() (*cluster, error) {
	if !d.separateManagement() {
		return d.connect(d.target)
	}
	return d.connect(location{cmp.Or(d.management.kubeconfig, d.target.kubeconfig), d.management.context})
}

// flags point another tool at the cluster.
func (l location) flags() (words []string) {
	if l.kubeconfig != "" {
		words = append(words, "--kubeconfig="+l.kubeconfig)
	}
	if l.context != "" {
		words = append(words, "--context="+l.context)
	}
	return words
}

// kubectl returns a command that reaches this cluster, whatever the current context is.
func (l location) kubectl(args ...string) string {
	return shell(slices.Concat([]string{"kubectl"}, l.flags(), args)...)
}

// A customResource lists its versions, the preferred first.
type customResource struct {
	group, name string
	versions    []string
}

var errNotServed = errors.New("the cluster does not serve them")

// list reads custom resources into T, which needs only the fields that are of use.
func list[T any](ctx context.Context, c *cluster, r customResource, namespace string) ([]T, error) {
	failed := func(err error) error { return fmt.Errorf("listing %s.%s: %w", r.name, r.group, err) }
	for _, version := range r.versions {
		resource := schema.GroupVersionResource{Group: r.group, Version: version, Resource: r.name}
		raw, err := c.dynamic.Resource(resource).Namespace(namespace).List(ctx, metav1.ListOptions{})
		if apierrors.IsNotFound(err) {
			continue
		} else if apierrors.IsForbidden(err) {
			return nil, err // it names the resource
		} else if err != nil {
			return nil, failed(err)
		}
		items := make([]T, len(raw.Items))
		for i, item := range raw.Items {
			if err := runtime.DefaultUnstructuredConverter.FromUnstructured(item.Object, &items[i]); err != nil {
				return nil, failed(fmt.Errorf("%s: %w", item.GetName(), err))
			}
		}
		return items, nil
	}
	return nil, failed(errNotServed)
}

// listIfServed is for resources that only some clusters have.
func listIfServed[T any](ctx context.Context, c *cluster, r customResource, namespace string) ([]T, error) {
	items, err := list[T](ctx, c, r, namespace)
	if errors.Is(err, errNotServed) {
		return nil, nil
	}
	return items, err
}

func key(o metav1.ObjectMeta) string { return o.Namespace + "/" + o.Name }
