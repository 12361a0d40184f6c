package platforms

import (
	"errors"
	"fmt"

	"k8s.io/apimachinery/pkg/labels"

	"github.com/providerkit/providerkit/instances"
	"github.com/providerkit/providerkit/instances/kubevirt"
	"github.com/providerkit/providerkit/instances/nutanix"
	"github.com/providerkit/providerkit/instances/powervs"
	"github.com/providerkit/providerkit/instances/vsphere"
)

const several = "providerkit"

// A Set is the drivers that one config file describes.
type Set struct {
	Drivers []instances.Driver
	// SyncTopology is set where the replaced controller kept zone labels true after a migration.
	// It is for ccm.Options.
	SyncTopology bool

	selectors map[string]labels.Selector // by driver name
}

// Select reports whether a driver of the Set serves n. It is for instances.Options.
func (s *Set) Select(d instances.Driver, n instances.Node) bool {
	if len(s.selectors) == 0 {
		return true
	}
	selector, ok := s.selectors[d.Info().Name]
	return !ok || selector.Matches(labels.Set(n.Labels))
}

// Open reads the config file of a provider: vsphere, nutanix, ibm, harvester, kubevirt, or providerkit
// for a file that lists several. It makes no request.
func Open(provider, path string, opts Options) (*Set, error) {
	if path == "" {
		return nil, errors.New("no config file is named; set --cloud-config")
	}
	if provider == several {
		return openSeveral(path, opts)
	}
	drivers, err := open(provider, path, opts)
	if err != nil {
		return nil, err
	}
	return &Set{Drivers: drivers, SyncTopology: provider == "harvester" && !opts.Harvester.DisableVMIController}, nil
}

func open(provider, path string, opts Options) ([]instances.Driver, error) {
	opts.Harvester.Environ = opts.Environ
	switch provider {
	case "vsphere":
		configs, err := vsphere.LoadConfig(path, vsphere.LoadOptions{Secrets: opts.Secrets, Environ: opts.Environ, NodeLabels: opts.NodeLabels})
		return build(path, vsphere.New, err, configs...)
	case "nutanix":
		config, err := nutanix.LoadConfig(path, nutanix.LoadOptions{Secrets: opts.Secrets, Environ: opts.Environ})
		return build(path, nutanix.New, err, config)
	case "ibm":
		config, err := powervs.LoadConfig(path, powervs.LoadOptions{Environ: opts.Environ})
		return build(path, powervs.New, err, config)
	case "harvester":
		config, err := kubevirt.LoadHarvesterConfig(path, opts.Harvester)
		return build(path, kubevirt.New, err, config)
	case "kubevirt":
		config, err := kubevirt.LoadKubeVirtConfig(path, kubevirt.LoadOptions{Environ: opts.Environ})
		return build(path, kubevirt.New, err, config)
	}
	return nil, fmt.Errorf("unknown provider %q; want vsphere, nutanix, ibm, harvester, kubevirt or, for a file that lists them, %s", provider, several)
}

// build makes a driver of each config, unless loading them failed.
func build[C any, D instances.Driver](path string, newDriver func(C) (D, error), loadErr error, configs ...C) ([]instances.Driver, error) {
	if loadErr != nil {
		return nil, loadErr
	}
	var drivers []instances.Driver
	for _, config := range configs {
		d, err := newDriver(config)
		if err != nil {
			return nil, fmt.Errorf("%s: %w", path, err)
		}
		drivers = append(drivers, d)
	}
	return drivers, nil
}
