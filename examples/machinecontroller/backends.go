package main

import (
	"context"
	"errors"
	"fmt"
	"os"

	"k8s.io/client-go/kubernetes"

	"github.com/providerkit/providerkit/instances/kube"
	"github.com/providerkit/providerkit/instances/kubevirt"
	"github.com/providerkit/providerkit/instances/kubevirt/kubevirtprovision"
	"github.com/providerkit/providerkit/instances/provision"
	"github.com/providerkit/providerkit/instances/vsphere"
	"github.com/providerkit/providerkit/instances/vsphere/vsphereprovision"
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
