package kubestore

import (
	"context"
	"errors"
	"fmt"

	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/client-go/dynamic"
)

// A Resource lists its versions, the preferred first.
type Resource struct {
	Group, Name string
	Versions    []string
}

// ErrNotServed means that the cluster has no such resource.
var ErrNotServed = errors.New("the cluster does not serve them")

// List reads the objects in a namespace or, given "", in all. T needs only the fields that are of use.
func List[T any](ctx context.Context, client dynamic.Interface, r Resource, namespace string) ([]T, error) {
	for _, version := range r.Versions {
		raw, err := client.Resource(schema.GroupVersionResource{Group: r.Group, Version: version, Resource: r.Name}).Namespace(namespace).List(ctx, metav1.ListOptions{})
		if apierrors.IsNotFound(err) {
			continue
		}
		var list struct {
			Items []T `json:"items"`
		}
		if err == nil {
			err = runtime.DefaultUnstructuredConverter.FromUnstructured(raw.UnstructuredContent(), &list)
		}
		if err != nil {
			return nil, fmt.Errorf("listing %s.%s: %w", r.Name, r.Group, err)
		}
		return list.Items, nil
	}
	return nil, fmt.Errorf("listing %s.%s: %w", r.Name, r.Group, ErrNotServed)
}

// ListIfServed is for resources that only some clusters have.
func ListIfServed[T any](ctx context.Context, client dynamic.Interface, r Resource, namespace string) ([]T, error) {
	items, err := List[T](ctx, client, r, namespace)
	if errors.Is(err, ErrNotServed) {
		return nil, nil
	}
	return items, err
}

// Key returns "namespace/name".
func Key(o metav1.ObjectMeta) string { return o.Namespace + "/" + o.Name }
