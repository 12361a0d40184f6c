package main

import (
	"context"
	"errors"
	"fmt"
	"os"
	"sync"

	"k8s.io/client-go/dynamic"
	"k8s.io/client-go/kubernetes"
	corev1client "k8s.io/client-go/kubernetes/typed/core/v1"
	"k8s.io/client-go/rest"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/providerkit/providerkit/etcdclean"
	"github.com/providerkit/providerkit/etcdclean/etcdclient"
	"github.com/providerkit/providerkit/instances/kube"
	"github.com/providerkit/providerkit/instances/kubevirt"
	"github.com/providerkit/providerkit/instances/kubevirt/kubevirtprovision"
	"github.com/providerkit/providerkit/instances/provision"
	"github.com/providerkit/providerkit/instances/vsphere"
	"github.com/providerkit/providerkit/instances/vsphere/vsphereprovision"
	"github.com/providerkit/providerkit/ipam"
	"github.com/providerkit/providerkit/ipam/claims"
	"github.com/providerkit/providerkit/ipam/configmap"
	"github.com/providerkit/providerkit/ipam/harvester"
)

// platforms holds the connections that all machines share. One that is not configured is zero.
type platforms struct {
	vsphere   *vsphere.Driver
	harvester kubevirtprovision.Config
}

// openPlatforms reads the files that the platforms' cloud-controller-managers read. It makes no request.
func openPlatforms(opts options, management kubernetes.Interface) (p platforms, _ error) {
	if opts.vsphereConfig != "" {
		configs, err := vsphere.LoadConfig(opts.vsphereConfig, vsphere.LoadOptions{Secrets: kube.NewSecrets(management), Environ: os.Environ()})
		if err != nil {
			return p, err
		}
		if len(configs) != 1 {
			return p, fmt.Errorf("%s lists %d vCenters; this controller serves one", opts.vsphereConfig, len(configs))
		}
		if p.vsphere, err = vsphere.New(configs[0]); err != nil {
			return p, err
		}
	}
	if opts.harvesterConfig != "" {
		config, err := kubevirt.LoadHarvesterConfig(opts.harvesterConfig, kubevirt.LoadOptions{})
		if err != nil {
			return p, err
		}
		p.harvester.Namespace = config.Namespace
		if p.harvester.Client, err = config.DynamicClient(); err != nil {
			return p, err
		}
	}
	return p, nil
}

func (p platforms) provisioner(spec KitMachineSpec) (*provision.Provisioner, error) {
	switch {
	case spec.VSphere != nil && p.vsphere != nil:
		return vsphereprovision.New(vsphereprovision.Config{Driver: p.vsphere}, *spec.VSphere)
	case spec.Harvester != nil && p.harvester.Client != nil:
		return kubevirtprovision.New(p.harvester, *spec.Harvester)
	}
	return nil, errors.New("the controller has no config for this machine's platform; set --vsphere-config or --harvester-config")
}

func (p platforms) close(ctx context.Context) error {
	if p.vsphere == nil {
		return nil
	}
	return p.vsphere.Close(ctx)
}

// pools keeps one ipam.Pool for each store, which lets concurrent reconciles share a write.
type pools struct {
	core                  corev1client.ConfigMapsGetter
	management, harvester dynamic.Interface

	mu     sync.Mutex
	byName map[string]*ipam.Pool
}

// A holding is a machine's place in its pool. It is zero for a machine that has no pool.
type holding struct {
	ipam.Allocator
	owner ipam.Owner
}

func (p *pools) open(m *KitMachine, cluster, mark string) (holding, error) {
	var store ipam.Store
	var err error
	switch ref := m.Spec.Pool; {
	case ref.Name == "":
		return holding{}, nil
	case ref.APIGroup == "" && ref.Kind == "ConfigMap":
		store, err = configmap.NewStore(p.core, m.Namespace, ref.Name)
	case ref.APIGroup == "loadbalancer.harvesterhci.io" && ref.Kind == "IPPool":
		if p.harvester == nil {
			return holding{}, errors.New("an IPPool needs --harvester-config")
		}
		store, err = harvester.NewStore(p.harvester, ref.Name)
	default:
		// Here the UID is safe: it goes into an owner reference, which clusterctl move rewrites.
		allocator, err := claims.New(p.management, claims.Config{Pool: ref, OwnerKind: kitMachineKind, ClusterName: cluster})
		return holding{allocator, ipam.Owner{Name: m.Namespace + "/" + m.Name, UID: string(m.UID)}}, err
	}
	if err != nil {
		return holding{}, err
	}

	p.mu.Lock()
	defer p.mu.Unlock()
	name := m.Spec.Pool.Kind + " " + store.Info().Name
	if p.byName[name] == nil {
		p.byName[name] = ipam.NewPool(store, ipam.Options{})
	}
	return holding{p.byName[name], ipam.Owner{Name: mark}}, nil
}

// cleaners keeps one etcdclean.Cleaner for each Cluster, which removes its members one at a time.
type cleaners struct {
	core    corev1client.SecretsGetter
	options etcdclean.Options

	mu        sync.Mutex
	byCluster map[client.ObjectKey]*etcdclean.Cleaner
}

func (c *cleaners) of(cluster client.ObjectKey) (*etcdclean.Cleaner, error) {
	c.mu.Lock()
	defer c.mu.Unlock()
	if cleaner := c.byCluster[cluster]; cleaner != nil {
		return cleaner, nil
	}
	secrets := c.core.Secrets(cluster.Namespace)
	etcd, err := etcdclient.NewPortForward(etcdclient.PortForwardConfig{
		LoadREST: func(ctx context.Context) (*rest.Config, error) {
			return kube.WorkloadConfig(ctx, secrets, cluster.Name)
		},
		CA: etcdclient.CAFromSecret(secrets, cluster.Name),
	})
	if err != nil {
		return nil, err
	}
	c.byCluster[cluster], err = etcdclean.New(etcd, c.options)
	return c.byCluster[cluster], err
}

func (c *cleaners) forget(cluster client.ObjectKey) {
	c.mu.Lock()
	defer c.mu.Unlock()
	delete(c.byCluster, cluster)
}
