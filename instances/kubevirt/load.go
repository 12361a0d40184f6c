package kubevirt

import (
	"errors"
	"fmt"
	"net"
	"net/netip"
	"slices"
	"strings"

	"k8s.io/client-go/rest"

	"github.com/providerkit/providerkit/instances"
	"github.com/providerkit/providerkit/internal/confkeys"
	"github.com/providerkit/providerkit/internal/iprange"
	"github.com/providerkit/providerkit/internal/textfile"
	"github.com/providerkit/providerkit/netconfig"
	"github.com/providerkit/providerkit/providerid"
)

// LoadOptions holds what the two CCMs take from outside their config files.
type LoadOptions struct {
	// Environ is the environment, as from os.Environ. [LoadKubeVirtConfig] finds the API server there
	// if its file names no kubeconfig.
	Environ []string
	// OnRemark, if set, is told of each setting that is not acted on, such as a misspelt key.
	OnRemark func(instances.Remark)

	// The rest are the flags of Harvester's CCM, for [LoadHarvesterConfig].

	ManagementNetwork                    string   // --management-network; a bare name is in "default"
	NodeIPCIDR                           string   // --node-ip-cidr: at most one CIDR or address of each family
	NodeExcludeIPRanges                  []string // --node-exclude-ip-ranges; in force only with NodeIPCIDR
	DisableAnnotationAlphaProvidedIPAddr bool     // --disable-annotation-alpha-provided-ip-addr
	DisableVMIController                 bool     // --disable-vmi-controller
}

// ErrInstancesDisabled means that a KubeVirt config file sets instancesV2.enabled to false, or
// has that key or its section with nothing in it, which KubeVirt's CCM reads the same way.
// A CCM that also serves load balancers should then carry on without a driver, with the Config that
// comes with this error. Its REST is nil if the file has another fault too.
var ErrInstancesDisabled = errors.New("instancesV2.enabled is false or empty, so this file asks for no Nodes to be managed")

// LoadHarvesterConfig reads the cloud-config of Harvester's CCM, which is a kubeconfig for the host cluster.
// The driver reads the file again before each request, so rotated credentials need no restart.
func LoadHarvesterConfig(path string, opts LoadOptions) (Config, error) {
	cfg := Config{
		Scheme:                providerid.SchemeHarvester,
		IgnoreNodeAnnotations: opts.DisableAnnotationAlphaProvidedIPAddr,
		DisableGuestHostnames: opts.DisableVMIController,
	}
	var err error
	if cfg.ManagementNetwork, err = parseNetwork(opts.ManagementNetwork); err != nil {
		return Config{}, fmt.Errorf("--management-network: %w", err)
	}
	if cfg.Addresses.Internal.CIDRs, err = parseCIDRs(opts.NodeIPCIDR); err != nil {
		return Config{}, fmt.Errorf("--node-ip-cidr: %w", err)
	}
	for _, entry := range textfile.List(strings.Join(opts.NodeExcludeIPRanges, ",")) {
		if _, err := iprange.Parse(entry); err != nil {
			return Config{}, fmt.Errorf("--node-exclude-ip-ranges: %w", err)
		}
		if len(cfg.Addresses.Internal.CIDRs) > 0 {
			cfg.Addresses.External.Exclude = append(cfg.Addresses.External.Exclude, entry)
		}
	}
	cfg.KubeconfigFile = path
	opts.remarkOn(path, kubeconfigKeys)
	return cfg.withKubeconfig(followFile(path))
}

var (
	kubeconfigKeys = confkeys.Of("apiVersion kind preferences extensions current-context").
			With("contexts", confkeys.Of("name").With("context", confkeys.Of("cluster user namespace extensions"))).
			With("clusters", confkeys.Of("name").With("cluster", confkeys.Of(`server tls-server-name insecure-skip-tls-verify
			certificate-authority certificate-authority-data proxy-url disable-compression extensions`))).
		With("users", confkeys.Of("name").With("user", confkeys.Of(`token tokenFile client-certificate client-certificate-data
			client-key client-key-data username password as as-uid as-groups as-user-extra auth-provider exec extensions`)))
	kubeVirtKeys = confkeys.Of("kubeconfig namespace infraLabels").
			With("instancesV2", confkeys.Of("enabled zoneAndRegionEnabled")).
			With("loadBalancer", confkeys.Of("enabled creationPollInterval creationPollTimeout selectorless enableEPSController"))
)

func (o LoadOptions) remarkOn(path string, known confkeys.Schema) {
	if o.OnRemark == nil {
		return
	}
	data, _ := textfile.ReadFile(path) // the loader reports a failure
	for _, text := range known.YAML(data) {
		o.OnRemark(instances.Remark{Kind: instances.RemarkUnknownKey, File: path, Text: text})
	}
}

func parseNetwork(name string) (string, error) {
	if name = strings.TrimSpace(name); name == "" {
		return "", nil
	}
	if !strings.Contains(name, "/") {
		name = "default/" + name
	}
	return name, checkNetwork(name)
}

func parseCIDRs(list string) ([]netip.Prefix, error) {
	var cidrs []netip.Prefix
	for _, entry := range textfile.List(list) {
		cidr, err := netip.ParsePrefix(entry)
		if ip, ipErr := netip.ParseAddr(entry); ipErr == nil {
			cidr, err = netip.PrefixFrom(ip, ip.BitLen()), nil
		}
		family := netconfig.FamilyOf(cidr.Addr())
		switch {
		case err != nil:
			return nil, fmt.Errorf("%q is not a CIDR or an address", entry)
		case !cidr.Addr().IsGlobalUnicast():
			return nil, fmt.Errorf("%q is loopback, link-local, multicast, broadcast or unspecified", entry)
		case slices.ContainsFunc(cidrs, func(p netip.Prefix) bool { return netconfig.FamilyOf(p.Addr()) == family }):
			return nil, fmt.Errorf("%q is a second %s entry; give one for each family", entry, family)
		}
		cidrs = append(cidrs, cidr)
	}
	return cidrs, nil
}

// LoadKubeVirtConfig reads the cloud-config of KubeVirt's CCM, and the kubeconfig that it names.
// The driver reads the kubeconfig again before each request, so rotated credentials need no restart.
// If the file names none, the host cluster is the one that the process runs in.
func LoadKubeVirtConfig(path string, opts LoadOptions) (Config, error) {
	file, err := readKubeVirtFile(path)
	if err != nil {
		return Config{}, err
	}
	cfg := Config{Scheme: providerid.SchemeKubeVirt, Namespace: file.namespace, DisableTopology: !file.topology, LoadBalancers: file.balancers}
	opts.remarkOn(path, kubeVirtKeys)
	switch {
	case file.kubeconfig == "":
		cfg, err = cfg.inCluster(opts.Environ)
	case isInline(file.kubeconfig):
		cfg, err = cfg.withKubeconfig(follow("kubeconfig", func() ([]byte, error) {
			current, err := readKubeVirtFile(path)
			return []byte(current.kubeconfig), err
		}))
	default:
		cfg.KubeconfigFile = file.kubeconfig
		opts.remarkOn(file.kubeconfig, kubeconfigKeys)
		if cfg, err = cfg.withKubeconfig(followFile(file.kubeconfig)); err != nil {
			err = fmt.Errorf("kubeconfig: %w", err)
		}
	}
	if !file.enabled {
		err = errors.Join(ErrInstancesDisabled, err)
	}
	if err != nil {
		return cfg, fmt.Errorf("%s: %w", path, err)
	}
	return cfg, nil
}

// inCluster is rest.InClusterConfig over a given environment. The transport reads the token again each minute.
func (c Config) inCluster(environ []string) (Config, error) {
	env := map[string]string{}
	for _, entry := range environ {
		name, value, _ := strings.Cut(entry, "=")
		env[name] = value
	}
	host, port := env["KUBERNETES_SERVICE_HOST"], env["KUBERNETES_SERVICE_PORT"]
	switch {
	case host == "" || port == "":
		return Config{}, errors.New("kubeconfig is not set, and without KUBERNETES_SERVICE_HOST and KUBERNETES_SERVICE_PORT this is not a pod of the host cluster")
	case c.Namespace == "":
		return Config{}, errors.New("namespace must be set when kubeconfig is not")
	}
	const mount = "/var/run/secrets/kubernetes.io/serviceaccount/"
	c.REST = &rest.Config{
		Host:            "https://" + net.JoinHostPort(host, port),
		BearerTokenFile: mount + "token",
		TLSClientConfig: rest.TLSClientConfig{CAFile: mount + "ca.crt"},
	}
	return c, nil
}
