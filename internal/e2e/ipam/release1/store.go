// Package release1 is the first release's ConfigMap store, for tests of what it does to a pool
// that has been migrated. records.go is that release's file, and must not be changed.
package release1

import (
	"context"
	"fmt"

	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	corev1client "k8s.io/client-go/kubernetes/typed/core/v1"

	"github.com/providerkit/providerkit/internal/textfile"
	"github.com/providerkit/providerkit/ipam"
)

// A Store reads and writes a pool in format 1.
type Store struct {
	Client corev1client.ConfigMapInterface
	Name   string
	Spec   ipam.Spec // stands in for the key that both releases read alike
}

func clean(text string) string { return string(textfile.Clean([]byte(text))) }

// Info implements [ipam.Store].
func (s Store) Info() ipam.StoreInfo { return ipam.StoreInfo{Name: s.Name, UIDs: true, Times: true} }

// Load implements [ipam.Store].
func (s Store) Load(ctx context.Context, _ string) (ipam.State, error) {
	cm, err := s.Client.Get(ctx, s.Name, metav1.GetOptions{})
	if err != nil {
		return ipam.State{}, err
	}
	state, err := decodeRecords(cm.Data)
	if err == nil && cm.Data[keySpec] == "" {
		err = fmt.Errorf("%w: the pool has no ranges", ipam.ErrInvalid)
	}
	state.Version, state.Spec = cm.ResourceVersion, s.Spec
	return state, err
}

// Commit implements [ipam.Store].
func (s Store) Commit(ctx context.Context, version string, change ipam.Change) (string, error) {
	cm, err := s.Client.Get(ctx, s.Name, metav1.GetOptions{})
	if err != nil {
		return "", err
	}
	state, err := decodeRecords(cm.Data)
	if err != nil || cm.ResourceVersion != version {
		return "", ipam.ErrConflict
	}
	encodeRecords(cm.Data, apply(state, change))
	metav1.SetMetaDataAnnotation(&cm.ObjectMeta, "ipam.providerkit/fence", version)
	if cm, err = s.Client.Update(ctx, cm, metav1.UpdateOptions{}); apierrors.IsConflict(err) {
		return "", ipam.ErrConflict
	}
	return cm.GetResourceVersion(), err
}
