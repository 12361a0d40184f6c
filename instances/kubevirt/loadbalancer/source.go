package loadbalancer

import (
	"context"
	"errors"
	"fmt"
	"io"
	"sync/atomic"

	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/client-go/tools/cache"
	"k8s.io/klog/v2"
)

// A watch is an informer that can say why it has nothing to show.
type watch struct {
	what     string
	informer cache.SharedIndexInformer
	failure  atomic.Pointer[error]
}

// ready fails until the first listing is in: before that, a miss means nothing.
func (w *watch) ready() error {
	if w.informer.HasSynced() {
		return nil
	}
	if cause := w.failure.Load(); cause != nil {
		return fmt.Errorf("cannot watch %s: %w", w.what, *cause)
	}
	return fmt.Errorf("cannot watch %s: the API server has not answered", w.what)
}

// A source is a watch over objects of one type. What it returns is shared, and must not be changed.
type source[T metav1.Object] struct{ watch }

func newSource[T metav1.Object](r *run, what string, informer cache.SharedIndexInformer, changed func(T)) *source[T] {
	s := &source[T]{watch{what: what, informer: informer}}
	s.onChange(changed)
	// This fails only on an informer that has started.
	_ = informer.SetWatchErrorHandler(func(_ *cache.Reflector, err error) {
		s.failure.Store(&err)
		if !apierrors.IsResourceExpired(err) && !errors.Is(err, io.EOF) && !errors.Is(err, context.Canceled) {
			klog.Background().Error(err, "A watch failed, and will be started again", "of", what)
		}
	})
	r.watches = append(r.watches, &s.watch)
	return s
}

// onChange calls changed with each version of an object that comes or goes.
func (s *source[T]) onChange(changed func(T)) {
	notify := func(object any) {
		if last, ok := object.(cache.DeletedFinalStateUnknown); ok {
			object = last.Obj
		}
		if typed, ok := object.(T); ok {
			changed(typed)
		}
	}
	// This fails only on an informer that has stopped.
	_, _ = s.informer.AddEventHandler(cache.ResourceEventHandlerFuncs{
		AddFunc: notify, DeleteFunc: notify, UpdateFunc: func(was, is any) { notify(was); notify(is) },
	})
}

// index must be called before the informers start.
func (s *source[T]) index(name string, values func(T) []string) {
	_ = s.informer.AddIndexers(cache.Indexers{name: func(object any) ([]string, error) { return values(object.(T)), nil }})
}

func (s *source[T]) get(key string) (T, bool) {
	object, _, _ := s.informer.GetStore().GetByKey(key)
	typed, ok := object.(T)
	return typed, ok
}

func (s *source[T]) by(index, value string) []T {
	objects, _ := s.informer.GetIndexer().ByIndex(index, value) // fails only for an index that was never added
	return typed[T](objects)
}

func (s *source[T]) all() []T { return typed[T](s.informer.GetStore().List()) }

func typed[T any](objects []any) []T {
	out := make([]T, len(objects))
	for i, object := range objects {
		out[i] = object.(T)
	}
	return out
}
