// Package cluster reaches Kubernetes through clients that cannot write.
package cluster

import (
	"context"
	"errors"
	"fmt"

	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/client-go/dynamic"
	"k8s.io/client-go/kubernetes"
	"k8s.io/client-go/rest"
)

// A Cluster is a set of clients that cannot write.
type Cluster struct {
	Location
	kubernetes.Interface
	Dynamic   dynamic.Interface
	Config    *rest.Config // without the guard
	Namespace string       // -n, or else the context's
}

// A Resource lists its versions, the preferred first.
type Resource struct {
	Group, Name string
	Versions    []string
}

// ErrNotServed says that a cluster has no version of a custom resource.
var ErrNotServed = errors.New("the cluster does not serve them")

// List reads custom resources into T, which needs only the fields that are of use.
func List[T any](ctx context.Context, c *Cluster, r Resource, namespace string) ([]T, error) {
	failed := func(err error) error { return fmt.Errorf("listing %s.%s: %w", r.Name, r.Group, err) }
	for _, version := range r.Versions {
		resource := schema.GroupVersionResource{Group: r.Group, Version: version, Resource: r.Name}
		raw, err := c.Dynamic.Resource(resource).Namespace(namespace).List(ctx, metav1.ListOptions{})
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
	return nil, failed(ErrNotServed)
}

// ListIfServed is for resources that only some clusters have.
func ListIfServed[T any](ctx context.Context, c *Cluster, r Resource, namespace string) ([]T, error) {
	items, err := List[T](ctx, c, r, namespace)
	if errors.Is(err, ErrNotServed) {
		return nil, nil
	}
	return items, err
}

// Key returns namespace/name.
func Key(o metav1.ObjectMeta) string { return o.Namespace + "/" + o.Name }
