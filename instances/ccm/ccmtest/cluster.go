package ccmtest

import (
	"cmp"
	"context"
	"encoding/json"
	"fmt"
	"slices"
	"strings"
	"time"

	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/apimachinery/pkg/util/uuid"
	"k8s.io/apimachinery/pkg/util/wait"
	"k8s.io/client-go/kubernetes"
	"k8s.io/client-go/kubernetes/fake"
	cloudapi "k8s.io/cloud-provider/api"

	"github.com/providerkit/providerkit/instances"
	"github.com/providerkit/providerkit/instances/kube"
)

// A Cluster is the Nodes of one API server.
type Cluster struct {
	Client kubernetes.Interface
}

// NewCluster returns an empty Cluster on client-go's fake client. That client panics if a watcher
// falls 100 events behind, so for hundreds of Nodes first raise apimachinery's watch.DefaultChanSize.
func NewCluster() *Cluster { return &Cluster{Client: fake.NewSimpleClientset()} }

// Register creates a Node as a kubelet with an external cloud provider does: Ready, with the
// init taint and no providerID. It takes the rest from n, such as the Node that a simulator returned.
func (c *Cluster) Register(ctx context.Context, n instances.Node) error {
	n.ProviderID, n.Ready, n.Initializing = "", true, true
	return c.Add(ctx, n)
}

// Add creates a Node exactly as n describes it.
func (c *Cluster) Add(ctx context.Context, n instances.Node) error {
	_, err := c.Client.CoreV1().Nodes().Create(ctx, NewNode(n), metav1.CreateOptions{})
	return err
}

// NewNode returns the Kubernetes Node that n describes. Without a UID or a creation time,
// it gets a new UID and the present time.
func NewNode(n instances.Node) *corev1.Node {
	node := &corev1.Node{
		ObjectMeta: metav1.ObjectMeta{
			Name: n.Name, UID: cmp.Or(types.UID(n.UID), uuid.NewUUID()), Labels: n.Labels, Annotations: n.Annotations,
			CreationTimestamp: metav1.NewTime(cmp.Or(n.Created, time.Now())),
		},
		Spec:   corev1.NodeSpec{ProviderID: n.ProviderID},
		Status: corev1.NodeStatus{Conditions: readiness(n.Ready, n.ReadyChanged)},
	}
	node = node.DeepCopy()
	if n.Initializing {
		node.Spec.Taints = []corev1.Taint{{Key: cloudapi.TaintExternalCloudProvider, Value: "true", Effect: corev1.TaintEffectNoSchedule}}
	}
	if !n.SystemUUID.IsZero() {
		node.Status.NodeInfo.SystemUUID = n.SystemUUID.String()
	}
	var nodeIPs []string
	for _, ip := range n.NodeIPs {
		nodeIPs = append(nodeIPs, ip.String())
		metav1.SetMetaDataAnnotation(&node.ObjectMeta, cloudapi.AnnotationAlphaProvidedIPAddr, strings.Join(nodeIPs, ","))
	}
	for _, a := range n.Addresses {
		node.Status.Addresses = append(node.Status.Addresses, corev1.NodeAddress{Type: corev1.NodeAddressType(a.Role), Address: a.IP.String()})
	}
	return node
}

func readiness(ready bool, changed time.Time) []corev1.NodeCondition {
	status := corev1.ConditionUnknown
	if ready {
		status = corev1.ConditionTrue
	}
	return []corev1.NodeCondition{{Type: corev1.NodeReady, Status: status, LastTransitionTime: metav1.NewTime(changed)}}
}

// SetReady sets a Node's Ready condition.
func (c *Cluster) SetReady(ctx context.Context, name string, ready bool) error {
	conditions, err := json.Marshal(readiness(ready, time.Now()))
	if err != nil {
		return err
	}
	patch := fmt.Appendf(nil, `{"status":{"conditions":%s}}`, conditions)
	_, err = c.Client.CoreV1().Nodes().Patch(ctx, name, types.MergePatchType, patch, metav1.PatchOptions{}, "status")
	return err
}

// Await polls a Node until done accepts it, and returns it. It passes nil while there is no such Node.
func (c *Cluster) Await(ctx context.Context, name string, done func(*corev1.Node) bool) (*corev1.Node, error) {
	var node *corev1.Node
	err := wait.PollUntilContextCancel(ctx, 20*time.Millisecond, true, func(ctx context.Context) (_ bool, err error) {
		if node, err = c.Client.CoreV1().Nodes().Get(ctx, name, metav1.GetOptions{}); apierrors.IsNotFound(err) {
			node, err = nil, nil
		}
		return err == nil && done(node), err
	})
	if err != nil {
		return node, fmt.Errorf("waiting for Node %s: %w", name, err)
	}
	return node, nil
}

// Initialized is for [Cluster.Await]: the Node has a providerID and an address, and no init taint.
func Initialized(node *corev1.Node) bool {
	if node == nil {
		return false
	}
	n := kube.Node(node)
	return n.ProviderID != "" && !n.Initializing && len(n.Addresses) > 0
}

// ShutDown is for [Cluster.Await]: the Node has the shutdown taint.
func ShutDown(node *corev1.Node) bool {
	return node != nil && slices.ContainsFunc(node.Spec.Taints, func(t corev1.Taint) bool { return t.Key == cloudapi.TaintNodeShutdown })
}

// Deleted is for [Cluster.Await]: there is no such Node.
func Deleted(node *corev1.Node) bool { return node == nil }
