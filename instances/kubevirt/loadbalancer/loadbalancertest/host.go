// Package loadbalancertest plays the parts around a load balancer on test API servers: Harvester's
// controller and webhook, a KubeVirt host's own load balancers, and kube-vip in the guest cluster.
//
// Each takes an administrator's config for an API server on this machine, and runs until the test ends.
// As with the real ones, every step is a write of its own, and comes a moment later.
package loadbalancertest

import (
	"context"
	"maps"
	"net/netip"
	"slices"
	"sync"
	"testing"
	"time"

	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/client-go/dynamic"
	"k8s.io/client-go/dynamic/dynamicinformer"
	"k8s.io/client-go/rest"
	"k8s.io/client-go/tools/cache"
	"k8s.io/client-go/util/workqueue"
)

// A Host gives addresses to the load balancers of one namespace. It never gives the same one twice,
// so a load balancer that is made again shows.
type Host struct {
	mu        sync.Mutex
	last      netip.Addr
	allocated map[string]string
	withhold  func(metav1.Object) bool
	revisit   func()
}

func newHost() *Host {
	return &Host{last: netip.MustParseAddr("198.18.0.0"), allocated: map[string]string{}}
}

// Allocated returns the addresses that are taken, by the name of the object that holds each.
func (h *Host) Allocated() map[string]string {
	h.mu.Lock()
	defer h.mu.Unlock()
	return maps.Clone(h.allocated)
}

// Withhold gives no address to the objects that match, as when their pool is full. Nil matches none.
func (h *Host) Withhold(match func(metav1.Object) bool) {
	h.mu.Lock()
	h.withhold = match
	h.mu.Unlock()
	h.revisit()
}

// allocate calls record with a new address, or with none if it is withheld, and keeps it if that works.
func (h *Host) allocate(o metav1.Object, record func(ip string) error) error {
	h.mu.Lock()
	defer h.mu.Unlock()
	if h.withhold != nil && h.withhold(o) {
		return record("")
	}
	h.last = h.last.Next()
	err := record(h.last.String())
	if err == nil {
		h.allocated[o.GetName()] = h.last.String()
	}
	return err
}

// finalize keeps a finalizer on o, and frees its address when it is deleted. It reports whether that was this turn's step.
func (h *Host) finalize(ctx context.Context, client dynamic.ResourceInterface, o *unstructured.Unstructured, finalizer string) (bool, error) {
	switch held := slices.Contains(o.GetFinalizers(), finalizer); {
	case o.GetDeletionTimestamp() != nil:
		h.mu.Lock()
		delete(h.allocated, o.GetName())
		h.mu.Unlock()
		o.SetFinalizers(slices.DeleteFunc(o.GetFinalizers(), func(f string) bool { return f == finalizer }))
	case !held:
		o.SetFinalizers(append(o.GetFinalizers(), finalizer))
	default:
		return false, nil
	}
	_, err := client.Update(ctx, o, metav1.UpdateOptions{})
	return true, err
}

func connect(t testing.TB, admin *rest.Config) dynamic.Interface {
	t.Helper()
	config := rest.CopyConfig(admin)
	config.QPS, config.WarningHandler = -1, rest.NoWarnings{}
	client, err := dynamic.NewForConfig(config)
	if err != nil {
		t.Fatal(err)
	}
	return client
}

// control calls step with a copy of each object that changes, until the test ends. The function that it returns has all looked at again.
func control(t testing.TB, client dynamic.Interface, resource schema.GroupVersionResource, namespace string, step func(context.Context, *unstructured.Unstructured) error) func() {
	informer := dynamicinformer.NewFilteredDynamicInformer(client, resource, namespace, 0, nil, nil).Informer()
	queue := workqueue.NewTypedDelayingQueue[string]()
	enqueue := func(o any) {
		if key, err := cache.MetaNamespaceKeyFunc(o); err == nil {
			queue.Add(key)
		}
	}
	if _, err := informer.AddEventHandler(cache.ResourceEventHandlerFuncs{AddFunc: enqueue, UpdateFunc: func(_, o any) { enqueue(o) }}); err != nil {
		t.Fatal(err)
	}
	// Not the test's context: the cleanups of later steps may need the controller.
	ctx, cancel := context.WithCancel(context.Background())
	var running sync.WaitGroup
	t.Cleanup(func() { cancel(); queue.ShutDown(); running.Wait() })
	running.Go(func() { informer.Run(ctx.Done()) })
	running.Go(func() {
		for key, stopped := queue.Get(); !stopped; key, stopped = queue.Get() {
			if o, found, _ := informer.GetStore().GetByKey(key); found {
				if err := step(ctx, o.(*unstructured.Unstructured).DeepCopy()); err != nil && ctx.Err() == nil {
					if !apierrors.IsConflict(err) && !apierrors.IsNotFound(err) {
						t.Logf("loadbalancertest: %s %s: %v", resource.Resource, key, err)
					}
					queue.AddAfter(key, 200*time.Millisecond)
				}
			}
			queue.Done(key)
		}
	})
	return func() {
		for _, key := range informer.GetStore().ListKeys() {
			queue.Add(key)
		}
	}
}

func text(o *unstructured.Unstructured, path ...string) string {
	value, _, _ := unstructured.NestedString(o.Object, path...)
	return value
}
