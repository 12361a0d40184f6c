package etcdkubelet

import (
	"context"
	"testing"

	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/providerkit/providerkit/internal/testenv/etcdcluster"
)

// write retries, because on a loaded machine the API server's own etcd times out. A refusal fails the test at once.
func write(t testing.TB, what string, try func() error) {
	t.Helper()
	etcdcluster.Eventually(t, what, func() error {
		err := try()
		if apierrors.IsInvalid(err) || apierrors.IsBadRequest(err) {
			t.Fatalf("%s: %v", what, err)
		}
		return err
	})
}

// Create makes an object unless it exists, as it may after a try that timed out.
func Create[T metav1.Object](t testing.TB, create func(context.Context, T, metav1.CreateOptions) (T, error), object T) {
	t.Helper()
	write(t, "the creation of "+object.GetName(), func() error {
		if _, err := create(t.Context(), object, metav1.CreateOptions{}); !apierrors.IsAlreadyExists(err) {
			return err
		}
		return nil
	})
}

func ignoreNotFound(err error) error {
	if apierrors.IsNotFound(err) {
		return nil
	}
	return err
}
