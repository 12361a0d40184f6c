package kubevirt

import (
	"context"
	"errors"
	"fmt"
	"net/http"
	"strings"

	"k8s.io/apimachinery/pkg/util/validation"
	"k8s.io/client-go/rest"

	"github.com/providerkit/providerkit/netconfig"
	"github.com/providerkit/providerkit/providerid"
)

// Config describes one namespace of one host cluster. Scheme, Namespace and REST are required.
type Config struct {
	// Scheme is [providerid.SchemeHarvester] or [providerid.SchemeKubeVirt]. It chooses the
	// providerIDs, and whose rules apply to addresses and topology.
	Scheme string
	// Namespace holds the VMs.
	Namespace string

	// REST says how to reach the host cluster's API server.
	REST *rest.Config
	// KubeconfigFile is where a loader found REST, if that is a file. The driver does not use it.
	KubeconfigFile string
	// Credentials, if set, is called before each request, and overrides those in REST.
	Credentials func(context.Context) (Credentials, error)
	// HTTPClient, if set, makes every request, and REST gives only the address. It is never closed.
	HTTPClient *http.Client
	// MaxReplyBytes bounds one reply. Raise it if an error names it. The default is 256 MiB.
	MaxReplyBytes int64

	// ManagementNetwork is the Multus network, as "namespace/name", whose NIC gives a Node its addresses.
	// If empty, that is the first Multus network on Harvester, and the interface "default" on KubeVirt.
	ManagementNetwork string
	// Addresses chooses among that NIC's addresses. On Harvester one of each family is always
	// internal and the rest external, whatever Unmatched and Internal.OnePerFamily say.
	Addresses netconfig.Policy

	// IgnoreNodeAnnotations, on Harvester, keeps the kubelet's node IP from choosing the internal
	// address, and the additional-internal-ips annotation from hiding external ones.
	IgnoreNodeAnnotations bool
	// DisableGuestHostnames, on Harvester, stops guest agents being asked for their hostnames.
	// Set it if Nodes are named as their VMs, to save a request for each guest. By default they are asked.
	DisableGuestHostnames bool
	// DisableTopology leaves out zone and region. On KubeVirt, the account then needs no right to read Nodes.
	DisableTopology bool

	// LoadBalancers is what KubeVirt's file says of them. The driver does not use it.
	LoadBalancers LoadBalancerSettings
}

// LoadBalancerSettings are for the options of package loadbalancer.
type LoadBalancerSettings struct {
	Disabled       bool              // loadBalancer.enabled is false
	Selectorless   bool              // loadBalancer.selectorless
	EndpointSlices bool              // loadBalancer.enableEPSController
	InfraLabels    map[string]string // infraLabels
}

// Credentials are the parts of a kubeconfig that get rotated. An empty field leaves [Config.REST]'s in force.
type Credentials struct {
	Token                  string
	CertPEM, KeyPEM, CAPEM string
}

// String keeps credentials out of logs.
func (Credentials) String() string { return "[credentials]" }

// GoString does the same for %#v.
func (c Credentials) GoString() string { return c.String() }

func (c Config) harvester() bool { return c.Scheme == providerid.SchemeHarvester }

func (c Config) validate() error {
	var errs []error
	if !c.harvester() && c.Scheme != providerid.SchemeKubeVirt {
		errs = append(errs, fmt.Errorf("the Scheme is %q; want %q or %q", c.Scheme, providerid.SchemeHarvester, providerid.SchemeKubeVirt))
	}
	if c.REST == nil || c.REST.Host == "" {
		errs = append(errs, errors.New("REST needs the address of the host cluster's API server"))
	}
	if c.HTTPClient != nil && c.Credentials != nil {
		errs = append(errs, errors.New("set Credentials or HTTPClient, not both"))
	}
	if c.ManagementNetwork != "" {
		errs = append(errs, checkNetwork(c.ManagementNetwork))
	}
	return errors.Join(append(errs, checkNamespace(c.Namespace), c.Addresses.Validate())...)
}

func checkNamespace(name string) error {
	if len(validation.IsDNS1123Label(name)) > 0 {
		return fmt.Errorf("the namespace %.70q is not valid: want 1 to 63 lower-case letters, digits and hyphens", name)
	}
	return nil
}

func checkNetwork(network string) error {
	if namespace, name, _ := strings.Cut(network, "/"); checkNamespace(namespace) != nil || !validName(name) {
		return fmt.Errorf("the management network %q is not a valid namespace/name", network)
	}
	return nil
}

// validName reports whether an object could have this name. Such a name is safe in a URL's path.
func validName(name string) bool { return len(validation.IsDNS1123Subdomain(name)) == 0 }
