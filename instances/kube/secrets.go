package kube

import (
	"context"
	"errors"
	"fmt"
	"maps"
	"sync"
	"time"

	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/client-go/kubernetes"
)

const (
	secretMaxAge  = 10 * time.Second
	secretTimeout = 5 * time.Second
)

// Secrets implements instances.Secrets with plain reads, so it needs only "get" on the named objects.
// It caches each for 10 s, and serves the last value while the API server cannot be reached.
//
// The zero value fails until it is given a client, since a cloud provider reads its config before
// upstream hands it one.
type Secrets struct {
	mu     sync.Mutex
	client kubernetes.Interface
	cache  map[object]entry
}

type object struct{ kind, namespace, name string }

type entry struct {
	data map[string][]byte
	read time.Time
}

// NewSecrets returns Secrets that read through client.
func NewSecrets(client kubernetes.Interface) *Secrets { return &Secrets{client: client} }

// SetClient makes s read through client from now on.
func (s *Secrets) SetClient(client kubernetes.Interface) {
	s.mu.Lock()
	defer s.mu.Unlock()
	s.client = client
}

// Secret returns a Secret's data.
func (s *Secrets) Secret(ctx context.Context, namespace, name string) (map[string][]byte, error) {
	return s.get(ctx, object{"Secret", namespace, name}, func(ctx context.Context, c kubernetes.Interface) (map[string][]byte, error) {
		secret, err := c.CoreV1().Secrets(namespace).Get(ctx, name, metav1.GetOptions{})
		if err != nil {
			return nil, err
		}
		return secret.Data, nil
	})
}

// ConfigMap returns a ConfigMap's data and binaryData together.
func (s *Secrets) ConfigMap(ctx context.Context, namespace, name string) (map[string][]byte, error) {
	return s.get(ctx, object{"ConfigMap", namespace, name}, func(ctx context.Context, c kubernetes.Interface) (map[string][]byte, error) {
		cm, err := c.CoreV1().ConfigMaps(namespace).Get(ctx, name, metav1.GetOptions{})
		if err != nil {
			return nil, err
		}
		data := map[string][]byte{}
		maps.Copy(data, cm.BinaryData)
		for key, value := range cm.Data {
			data[key] = []byte(value)
		}
		return data, nil
	})
}

type reader func(context.Context, kubernetes.Interface) (map[string][]byte, error)

func (s *Secrets) get(ctx context.Context, o object, read reader) (map[string][]byte, error) {
	s.mu.Lock()
	client := s.client
	last, cached := s.cache[o]
	s.mu.Unlock()
	if cached && time.Since(last.read) < secretMaxAge {
		return maps.Clone(last.data), nil
	}

	var data map[string][]byte
	err := errors.New("there is no Kubernetes client yet")
	if client != nil {
		ctx, cancel := context.WithTimeout(ctx, secretTimeout)
		defer cancel()
		data, err = read(ctx, client)
	}

	s.mu.Lock()
	defer s.mu.Unlock()
	switch {
	case err == nil:
	case cached && !apierrors.IsNotFound(err) && !apierrors.IsForbidden(err):
		data = last.data
	default:
		delete(s.cache, o)
		return nil, fmt.Errorf("reading %s %s/%s: %w", o.kind, o.namespace, o.name, err)
	}
	if s.cache == nil {
		s.cache = map[object]entry{}
	}
	s.cache[o] = entry{data: data, read: time.Now()}
	return maps.Clone(data), nil
}
