package nodeinit

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"

	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/util/validation"
	typedcorev1 "k8s.io/client-go/kubernetes/typed/core/v1"

	"github.com/providerkit/providerkit/instances"
	"github.com/providerkit/providerkit/instances/kube"
)

var errNoNode = errors.New("no such Node")

func find(ctx context.Context, nodes typedcorev1.NodeInterface, vm instances.Instance, name string) (*corev1.Node, error) {
	if name != "" {
		return get(ctx, nodes, name)
	}
	// The usual case, on every later reconcile, costs one read.
	if names := nodeNames(vm); len(names) > 0 {
		node, err := get(ctx, nodes, names[0])
		if err == nil && node.Spec.ProviderID == vm.ProviderID.String() {
			return node, nil
		}
		if err != nil && !errors.Is(err, errNoNode) {
			return nil, err
		}
	}
	list, err := nodes.List(ctx, metav1.ListOptions{})
	if err != nil {
		return nil, err
	}
	return choose(list.Items, vm)
}

func get(ctx context.Context, nodes typedcorev1.NodeInterface, name string) (*corev1.Node, error) {
	node, err := nodes.Get(ctx, name, metav1.GetOptions{})
	if apierrors.IsNotFound(err) {
		return nil, errNoNode
	}
	return node, err
}

// choose picks the Node with the VM's providerID, else its system UUID, else one of its names.
func choose(nodes []corev1.Node, vm instances.Instance) (*corev1.Node, error) {
	names := nodeNames(vm)
	for _, matches := range []func(instances.Node) bool{
		func(n instances.Node) bool { return n.ProviderID == vm.ProviderID.String() },
		func(n instances.Node) bool { return slices.ContainsFunc(vm.SystemUUIDs, n.SystemUUID.Matches) },
		func(n instances.Node) bool { return slices.Contains(names, n.Name) },
	} {
		var found *corev1.Node
		for i := range nodes {
			if !matches(kube.Node(&nodes[i])) {
				continue
			}
			if found != nil {
				return nil, fmt.Errorf("both %s and %s match; delete the stale Node, or set Options.NodeName", found.Name, nodes[i].Name)
			}
			found = &nodes[i]
		}
		if found != nil {
			return found, nil
		}
	}
	return nil, errNoNode
}

// nodeNames returns the names that a kubelet on the VM could register. Unlike a cloud provider, the
// caller knows which VM is meant, so the VM's own name counts even while its guest reports none.
func nodeNames(vm instances.Instance) []string {
	var names []string
	for _, name := range append([]string{vm.Hostname, vm.Name}, vm.NodeNames...) {
		if name = strings.ToLower(name); len(validation.IsDNS1123Subdomain(name)) == 0 {
			names = append(names, name)
		}
	}
	return names
}
