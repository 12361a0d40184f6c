// Command acme is a driver and a cloud-controller-manager for Acme, a made-up platform.
// docs/writing-a-driver.md walks through it.
package main

import (
	"errors"
	"log"
	"net/url"
	"os"
	"strings"

	"github.com/spf13/pflag"
	"k8s.io/component-base/cli"

	"github.com/providerkit/providerkit/instances"
	"github.com/providerkit/providerkit/instances/ccm"
	"github.com/providerkit/providerkit/instances/ccm/ccmapp"
)

var (
	flags     = pflag.NewFlagSet("acme", pflag.ContinueOnError)
	endpoint  = flags.String("acme-endpoint", "", "URL of Acme's API")
	tokenFile = flags.String("acme-token-file", "/etc/acme/token", "file that holds the API token")
)

func main() {
	command, err := ccmapp.NewCommand(setup, flags)
	if err != nil {
		log.Fatal(err)
	}
	os.Exit(cli.Run(command))
}

func setup(ccmapp.Env, *ccm.Options) ([]instances.Driver, error) {
	address, err := url.Parse(*endpoint)
	if err != nil || address.Host == "" {
		return nil, errors.New("--acme-endpoint must be a URL, such as https://acme.example.com")
	}
	return []instances.Driver{&driver{endpoint: address, token: readToken}}, nil
}

func readToken() (string, error) {
	token, err := os.ReadFile(*tokenFile)
	return strings.TrimSpace(string(token)), err
}
