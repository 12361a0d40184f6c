package nodeinit

import (
	"cmp"
	"errors"
	"fmt"
	"slices"

	corev1 "k8s.io/api/core/v1"

	"github.com/providerkit/providerkit/instances"
	"github.com/providerkit/providerkit/instances/kube"
	"github.com/providerkit/providerkit/netconfig"
	"github.com/providerkit/providerkit/providerid"
)

// A patch is a JSON merge patch of a Node. Unlike an update, it cannot drop fields that this client does not know.
type patch struct {
	Metadata metadataPatch `json:"metadata"`
	Spec     *specPatch    `json:"spec,omitempty"`
	Status   *statusPatch  `json:"status,omitempty"`
}

type metadataPatch struct {
	ResourceVersion string            `json:"resourceVersion,omitempty"`
	Labels          map[string]string `json:"labels,omitempty"`
}

type specPatch struct {
	ProviderID string         `json:"providerID"`
	Taints     []corev1.Taint `json:"taints"`
}

type statusPatch struct {
	Addresses []corev1.NodeAddress `json:"addresses"`
}

type changes struct {
	result Result
	labels map[string]string
	spec   *specPatch
	status *statusPatch
}

func plan(node *corev1.Node, vm instances.Instance, opts Options) (changes, error) {
	n, id := kube.Node(node), vm.ProviderID.String()
	if n.ProviderID != "" && n.ProviderID != id {
		return changes{}, otherProviderID(n, vm.ProviderID)
	}
	result := func(s State, message string) Result { return Result{State: s, NodeName: n.Name, Message: message} }

	c := changes{result: result(AlreadyInitialized, "the Node is initialised")}
	pending := n.Initializing || n.ProviderID == ""
	if pending {
		c.result.State = Initialized
		c.spec = &specPatch{ProviderID: id, Taints: slices.DeleteFunc(slices.Clone(node.Spec.Taints), kube.IsInitTaint)}
	}
	if opts.Topology {
		if pending && vm.Incomplete != "" {
			return changes{result: result(WaitingForVM, vm.Incomplete)}, nil
		}
		c.labels = kube.TopologyLabels(node.Labels, vm, false)
	}
	// Once the Node is initialised its addresses are its cloud provider's, if it has one.
	if hasAddress := len(n.Addresses) > 0; (opts.Addresses == nil && (hasAddress || !pending)) || (hasAddress && !pending) {
		return c, nil
	}
	selection, err := cmp.Or(opts.Addresses, &netconfig.Policy{}).Select(vm.NICs, netconfig.Hints{NodeIPs: n.NodeIPs, Current: n.Addresses})
	switch {
	case err == nil:
		names := slices.DeleteFunc(slices.Clone(node.Status.Addresses), func(a corev1.NodeAddress) bool {
			return a.Type == corev1.NodeInternalIP || a.Type == corev1.NodeExternalIP
		})
		c.status = &statusPatch{Addresses: append(kube.Addresses(instances.Description{Selection: selection}), names...)}
	case !errors.Is(err, netconfig.ErrNoAddress):
		return changes{}, err
	case pending:
		return changes{result: result(WaitingForVM, err.Error())}, nil
	}
	return c, nil
}

func otherProviderID(n instances.Node, want providerid.ID) error {
	advice := "if it is left over from an earlier VM, delete it"
	have, _ := providerid.Parse(n.ProviderID)
	if why, near := providerid.NearMiss(have, want); near {
		advice = why + ", but Cluster API compares them exactly"
	}
	return fmt.Errorf("%w: %s has %q, not %q; %s", ErrOtherProviderID, n.Name, n.ProviderID, want, advice)
}
