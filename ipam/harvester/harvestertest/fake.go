// Package harvestertest has a fake of Harvester's IPPools, for unit tests that need no API server.
//
// Unlike client-go's fake, which it builds on, it keeps resourceVersions, and turns down the writes
// that Harvester's webhooks do.
package harvestertest

import (
	"errors"
	"fmt"
	"net/http"
	"reflect"

	"strconv"
	"sync"

	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/apimachinery/pkg/types"
	utiljson "k8s.io/apimachinery/pkg/util/json"
	"k8s.io/client-go/dynamic/fake"
	clienttesting "k8s.io/client-go/testing"
)

var resource = schema.GroupVersionResource{Group: "loadbalancer.harvesterhci.io", Version: "v1beta1", Resource: "ippools"}

// A Client is a dynamic client that serves IPPools. Make them with the store's Ensure, or with Create.
type Client struct {
	*fake.FakeDynamicClient

	mu       sync.Mutex
	networks []string
	version  int
}

// New returns a Harvester with no pools, and with the given networks, such as "default/vlan1".
func New(networks ...string) *Client {
	c := &Client{
		FakeDynamicClient: fake.NewSimpleDynamicClientWithCustomListKinds(runtime.NewScheme(), map[schema.GroupVersionResource]string{resource: "IPPoolList"}),
		networks:          networks,
	}
	for _, verb := range []string{"create", "update", "patch", "delete"} {
		c.PrependReactor(verb, resource.Resource, func(action clienttesting.Action) (bool, runtime.Object, error) {
			c.mu.Lock()
			defer c.mu.Unlock()
			pool, err := c.write(action)
			if pool == nil {
				return true, nil, err
			}
			return true, pool, err
		})
	}
	return c
}

// SetNetworks replaces the networks. A pool whose network has gone takes no write, not even a release.
func (c *Client) SetNetworks(networks ...string) {
	c.mu.Lock()
	defer c.mu.Unlock()
	c.networks = networks
}

func (c *Client) write(action clienttesting.Action) (*unstructured.Unstructured, error) {
	switch a := action.(type) {
	case clienttesting.PatchAction:
		return c.patch(a)
	case clienttesting.DeleteAction:
		return nil, c.remove(a.GetName())
	case clienttesting.CreateAction: // or an update
		pool, ok := a.GetObject().DeepCopyObject().(*unstructured.Unstructured)
		if !ok {
			return nil, apierrors.NewBadRequest("the object is not unstructured")
		}
		old, err := c.get(pool.GetName())
		switch create := action.GetVerb() == "create"; {
		case create && err == nil:
			return nil, apierrors.NewAlreadyExists(resource.GroupResource(), pool.GetName())
		case !create && err != nil:
			return nil, err
		}
		return c.save(old, pool)
	}
	return nil, apierrors.NewMethodNotSupported(resource.GroupResource(), action.GetVerb())
}

func (c *Client) get(name string) (*unstructured.Unstructured, error) {
	object, err := c.Tracker().Get(resource, "", name)
	pool, _ := object.(*unstructured.Unstructured)
	return pool, err
}

func (c *Client) patch(a clienttesting.PatchAction) (*unstructured.Unstructured, error) {
	var patch map[string]any
	if a.GetPatchType() != types.MergePatchType || utiljson.Unmarshal(a.GetPatch(), &patch) != nil {
		return nil, apierrors.NewBadRequest("the fake takes only JSON merge patches")
	}
	old, err := c.get(a.GetName())
	if err != nil {
		return nil, err
	}
	return c.save(old, &unstructured.Unstructured{Object: merge(old.DeepCopy().Object, patch)})
}

func merge(object, patch map[string]any) map[string]any {
	if object == nil {
		object = map[string]any{}
	}
	for key, value := range patch {
		switch value := value.(type) {
		case nil:
			delete(object, key)
		case map[string]any:
			inner, _ := object[key].(map[string]any)
			object[key] = merge(inner, value)
		default:
			object[key] = value
		}
	}
	return object
}

// save stores pool in place of old, which is nil for a new one.
func (c *Client) save(old, pool *unstructured.Unstructured) (*unstructured.Unstructured, error) {
	if old != nil && pool.GetResourceVersion() != old.GetResourceVersion() {
		return nil, apierrors.NewConflict(resource.GroupResource(), pool.GetName(), errors.New("the object has been modified"))
	}
	listed, err := c.Tracker().List(resource, resource.GroupVersion().WithKind("IPPool"), "")
	all, ok := listed.(*unstructured.UnstructuredList)
	if !ok {
		return nil, err
	}
	if err := Admit(pool, all.Items, c.networks); err != nil {
		return nil, denial(err)
	}
	if reflect.DeepEqual(old, pool) {
		return pool, nil
	}
	c.version++
	pool.SetResourceVersion(strconv.Itoa(c.version))
	if old != nil {
		return pool, c.Tracker().Update(resource, pool, "")
	}
	pool.SetUID(types.UID(fmt.Sprint("uid-", c.version)))
	return pool, c.Tracker().Create(resource, pool, "")
}

func (c *Client) remove(name string) error {
	pool, err := c.get(name)
	if err != nil {
		return err
	}
	if held, _, _ := unstructured.NestedStringMap(pool.Object, "status", "allocated"); len(held) > 0 {
		return denial(errors.New("the pool has allocated addresses"))
	}
	return c.Tracker().Delete(resource, "", name)
}

// denial has the status code that Harvester's webhooks give.
func denial(err error) error {
	return &apierrors.StatusError{ErrStatus: metav1.Status{
		Status: metav1.StatusFailure, Code: http.StatusInternalServerError,
		Message: `admission webhook "validator.harvester-system.harvester-load-balancer-webhook" denied the request: ` + err.Error(),
	}}
}
