package ccm

import (
	"cmp"
	"context"
	"os"
	"sync"
	"sync/atomic"
	"time"

	"github.com/go-logr/logr"
	"k8s.io/apimachinery/pkg/util/wait"
	"k8s.io/client-go/informers"
	cloudprovider "k8s.io/cloud-provider"
	"k8s.io/klog/v2"

	"github.com/providerkit/providerkit/instances"
)

const closeTimeout = 10 * time.Second

// A Cloud is a cloud provider over one or more drivers. It is safe for concurrent use.
//
// To use only its InstancesV2 inside another cloud provider, pass on the calls to Initialize
// and, if that provider has it, SetInformers.
type Cloud struct {
	opts    Options
	inv     *instances.Inventory
	metrics *cloudMetrics
	cluster atomic.Pointer[cluster] // nil until Initialize

	closeOnce sync.Once
	closeErr  error
}

var (
	_ cloudprovider.Interface    = (*Cloud)(nil)
	_ cloudprovider.InformerUser = (*Cloud)(nil)
	_ cloudprovider.InstancesV2  = (*Cloud)(nil)
)

// New returns a Cloud over drivers, which it will close. It does no I/O.
func New(drivers []instances.Driver, opts Options) (*Cloud, error) {
	if _, skip := os.LookupEnv("SKIP_NODE_DELETION"); skip {
		opts.SkipNodeDeletion = true
	}
	c := &Cloud{opts: opts, metrics: newMetrics()}

	inventory := opts.Inventory
	inventory.Nodes = func() []instances.Node { return c.cluster.Load().roster.all() }
	inventory.OnRead = func(e instances.ReadEvent) {
		c.metrics.observeRead(e)
		if opts.Inventory.OnRead != nil {
			opts.Inventory.OnRead(e)
		}
	}
	var err error
	if c.inv, err = instances.NewInventory(drivers, inventory); err != nil {
		return nil, err
	}
	if opts.RegisterMetrics != nil {
		if err := c.metrics.register(opts.RegisterMetrics); err != nil {
			return nil, err
		}
	}
	return c, nil
}

// Initialize implements cloudprovider.Interface. The Cloud closes itself when stop does.
// If [Options.Client] is set and there is no Base, builder may be nil.
func (c *Cloud) Initialize(builder cloudprovider.ControllerClientBuilder, stop <-chan struct{}) {
	client := c.opts.Client
	if client == nil {
		client = builder.ClientOrDie(cmp.Or(c.opts.ClientName, "cloud-controller-manager"))
	}
	if c.opts.Secrets != nil {
		c.opts.Secrets.SetClient(client)
	}
	cl := newCluster(wait.ContextForChannel(stop), client, c.ProviderName(), c.metrics)
	// Upstream initialises twice during a leader migration.
	if !c.cluster.CompareAndSwap(nil, cl) {
		cl.close()
		return
	}
	cl.workers.Go(func() { c.syncLabels(cl) })
	context.AfterFunc(cl.ctx, func() {
		ctx, cancel := context.WithTimeout(context.Background(), closeTimeout)
		defer cancel()
		if err := c.Close(ctx); err != nil {
			klog.Background().Error(err, "Could not close the drivers")
		}
	})
	if c.opts.Base != nil {
		c.opts.Base.Initialize(builder, stop)
	}
}

// SetInformers implements cloudprovider.InformerUser. Without it, the Cloud watches Nodes by itself.
func (c *Cloud) SetInformers(factory informers.SharedInformerFactory) {
	if cl := c.cluster.Load(); cl != nil {
		cl.watch(factory)
	}
	if base, ok := c.opts.Base.(cloudprovider.InformerUser); ok {
		base.SetInformers(factory)
	}
}

// Close stops the Cloud's own work and logs its drivers out. Call it before the process exits.
func (c *Cloud) Close(ctx context.Context) error {
	c.closeOnce.Do(func() {
		if cl := c.cluster.Load(); cl != nil {
			cl.close()
		}
		c.closeErr = c.inv.Close(ctx)
	})
	return c.closeErr
}

// withLogger lets drivers log. They look for a logger in the context, and upstream puts none there.
func withLogger(ctx context.Context) context.Context {
	return logr.NewContext(ctx, klog.FromContext(ctx))
}

// ProviderName implements cloudprovider.Interface.
func (c *Cloud) ProviderName() string {
	if c.opts.Name == "" && c.opts.Base != nil {
		return c.opts.Base.ProviderName()
	}
	return cmp.Or(c.opts.Name, "providerkit")
}

// HasClusterID implements cloudprovider.Interface. It is Base's answer, else true.
func (c *Cloud) HasClusterID() bool { return c.opts.Base == nil || c.opts.Base.HasClusterID() }

// InstancesV2 implements cloudprovider.Interface. It returns c.
func (c *Cloud) InstancesV2() (cloudprovider.InstancesV2, bool) { return c, true }

// Instances implements cloudprovider.Interface. InstancesV2 replaces it.
func (c *Cloud) Instances() (cloudprovider.Instances, bool) { return nil, false }

// Zones implements cloudprovider.Interface. InstancesV2 replaces it.
func (c *Cloud) Zones() (cloudprovider.Zones, bool) { return nil, false }

// LoadBalancer implements cloudprovider.Interface.
func (c *Cloud) LoadBalancer() (cloudprovider.LoadBalancer, bool) {
	if c.opts.LoadBalancer == nil && c.opts.Base != nil {
		return c.opts.Base.LoadBalancer()
	}
	return c.opts.LoadBalancer, c.opts.LoadBalancer != nil
}

// Routes implements cloudprovider.Interface.
func (c *Cloud) Routes() (cloudprovider.Routes, bool) {
	if c.opts.Routes == nil && c.opts.Base != nil {
		return c.opts.Base.Routes()
	}
	return c.opts.Routes, c.opts.Routes != nil
}

// Clusters implements cloudprovider.Interface.
func (c *Cloud) Clusters() (cloudprovider.Clusters, bool) {
	if c.opts.Base == nil {
		return nil, false
	}
	return c.opts.Base.Clusters()
}
