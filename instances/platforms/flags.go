package platforms

import (
	"regexp"

	"github.com/spf13/pflag"

	"github.com/providerkit/providerkit/instances"
	"github.com/providerkit/providerkit/instances/kubevirt"
	"github.com/providerkit/providerkit/internal/textfile"
)

// Options is what the replaced controllers take besides their file.
type Options struct {
	// Secrets reads the Secrets and ConfigMaps that a file names.
	Secrets instances.Secrets
	// Environ is the environment, as from os.Environ. Nil means none.
	Environ []string

	// NodeLabels is vSphere's --node-labels.
	NodeLabels map[string]string
	// Harvester holds Harvester's flags. Its Environ is ignored.
	Harvester kubevirt.LoadOptions
}

// AddFlags adds the replaced controllers' own flags to fs, with o's present values as their defaults.
func (o *Options) AddFlags(fs *pflag.FlagSet) {
	fs.StringToStringVar(&o.NodeLabels, "node-labels", o.NodeLabels, "vSphere: labels for every Node, as key=value pairs.")

	h := &o.Harvester
	fs.StringVar(&h.ManagementNetwork, "management-network", h.ManagementNetwork,
		"Harvester: the network, as namespace/name, whose NIC gives a Node its addresses.")
	fs.StringVar(&h.NodeIPCIDR, "node-ip-cidr", h.NodeIPCIDR,
		"Harvester: where a Node's internal address lies; at most one CIDR of each family.")
	fs.StringSliceVar(&h.NodeExcludeIPRanges, "node-exclude-ip-ranges", h.NodeExcludeIPRanges,
		"Harvester: addresses and CIDRs to leave off Nodes. It needs --node-ip-cidr.")
	fs.BoolVar(&h.DisableAnnotationAlphaProvidedIPAddr, "disable-annotation-alpha-provided-ip-addr", h.DisableAnnotationAlphaProvidedIPAddr,
		"Harvester: do not choose the internal address by the kubelet's node IP.")
	fs.BoolVar(&h.DisableVMIController, "disable-vmi-controller", h.DisableVMIController,
		"Harvester: do not follow migrations or ask guests for their hostnames.")
	fs.Bool("show-full-help-on-error", false, "Harvester: accepted, and has no effect.")
}

var kubeconfigKey = regexp.MustCompile(`(?m)^(current-context|\s*"current-context")\s*:`)

// ApplyDefaults gives upstream's parsed flags the defaults that the replaced controllers build in,
// so that their Deployments work unchanged. vSphere's and Harvester's need no --cloud-provider: it
// becomes harvester if --cloud-config is a kubeconfig, else vsphere. Harvester's also sets
// --authentication-skip-lookup.
func ApplyDefaults(fs *pflag.FlagSet) error {
	provider, config := fs.Lookup("cloud-provider"), fs.Lookup("cloud-config")
	if provider == nil || config == nil || config.Value.String() == "" {
		return nil
	}
	if provider.Value.String() == "" {
		data, err := textfile.ReadFile(config.Value.String())
		if err != nil {
			return err
		}
		name := "vsphere"
		if kubeconfigKey.Match(data) {
			name = "harvester"
		}
		if err := provider.Value.Set(name); err != nil {
			return err
		}
	}
	if skip := fs.Lookup("authentication-skip-lookup"); skip != nil && !skip.Changed && provider.Value.String() == "harvester" {
		return skip.Value.Set("true")
	}
	return nil
}
