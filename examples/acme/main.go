// Command acme is a driver and a cloud-controller-manager for Acme, a made-up platform.
// It serves providerkit's own platforms too. docs/writing-a-driver.md walks through it.
package main

import (
	"log"
	"os"

	"github.com/spf13/cobra"
	"github.com/spf13/pflag"
	"k8s.io/component-base/cli"

	"github.com/providerkit/providerkit/instances"
	"github.com/providerkit/providerkit/instances/ccm"
	"github.com/providerkit/providerkit/instances/ccm/ccmapp"
	"github.com/providerkit/providerkit/instances/platforms"
)

func main() {
	settings := platforms.Options{Openers: openers(), Environ: os.Environ()}
	flags := pflag.NewFlagSet("platforms", pflag.ContinueOnError)
	settings.AddFlags(flags)

	command, err := ccmapp.NewCommand(setup(&settings), flags)
	if err != nil {
		log.Fatal(err)
	}
	command.PreRunE = func(c *cobra.Command, _ []string) error { return settings.ApplyDefaults(c.Flags()) }
	os.Exit(cli.Run(command))
}

func openers() map[string]platforms.Opener {
	all := platforms.DefaultOpeners()
	all["acme"] = platforms.Opener{Open: open}
	return all
}

func setup(settings *platforms.Options) ccmapp.Setup {
	return func(env ccmapp.Env, opts *ccm.Options) ([]instances.Driver, error) {
		settings.Secrets = env.Secrets
		set, err := platforms.Open(env.Provider, env.ConfigFile, *settings)
		if err != nil {
			return nil, err
		}
		return set.Apply(opts), nil
	}
}
