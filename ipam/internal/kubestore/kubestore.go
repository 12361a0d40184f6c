// Package kubestore holds what the stores on the Kubernetes API have in common.
package kubestore

import (
	"context"
	"errors"
	"fmt"
	"strings"
	"sync/atomic"

	apierrors "k8s.io/apimachinery/pkg/api/errors"

	"github.com/providerkit/providerkit/ipam"
)

const (
	// FieldManager is the name under which the API server records our writes.
	FieldManager = "providerkit-ipam"
	// FenceAnnotation is set to the old resourceVersion when a write has nothing else to change,
	// since the API server would otherwise leave the version where it is.
	FenceAnnotation = "ipam.providerkit/fence"
)

// Absent reports whether the API server itself said that the named object does not exist.
// A 404 for a route, or about something that a proxy or webhook needs, says nothing of the kind.
func Absent(err error, name string) bool {
	var status *apierrors.StatusError
	ok := errors.As(err, &status)
	if !ok || !apierrors.IsNotFound(err) || apierrors.IsUnexpectedServerError(err) {
		return false
	}
	return status.ErrStatus.Details != nil && status.ErrStatus.Details.Name == name
}

// ReadError translates the error of a read of the named pool.
func ReadError(err error, name string) error {
	if Absent(err, name) {
		return fmt.Errorf("%w: %w", ipam.ErrPoolNotFound, err)
	}
	return err
}

// WriteError translates the error of a write to the named pool. What it leaves alone is of unknown outcome.
func WriteError(err error, name string) error {
	switch {
	case err == nil:
		return nil
	case apierrors.IsConflict(err), apierrors.IsAlreadyExists(err):
		return fmt.Errorf("%w: %w", ipam.ErrConflict, err)
	case tooLarge(err):
		return fmt.Errorf("%w: %w", ipam.ErrStoreFull, err)
	case apierrors.IsForbidden(err), apierrors.IsUnauthorized(err), apierrors.IsInvalid(err), apierrors.IsBadRequest(err):
		return fmt.Errorf("%w: %w", ipam.ErrRefused, err)
	}
	return ReadError(err, name)
}

// tooLarge also knows the refusals of etcd and its client, which arrive as a bare HTTP 500.
func tooLarge(err error) bool {
	return apierrors.IsRequestEntityTooLargeError(err) ||
		strings.Contains(err.Error(), "etcdserver: request is too large") ||
		strings.Contains(err.Error(), "trying to send message larger than max")
}

// Retry repeats a read-and-write step while it loses to other writers.
func Retry(ctx context.Context, step func() error) error {
	const tries = 50
	for try := 1; ; try++ {
		err := step()
		if lost := apierrors.IsConflict(err) || apierrors.IsAlreadyExists(err); !lost || try == tries || ctx.Err() != nil {
			return err
		}
	}
}

// Latest keeps the last object seen, so that a commit against its version needs no read.
// The objects must not be modified.
type Latest[T interface{ GetResourceVersion() string }] struct{ object atomic.Pointer[T] }

// Set records an object.
func (l *Latest[T]) Set(object T) { l.object.Store(&object) }

// At returns the object at a version, or [ipam.ErrConflict] if the pool has left it.
func (l *Latest[T]) At(ctx context.Context, version string, get func(context.Context) (T, error)) (T, error) {
	if last := l.object.Load(); last != nil && (*last).GetResourceVersion() == version {
		return *last, nil
	}
	object, err := get(ctx)
	if err == nil && object.GetResourceVersion() != version {
		err = ipam.ErrConflict
	}
	return object, err
}
