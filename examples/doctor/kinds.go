package main

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"sync"

	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/client-go/discovery"
)

// anyGroup stands for the group of a reference that gives only a kind.
const anyGroup = "*"

// A directory finds objects whose kinds are known only from references to them. It lists each kind once.
type directory struct {
	cluster   *cluster
	namespace string // "" for all
	served    func() ([]*metav1.APIResourceList, error)
	lists     map[schema.GroupKind]func() ([]object, error)
}

func newDirectory(c *cluster, namespace string) *directory {
	return &directory{c, namespace, sync.OnceValues(c.Discovery().ServerPreferredResources), map[schema.GroupKind]func() ([]object, error){}}
}

// resources fails with errNotServed if the cluster certainly has no such kind.
func (dir *directory) resources(kind schema.GroupKind) (found []metav1.APIResource, err error) {
	inGroup := func(v schema.GroupVersion) bool { return kind.Group == anyGroup || kind.Group == v.Group }
	lists, err := dir.served()
	for _, l := range lists {
		version, _ := schema.ParseGroupVersion(l.GroupVersion) // the client has parsed it before
		for _, r := range l.APIResources {
			if r.Kind == kind.Kind && inGroup(version) {
				r.Group, r.Version = version.Group, version.Version
				found = append(found, r)
			}
		}
	}
	if len(found) > 0 {
		return found, nil
	}
	// Some other group, such as the metrics server's, is often down.
	var partial *discovery.ErrGroupDiscoveryFailed
	if errors.As(err, &partial) {
		err = nil
		for version, cause := range partial.Groups {
			if inGroup(version) {
				err = cause
			}
		}
	}
	switch {
	case err == nil:
		err = errNotServed
	case apierrors.IsForbidden(err): // its text is only "unknown"
		err = errors.New("the API server's list of kinds, at /api and /apis, is forbidden")
	}
	return nil, fmt.Errorf("looking for %ss: %w", kind.Kind, err)
}

// name is how an object that something in namespace refers to appears in a report.
func (dir *directory) name(kind schema.GroupKind, namespace, name string) string {
	if found, err := dir.resources(kind); err == nil && !found[0].Namespaced {
		return kind.Kind + " " + name
	}
	return kind.Kind + " " + namespace + "/" + name
}

// has reports whether the object exists. An empty UID matches any.
func (dir *directory) has(ctx context.Context, kind schema.GroupKind, want metav1.ObjectMeta) (bool, error) {
	if dir.lists[kind] == nil {
		dir.lists[kind] = sync.OnceValues(func() ([]object, error) { return dir.list(ctx, kind) })
	}
	all, err := dir.lists[kind]()
	return slices.ContainsFunc(all, func(o object) bool {
		return o.Name == want.Name && (o.Namespace == "" || o.Namespace == want.Namespace) && (want.UID == "" || want.UID == o.UID)
	}), err
}

func (dir *directory) list(ctx context.Context, kind schema.GroupKind) (all []object, err error) {
	resources, err := dir.resources(kind)
	if err != nil {
		return nil, err
	}
	for _, r := range resources {
		namespace := ""
		if r.Namespaced {
			namespace = dir.namespace
		}
		found, err := list[object](ctx, dir.cluster, customResource{r.Group, r.Name, []string{r.Version}}, namespace)
		if err != nil {
			return nil, err
		}
		all = append(all, found...)
	}
	return all, nil
}
