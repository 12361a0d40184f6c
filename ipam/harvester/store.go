package harvester

import (
	"context"
	"encoding/json"
	"fmt"
	"strings"
	"sync/atomic"

	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/apimachinery/pkg/util/validation"
	"k8s.io/client-go/dynamic"

	"github.com/providerkit/providerkit/ipam"
	"github.com/providerkit/providerkit/ipam/internal/kubestore"
)

var resource = schema.GroupVersionResource{Group: "loadbalancer.harvesterhci.io", Version: "v1beta1", Resource: "ippools"}

// A Store is one IPPool.
type Store struct {
	cluster dynamic.Interface
	client  dynamic.ResourceInterface
	name    string
	latest  atomic.Pointer[unstructured.Unstructured] // so that a commit needs no read; never modified
}

// NewStore returns the store for a pool, given as "name" or "namespace/name".
// IPPools are cluster-scoped, so the namespace is ignored. It does no I/O.
func NewStore(client dynamic.Interface, ref string) (*Store, error) {
	name := strings.TrimSpace(ref)
	if _, after, ok := strings.Cut(name, "/"); ok {
		name = after
	}
	if len(validation.IsDNS1123Subdomain(name)) > 0 {
		return nil, fmt.Errorf("%w: pool reference %q is not a name or namespace/name", ipam.ErrInvalid, ref)
	}
	if client == nil {
		return nil, fmt.Errorf("%w: the client is nil", ipam.ErrInvalid)
	}
	return &Store{cluster: client, client: client.Resource(resource), name: name}, nil
}

// List returns a store for each IPPool, in order of name. A cluster without the CRD has none.
func List(ctx context.Context, client dynamic.Interface) ([]*Store, error) {
	pools, err := client.Resource(resource).List(ctx, metav1.ListOptions{})
	if apierrors.IsNotFound(err) {
		return nil, nil
	}
	if err != nil {
		return nil, fmt.Errorf("listing IPPools: %w", err)
	}
	var stores []*Store
	for _, pool := range pools.Items {
		stores = append(stores, &Store{cluster: client, client: client.Resource(resource), name: pool.GetName()})
	}
	return stores, nil
}

// Info implements [ipam.Store]. An IPPool records no times.
func (s *Store) Info() ipam.StoreInfo { return ipam.StoreInfo{Name: s.name, UIDs: true} }

func (s *Store) get(ctx context.Context) (*unstructured.Unstructured, error) {
	object, err := s.client.Get(ctx, s.name, metav1.GetOptions{})
	if apierrors.IsNotFound(err) && !kubestore.Absent(err, s.name) {
		return nil, fmt.Errorf("the server does not serve IPPools; is this the Harvester cluster? %w", err)
	}
	if err != nil {
		return nil, kubestore.ReadError(err, s.name)
	}
	if object.GetResourceVersion() == "" {
		return nil, kubestore.ErrNoVersions
	}
	s.latest.Store(object)
	return object, nil
}

// Load implements [ipam.Store].
func (s *Store) Load(ctx context.Context, have string) (ipam.State, error) {
	object, err := s.get(ctx)
	if err != nil {
		return ipam.State{}, err
	}
	if object.GetResourceVersion() == have {
		return ipam.State{Version: have}, nil
	}
	pool, err := decode(object)
	if err != nil {
		return ipam.State{}, err
	}
	return pool.state()
}

// Commit implements [ipam.Store].
func (s *Store) Commit(ctx context.Context, version string, change ipam.Change) (string, error) {
	object := s.latest.Load()
	if object == nil || object.GetResourceVersion() != version {
		var err error
		if object, err = s.get(ctx); err != nil {
			return "", err
		}
		if object.GetResourceVersion() != version {
			return "", ipam.ErrConflict
		}
	}
	pool, err := decode(object)
	if err != nil {
		return "", fmt.Errorf("%w: %w", ipam.ErrRefused, err)
	}
	p := pool.patchFor(change)
	if err := pool.checkRoom(p); err != nil {
		return "", err
	}
	next := version
	if len(p.Status.Allocated)+len(p.Status.History) > 0 {
		next, err = s.patch(ctx, p)
	}
	if err == nil && next == version {
		p.Metadata.Annotations = map[string]string{kubestore.FenceAnnotation: version}
		next, err = s.patch(ctx, p)
	}
	return next, kubestore.WriteError(err, s.name)
}

func (s *Store) patch(ctx context.Context, p patch) (version string, err error) {
	body, err := json.Marshal(p)
	if err != nil {
		return "", err
	}
	object, err := s.client.Patch(ctx, s.name, types.MergePatchType, body, metav1.PatchOptions{FieldManager: kubestore.FieldManager})
	if err != nil {
		return "", err
	}
	s.latest.Store(object)
	return object.GetResourceVersion(), nil
}
