package etcdkube

import (
	"context"
	"errors"
	"sync"

	"k8s.io/apimachinery/pkg/types"
	corev1client "k8s.io/client-go/kubernetes/typed/core/v1"
	"k8s.io/client-go/rest"

	"github.com/providerkit/providerkit/etcdclean"
	"github.com/providerkit/providerkit/etcdclean/etcdclient"
	"github.com/providerkit/providerkit/etcdclean/podexec"
	"github.com/providerkit/providerkit/instances/kube"
)

// Cleaners keeps one Cleaner for each Cluster, so that its members are removed one at a time.
// Set the fields before the first use. It is then safe for concurrent use.
type Cleaners struct {
	// Secrets reads the management cluster's <cluster>-kubeconfig and <cluster>-etcd. It is required.
	Secrets corev1client.SecretsGetter
	// Options are every Cleaner's. Distribution is required.
	Options etcdclean.Options
	// Exec runs etcdctl in the etcd pods. Set it if the management cluster lacks the etcd CA's key,
	// which port-forward, the default, needs.
	Exec bool

	mu        sync.Mutex
	byCluster map[types.NamespacedName]*etcdclean.Cleaner
}

// For returns a Cluster's Cleaner, which follows a rotated kubeconfig. It does no I/O.
func (c *Cleaners) For(cluster types.NamespacedName) (*etcdclean.Cleaner, error) {
	c.mu.Lock()
	defer c.mu.Unlock()
	if cleaner := c.byCluster[cluster]; cleaner != nil {
		return cleaner, nil
	}
	client, err := c.client(cluster)
	if err != nil {
		return nil, err
	}
	cleaner, err := etcdclean.New(client, c.Options)
	if err != nil {
		return nil, err
	}
	if c.byCluster == nil {
		c.byCluster = map[types.NamespacedName]*etcdclean.Cleaner{}
	}
	c.byCluster[cluster] = cleaner
	return cleaner, nil
}

func (c *Cleaners) client(cluster types.NamespacedName) (etcdclean.Client, error) {
	if c.Secrets == nil {
		return nil, errors.New("etcdkube: the Cleaners have no Secrets")
	}
	secrets := c.Secrets.Secrets(cluster.Namespace)
	load := func(ctx context.Context) (*rest.Config, error) {
		return kube.WorkloadConfig(ctx, secrets, cluster.Name)
	}
	if c.Exec {
		return podexec.New(podexec.Config{LoadREST: load, Distribution: c.Options.Distribution})
	}
	return etcdclient.NewPortForward(etcdclient.PortForwardConfig{LoadREST: load, CA: etcdclient.CAFromSecret(secrets, cluster.Name)})
}

// Forget drops the Cleaner of a Cluster that is being deleted.
func (c *Cleaners) Forget(cluster types.NamespacedName) {
	c.mu.Lock()
	defer c.mu.Unlock()
	delete(c.byCluster, cluster)
}
