package main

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

// A cluster is a set of clients that cannot write.
type cluster struct {
	location
	kubernetes.Interface
	dynamic   dynamic.Interface
	config    *rest.Config // without the guard
	namespace string       // -n, or else the context's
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
