package configmap

import (
	"context"
	"errors"
	"fmt"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/util/validation"
	corev1client "k8s.io/client-go/kubernetes/typed/core/v1"

	"github.com/providerkit/providerkit/ipam"
	"github.com/providerkit/providerkit/ipam/internal/kubestore"
)

// poolLabel is how List finds pools.
const poolLabel = "ipam.providerkit/pool"

// A Store is a pool in one ConfigMap.
type Store struct {
	client          corev1client.ConfigMapInterface
	namespace, name string
	latest          kubestore.Latest[*corev1.ConfigMap]
}

// NewStore returns the store for a ConfigMap, given a client such as clientset.CoreV1(). It does no I/O.
func NewStore(client corev1client.ConfigMapsGetter, namespace, name string) (*Store, error) {
	if len(validation.IsDNS1123Label(namespace))+len(validation.IsDNS1123Subdomain(name)) > 0 {
		return nil, fmt.Errorf("%w: %q and %q are not the namespace and name of a ConfigMap", ipam.ErrInvalid, namespace, name)
	}
	if client == nil {
		return nil, fmt.Errorf("%w: the client is nil", ipam.ErrInvalid)
	}
	return &Store{client: client.ConfigMaps(namespace), namespace: namespace, name: name}, nil
}

// List returns a store for each ConfigMap labelled ipam.providerkit/pool, in a namespace or, given "", in all.
func List(ctx context.Context, client corev1client.ConfigMapsGetter, namespace string) ([]*Store, error) {
	list, err := client.ConfigMaps(namespace).List(ctx, metav1.ListOptions{LabelSelector: poolLabel})
	if err != nil {
		return nil, fmt.Errorf("listing ConfigMap pools: %w", err)
	}
	var stores []*Store
	for _, cm := range list.Items {
		stores = append(stores, &Store{client: client.ConfigMaps(cm.Namespace), namespace: cm.Namespace, name: cm.Name})
	}
	return stores, nil
}

// Info implements [ipam.Store]. The name is "namespace/name".
func (s *Store) Info() ipam.StoreInfo {
	return ipam.StoreInfo{Name: s.namespace + "/" + s.name, UIDs: true, Times: true}
}

func (s *Store) get(ctx context.Context) (*corev1.ConfigMap, error) {
	cm, err := s.client.Get(ctx, s.name, metav1.GetOptions{})
	if err != nil {
		return nil, kubestore.ReadError(err, s.name)
	}
	s.latest.Set(cm)
	return cm, nil
}

// Load implements [ipam.Store].
func (s *Store) Load(ctx context.Context, have string) (ipam.State, error) {
	cm, err := s.get(ctx)
	if err != nil {
		return ipam.State{}, err
	}
	if cm.ResourceVersion == have {
		return ipam.State{Version: have}, nil
	}
	state, err := decodeRecords(cm.Data)
	if err != nil {
		return ipam.State{}, err
	}
	state.Version = cm.ResourceVersion
	state.Spec, state.Unusable = decodeSpec(cm.Data[keySpec])
	if cm.DeletionTimestamp != nil {
		state.Unusable = fmt.Errorf("%w: it is being deleted", ipam.ErrPoolNotFound)
	}
	return state, nil
}

// Commit implements [ipam.Store].
func (s *Store) Commit(ctx context.Context, version string, change ipam.Change) (string, error) {
	cm, err := s.latest.At(ctx, version, s.get)
	if err != nil {
		return "", err
	}
	state, err := decodeRecords(cm.Data)
	if err != nil {
		return "", fmt.Errorf("%w: %w", ipam.ErrRefused, err)
	}
	cm = cm.DeepCopy()
	encodeRecords(cm.Data, apply(state, change))
	next, err := s.update(ctx, cm)
	if err == nil && next == version {
		metav1.SetMetaDataAnnotation(&cm.ObjectMeta, kubestore.FenceAnnotation, version)
		return s.update(ctx, cm)
	}
	return next, err
}

func (s *Store) update(ctx context.Context, cm *corev1.ConfigMap) (version string, err error) {
	size := 0
	for _, value := range cm.Data {
		size += len(value)
	}
	for _, value := range cm.BinaryData {
		size += len(value)
	}
	if size > corev1.MaxSecretSize {
		return "", fmt.Errorf("%w: the ConfigMap would pass its limit of %d bytes; add another pool", ipam.ErrStoreFull, corev1.MaxSecretSize)
	}
	cm, err = s.client.Update(ctx, cm, metav1.UpdateOptions{FieldManager: kubestore.FieldManager})
	if err != nil {
		return "", kubestore.WriteError(err, s.name)
	}
	s.latest.Set(cm)
	return cm.ResourceVersion, nil
}

// Apply creates the pool, or replaces its spec. An address that falls outside the new ranges stays
// with its owner, and is not given out again. Its subnet must remain until then.
func (s *Store) Apply(ctx context.Context, spec ipam.Spec) error {
	if err := kubestore.Retry(ctx, func() error { return s.apply(ctx, spec) }); err != nil {
		return fmt.Errorf("applying pool %s: %w", s.Info().Name, err)
	}
	return nil
}

func (s *Store) apply(ctx context.Context, spec ipam.Spec) error {
	cm, err := s.get(ctx)
	exists := err == nil
	if errors.Is(err, ipam.ErrPoolNotFound) {
		cm = &corev1.ConfigMap{ObjectMeta: metav1.ObjectMeta{Name: s.name}, Data: map[string]string{keyFormat: format}}
	} else if err != nil {
		return err
	}
	state, err := decodeRecords(cm.Data)
	if err != nil {
		return err
	}
	if err := spec.Validate(state.Held...); err != nil {
		return err
	}
	text, err := encodeSpec(spec)
	if err != nil || (text == cm.Data[keySpec] && cm.Labels[poolLabel] == "true") {
		return err
	}
	cm = cm.DeepCopy()
	cm.Data[keySpec] = text
	metav1.SetMetaDataLabel(&cm.ObjectMeta, poolLabel, "true")
	if exists {
		_, err = s.update(ctx, cm)
	} else {
		_, err = s.client.Create(ctx, cm, metav1.CreateOptions{FieldManager: kubestore.FieldManager})
	}
	return err
}
