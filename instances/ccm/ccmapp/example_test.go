package ccmapp_test

import (
	"fmt"
	"log"

	"github.com/spf13/pflag"

	"github.com/providerkit/providerkit/instances"
	"github.com/providerkit/providerkit/instances/ccm"
	"github.com/providerkit/providerkit/instances/ccm/ccmapp"
	"github.com/providerkit/providerkit/instances/instancestest"
)

func ExampleNewCommand() {
	flags := pflag.NewFlagSet("acme", pflag.ContinueOnError)
	site := flags.String("site", "north", "the site whose VMs are read")

	command, err := ccmapp.NewCommand(func(env ccmapp.Env, opts *ccm.Options) ([]instances.Driver, error) {
		// The flags are parsed by now. Read env.ConfigFile here, and make your own driver.
		opts.SyncTopology = true
		return []instances.Driver{instancestest.NewFake(instances.Info{Name: "acme/" + *site})}, nil
	}, flags)
	if err != nil {
		log.Fatal(err)
	}

	// A main function ends with os.Exit(cli.Run(command)). It takes upstream's flags, ours and yours.
	for _, name := range []string{"cluster-name", "proof-interval", "site"} {
		fmt.Println(name, command.Flag(name) != nil)
	}
	// Output:
	// cluster-name true
	// proof-interval true
	// site true
}
