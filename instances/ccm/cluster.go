package ccm

import (
	"context"
	"errors"
	"sync"
	"sync/atomic"
	"time"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/util/wait"
	"k8s.io/client-go/informers"
	"k8s.io/client-go/kubernetes"
	"k8s.io/client-go/tools/cache"
	"k8s.io/client-go/util/workqueue"
	"k8s.io/klog/v2"

	"github.com/providerkit/providerkit/instances"
	"github.com/providerkit/providerkit/instances/kube"
)

// apiTimeout bounds each wait for the API server, since upstream's contexts have no deadline.
const apiTimeout = 10 * time.Second

// A cluster is a Cloud's hold on Kubernetes.
type cluster struct {
	ctx     context.Context
	cancel  context.CancelFunc
	workers sync.WaitGroup

	client  kubernetes.Interface
	notices *notices
	relabel workqueue.TypedRateLimitingInterface[string]

	watchOnce sync.Once
	informer  atomic.Pointer[cache.SharedIndexInformer]
}

func newCluster(ctx context.Context, client kubernetes.Interface, component string, m *cloudMetrics) *cluster {
	cl := &cluster{client: client}
	cl.ctx, cl.cancel = context.WithCancel(ctx)
	cl.notices = newNotices(cl.ctx, client, component, m, cl.node)
	cl.relabel = workqueue.NewTypedRateLimitingQueue(workqueue.NewTypedItemExponentialFailureRateLimiter[string](time.Second, time.Minute))
	return cl
}

func (cl *cluster) close() {
	cl.cancel()
	cl.relabel.ShutDown()
	cl.workers.Wait()
}

// watch follows the Nodes through factory, or through an informer of its own if that is nil.
// Only the first call counts.
func (cl *cluster) watch(factory informers.SharedInformerFactory) cache.SharedIndexInformer {
	cl.watchOnce.Do(func() {
		own := factory == nil
		if own {
			factory = informers.NewSharedInformerFactory(cl.client, 0)
		}
		informer := factory.Core().V1().Nodes().Informer()
		if _, err := informer.AddEventHandler(cl); err != nil {
			klog.FromContext(cl.ctx).Error(err, "Could not follow Nodes")
		}
		cl.informer.Store(&informer)
		if own {
			factory.Start(cl.ctx.Done())
		}
	})
	return *cl.informer.Load()
}

// synced returns the cluster once all its Nodes are known: a partial view would hide witnesses and holds.
func (c *Cloud) synced(ctx context.Context) (*cluster, error) {
	cl := c.cluster.Load()
	if cl == nil {
		return nil, errors.New("the cloud provider's Initialize has not been called")
	}
	informer := cl.watch(nil)
	if informer.HasSynced() {
		return cl, nil
	}
	err := wait.PollUntilContextTimeout(ctx, 10*time.Millisecond, apiTimeout, false, func(context.Context) (bool, error) {
		return informer.HasSynced(), nil
	})
	if err != nil {
		return nil, errors.New("the Nodes have not been listed yet; does the controller have permission to list and watch them?")
	}
	return cl, nil
}

func (cl *cluster) nodes() []instances.Node {
	objects := cl.watch(nil).GetStore().List()
	nodes := make([]instances.Node, 0, len(objects))
	for _, o := range objects {
		if node, ok := o.(*corev1.Node); ok {
			nodes = append(nodes, kube.Node(node))
		}
	}
	return nodes
}

func (cl *cluster) node(name string) (*corev1.Node, bool) {
	o, _, _ := cl.watch(nil).GetStore().GetByKey(name)
	node, ok := o.(*corev1.Node)
	return node, ok
}

// OnAdd labels a Node that registers already initialised. Upstream's first refresh covers those listed at start.
func (cl *cluster) OnAdd(o any, inInitialList bool) {
	if node, ok := o.(*corev1.Node); ok && !inInitialList && initialized(kube.Node(node)) {
		cl.relabel.Add(node.Name)
	}
}

// OnUpdate labels a Node as soon as anyone has initialised it, and ends the hold on one that is Ready again.
func (cl *cluster) OnUpdate(oldObject, newObject any) {
	oldNode, oldOK := oldObject.(*corev1.Node)
	node, ok := newObject.(*corev1.Node)
	if !ok || !oldOK {
		return
	}
	before, after := kube.Node(oldNode), kube.Node(node)
	if initialized(after) && !initialized(before) {
		cl.relabel.Add(node.Name)
	}
	if after.Ready && !before.Ready {
		cl.notices.clear(node, lifecycleLoop)
	}
}

func (cl *cluster) OnDelete(o any) {
	if name, err := cache.DeletionHandlingMetaNamespaceKeyFunc(o); err == nil {
		cl.notices.forget(name)
	}
}

func initialized(n instances.Node) bool { return n.ProviderID != "" && !n.Initializing }
