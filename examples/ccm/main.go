// Command ccm is a cloud-controller-manager for vSphere, Nutanix, PowerVS, Harvester, KubeVirt and Proxmox.
//
//	ccm --cloud-provider=vsphere|nutanix|ibm|harvester|kubevirt|proxmox|providerkit --cloud-config=FILE
package main

import (
	"fmt"
	"os"

	"github.com/spf13/cobra"
	"github.com/spf13/pflag"
	"k8s.io/component-base/cli"
	_ "k8s.io/component-base/logs/json/register"          // --logging-format=json
	_ "k8s.io/component-base/metrics/prometheus/clientgo" // client metrics
	_ "k8s.io/component-base/metrics/prometheus/version"  // the build's version as a metric

	"github.com/providerkit/providerkit/instances"
	"github.com/providerkit/providerkit/instances/ccm"
	"github.com/providerkit/providerkit/instances/ccm/ccmapp"
	"github.com/providerkit/providerkit/instances/platforms"
)

func main() {
	settings := platforms.Options{Openers: platforms.DefaultOpeners(), Environ: os.Environ()}
	flags := pflag.NewFlagSet("platforms", pflag.ContinueOnError)
	settings.AddFlags(flags)

	cmd, err := ccmapp.NewCommand(func(env ccmapp.Env, opts *ccm.Options) ([]instances.Driver, error) {
		settings.Secrets = env.Secrets
		set, err := platforms.Open(env.Provider, env.ConfigFile, settings)
		if err != nil {
			return nil, err
		}
		return set.Apply(opts), nil
	}, flags)
	if err != nil {
		fmt.Fprintln(os.Stderr, err)
		os.Exit(1)
	}
	cmd.PreRunE = func(cmd *cobra.Command, _ []string) error { return settings.ApplyDefaults(cmd.Flags()) }
	os.Exit(cli.Run(cmd))
}
