package claims

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"sync"

	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/client-go/discovery"
	"k8s.io/client-go/dynamic"

	"github.com/providerkit/providerkit/ipam"
	"github.com/providerkit/providerkit/ipam/internal/kubestore"
)

// anyGroup stands for the group of a reference that gives only a kind.
const anyGroup = "*"

// An object is a pool or an owner, of any kind.
type object struct {
	metav1.ObjectMeta `json:"metadata"`
	Status            map[string]any `json:"status"`
}

func (o *object) usage() *ipam.Usage {
	var u ipam.Usage
	for field, n := range map[string]*int64{"total": &u.Total, "used": &u.Held, "free": &u.Free} {
		var found bool
		if *n, found, _ = unstructured.NestedInt64(o.Status, "ipAddresses", field); !found {
			return nil
		}
	}
	return &u
}

// A directory finds objects whose kinds are known only from references to them. It lists each kind once.
type directory struct {
	client    dynamic.Interface
	namespace string // "" for all
	served    func() ([]*metav1.APIResourceList, error)
	lists     map[schema.GroupKind]func() ([]object, error)
}

func newDirectory(client dynamic.Interface, kinds discovery.ServerResourcesInterface, namespace string) *directory {
	return &directory{client, namespace, sync.OnceValues(kinds.ServerPreferredResources), map[schema.GroupKind]func() ([]object, error){}}
}

// resources fails with kubestore.ErrNotServed if the cluster certainly has no such kind.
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
		err = kubestore.ErrNotServed
	case apierrors.IsForbidden(err): // its text is only "unknown"
		err = errors.New("the API server's list of kinds, at /api and /apis, is forbidden")
	}
	return nil, fmt.Errorf("looking for %ss: %w", kind.Kind, err)
}

// pool names the pool that something in namespace refers to.
func (dir *directory) pool(namespace string, ref PoolRef) Object {
	if found, err := dir.resources(ref.kind()); err == nil && !found[0].Namespaced {
		namespace = ""
	}
	return Object{ref.Kind, namespace, ref.Name}
}

// find returns nil if the object does not exist. An empty UID matches any.
func (dir *directory) find(ctx context.Context, kind schema.GroupKind, want metav1.ObjectMeta) (*object, error) {
	if dir.lists[kind] == nil {
		dir.lists[kind] = sync.OnceValues(func() ([]object, error) { return dir.list(ctx, kind) })
	}
	all, err := dir.lists[kind]()
	if i := slices.IndexFunc(all, func(o object) bool {
		return o.Name == want.Name && (o.Namespace == "" || o.Namespace == want.Namespace) && (want.UID == "" || want.UID == o.UID)
	}); i >= 0 {
		return &all[i], nil
	}
	return nil, err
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
		found, err := kubestore.List[object](ctx, dir.client, kubestore.Resource{Group: r.Group, Name: r.Name, Versions: []string{r.Version}}, namespace)
		if err != nil {
			return nil, err
		}
		all = append(all, found...)
	}
	return all, nil
}
