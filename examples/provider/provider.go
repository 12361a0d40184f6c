// Package provider is the controller that docs/move-a-provider.md builds, for a provider that keeps its own VM code.
package provider

import (
	"context"
	"time"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/client-go/dynamic"
	corev1client "k8s.io/client-go/kubernetes/typed/core/v1"

	"github.com/providerkit/providerkit/cloudinit"
	"github.com/providerkit/providerkit/etcdclean"
	"github.com/providerkit/providerkit/etcdclean/etcdkube"
	"github.com/providerkit/providerkit/instances"
	"github.com/providerkit/providerkit/instances/kube"
	"github.com/providerkit/providerkit/instances/nodeinit"
	"github.com/providerkit/providerkit/ipam"
	"github.com/providerkit/providerkit/ipam/harvester"
	"github.com/providerkit/providerkit/netconfig"
)

// A Machine stands for your resource.
type Machine struct {
	types.NamespacedName
	Cluster, Pool, MAC, DNS string
	Bootstrap               map[string][]byte // the bootstrap Secret's data
	Member                  *etcdclean.Machine
	Conditions              []metav1.Condition
}

// A Controller takes Machines up and down.
type Controller struct {
	Harvester dynamic.Interface
	Secrets   corev1client.SecretsGetter // the management cluster's
	Cleaner   func(cluster types.NamespacedName) (*etcdclean.Cleaner, error)
	EnsureVM  func(ctx context.Context, m *Machine, bootData func() (map[string][]byte, error)) (instances.Instance, error)
	DeleteVM  func(ctx context.Context, m *Machine) (gone bool, err error)
	pools     ipam.Cache
}

func (c *Controller) bootData(ctx context.Context, m *Machine) (map[string][]byte, error) {
	store, err := harvester.NewStore(c.Harvester, m.Pool)
	if err != nil {
		return nil, err
	}
	lease, err := c.pools.Pool("", store).Reserve(ctx, ipam.Request{Owner: ipam.Owner{Name: m.String()}})
	if err != nil {
		return nil, err
	}
	var gateway string
	if lease.Gateway.IsValid() {
		gateway = lease.Gateway.String()
	}
	network, err := netconfig.ParseStatic(lease.Address.String(), "", gateway, m.DNS)
	if err != nil {
		return nil, err
	}
	if network, err = network.WithMACs(m.MAC); err != nil {
		return nil, err
	}
	return cloudinit.Data{
		Bootstrap: m.Bootstrap["value"], Format: cloudinit.Format(m.Bootstrap["format"]),
		Hostname: m.Name, Network: network,
	}.KubeVirt()
}

// Reconcile returns how long to wait, or zero once the Node is initialised.
func (c *Controller) Reconcile(ctx context.Context, m *Machine) (time.Duration, error) {
	vm, err := c.EnsureVM(ctx, m, func() (map[string][]byte, error) { return c.bootData(ctx, m) })
	if err != nil {
		return 0, err
	}
	config, err := kube.WorkloadConfig(ctx, c.Secrets.Secrets(m.Namespace), m.Cluster)
	if err != nil {
		return 0, err
	}
	config.Timeout = 15 * time.Second
	workload, err := corev1client.NewForConfig(config)
	if err != nil {
		return 0, err
	}
	result, err := nodeinit.Initialize(ctx, workload.Nodes(), vm, nodeinit.Options{})
	if err != nil || result.Done() {
		return 0, err
	}
	return 10 * time.Second, nil
}

// Delete returns how long to wait, or zero once the finalizer may go.
func (c *Controller) Delete(ctx context.Context, m *Machine) (time.Duration, error) {
	if m.Member != nil {
		cleaner, err := c.Cleaner(types.NamespacedName{Namespace: m.Namespace, Name: m.Cluster})
		if err != nil {
			return 0, err
		}
		wait, err := etcdkube.Remove(ctx, cleaner, *m.Member, &m.Conditions, etcdkube.RemoveOptions{})
		if err != nil || wait > 0 {
			return wait, err
		}
	}
	if gone, err := c.DeleteVM(ctx, m); err != nil || !gone {
		return 10 * time.Second, err
	}
	store, err := harvester.NewStore(c.Harvester, m.Pool)
	if err != nil {
		return 0, err
	}
	return 0, c.pools.Pool("", store).Release(ctx, ipam.Owner{Name: m.String()})
}
