package nutanix

import (
	"bytes"
	"cmp"
	"context"
	"errors"
	"fmt"
	"strings"

	"github.com/providerkit/providerkit/instances"
	"github.com/providerkit/providerkit/instances/driverkit"
)

// LoadOptions is what [LoadConfig] needs beside the file.
type LoadOptions struct {
	// Secrets reads the Secret and ConfigMap that the file names. It is first used at the first request.
	Secrets instances.Secrets
	// Environ is the environment, as from os.Environ. POD_NAMESPACE is the default namespace.
	Environ []string
	// OnRemark, if set, is told of each setting that is not acted on, such as a misspelt key.
	OnRemark func(instances.Remark)
}

// The tags spell the keys in errors.
type configFile struct {
	PrismCentral struct {
		Address               string     `json:"address"`
		Port                  int        `json:"port"`
		Insecure              bool       `json:"insecure"`
		CredentialRef         *objectRef `json:"credentialRef"`
		AdditionalTrustBundle *objectRef `json:"additionalTrustBundle"`
	} `json:"prismCentral"`
	TopologyDiscovery struct {
		Type               string                                         `json:"type"`
		TopologyCategories *struct{ RegionCategory, ZoneCategory string } `json:"topologyCategories"`
	} `json:"topologyDiscovery"`
	EnableCustomLabeling bool     `json:"enableCustomLabeling"`
	IgnoredNodeIPs       []string `json:"ignoredNodeIPs"`

	// Nutanix's own CCM ignores these.
	IPFamilies       []string `json:"ipFamilies"`
	VMReadsPerSecond int      `json:"vmReadsPerSecond"`
}

type objectRef struct{ Kind, Name, Namespace, Data string }

var knownKeys = driverkit.KeysOf("enableCustomLabeling ignoredNodeIPs ipFamilies vmReadsPerSecond").
	With("topologyDiscovery", driverkit.KeysOf("type").With("topologyCategories", driverkit.KeysOf("regionCategory zoneCategory"))).
	With("prismCentral", driverkit.KeysOf("address port insecure").
		With("credentialRef", driverkit.KeysOf("kind name namespace")).
		With("additionalTrustBundle", driverkit.KeysOf("kind name namespace data")))

// LoadConfig reads the nutanix_config.json of Nutanix's own cloud-controller-manager.
// As with that, Nodes get IPv4 addresses only, unless the file has "ipFamilies".
func LoadConfig(path string, opts LoadOptions) (Config, error) {
	data, err := driverkit.ReadFile(path)
	if err != nil {
		return Config{}, err
	}
	c, err := parseConfig(data, opts)
	if err != nil {
		return Config{}, fmt.Errorf("%s: %w", path, err)
	}
	knownKeys.CheckJSON(path, data, opts.OnRemark)
	return c, nil
}

func parseConfig(data []byte, opts LoadOptions) (Config, error) {
	var f configFile
	if err := driverkit.DecodeJSON(data, &f); err != nil {
		return Config{}, err
	}
	pc := f.PrismCentral
	c := Config{
		Address: strings.TrimSpace(pc.Address), Port: pc.Port, Insecure: pc.Insecure,
		CustomLabels: f.EnableCustomLabeling, VMReadsPerSecond: f.VMReadsPerSecond,
	}
	_, err := hostPort(pc.Address, pc.Port)
	if err != nil {
		return Config{}, fmt.Errorf("prismCentral.%w", err)
	}
	if c.Credentials, err = opts.credentials(pc.CredentialRef); err != nil {
		return Config{}, fmt.Errorf("prismCentral.credentialRef: %w", err)
	}
	// With insecure set the bundle is never used, so it cannot be wrong.
	if c.TrustBundle, err = opts.trustBundle(pc.AdditionalTrustBundle); err != nil && !pc.Insecure {
		return Config{}, fmt.Errorf("prismCentral.additionalTrustBundle: %w", err)
	}
	if c.Categories, err = f.categories(); err != nil {
		return Config{}, err
	}
	if c.Addresses.Exclude, err = driverkit.ParseRanges(f.IgnoredNodeIPs...); err != nil {
		return Config{}, fmt.Errorf("ignoredNodeIPs: %w", err)
	}
	if c.Addresses.Families, err = driverkit.ParseFamilies(f.IPFamilies...); err != nil {
		return Config{}, fmt.Errorf("ipFamilies: %w", err)
	}
	return c, c.validate()
}

func (f *configFile) categories() (*TopologyCategories, error) {
	kind, keys := strings.TrimSpace(f.TopologyDiscovery.Type), f.TopologyDiscovery.TopologyCategories
	switch {
	case kind == "" || strings.EqualFold(kind, "Prism"):
		return nil, nil
	case !strings.EqualFold(kind, "Categories"):
		return nil, fmt.Errorf("topologyDiscovery.type: %q is neither Prism nor Categories", kind)
	case keys == nil:
		return nil, errors.New("topologyDiscovery.topologyCategories is required when the type is Categories")
	}
	return &TopologyCategories{Region: strings.TrimSpace(keys.RegionCategory), Zone: strings.TrimSpace(keys.ZoneCategory)}, nil
}

// locate returns the namespace and name of a Secret or ConfigMap.
func (o LoadOptions) locate(ref *objectRef) (namespace, name string, err error) {
	namespace = driverkit.ParseEnviron(o.Environ)["POD_NAMESPACE"]
	namespace, name = cmp.Or(strings.TrimSpace(ref.Namespace), strings.TrimSpace(namespace)), strings.TrimSpace(ref.Name)
	switch {
	case name == "":
		err = errors.New("name is required")
	case namespace == "":
		err = errors.New("namespace is required when POD_NAMESPACE is not set")
	}
	return namespace, name, err
}

var errNoSecrets = errors.New("there is no way to read it: LoadOptions.Secrets is nil")

func (o LoadOptions) credentials(ref *objectRef) (func(context.Context) (Credentials, error), error) {
	if ref == nil {
		return nil, errors.New("it is required, and names the Secret with the credentials")
	}
	namespace, name, err := o.locate(ref)
	if err != nil {
		return nil, err
	}
	return func(ctx context.Context) (c Credentials, err error) {
		var data map[string][]byte
		if err = errNoSecrets; o.Secrets != nil {
			data, err = o.Secrets.Secret(ctx, namespace, name)
		}
		if err == nil {
			c, err = parseCredentials(data["credentials"])
		}
		if err != nil {
			return Credentials{}, fmt.Errorf(`key "credentials" of Secret %s/%s: %w`, namespace, name, err)
		}
		return c, nil
	}, nil
}

func parseCredentials(data []byte) (Credentials, error) {
	text, err := driverkit.ReadText(bytes.NewReader(data))
	if len(text) == 0 {
		return Credentials{}, cmp.Or(err, errors.New("it is missing or empty"))
	}
	var list []struct {
		Type string
		Data struct{ PrismCentral Credentials }
	}
	if err := driverkit.DecodeJSON(text, &list); err != nil {
		return Credentials{}, err
	}
	if len(list) == 0 {
		return Credentials{}, errors.New("the list is empty")
	}
	c := list[0].Data.PrismCentral
	switch list[0].Type {
	case "basic_auth":
		c.APIKey = ""
	case "api_key":
		c.Username, c.Password = "", ""
	default:
		return Credentials{}, errors.New("the first item's type must be basic_auth or api_key")
	}
	if err := c.validate(); err != nil {
		return Credentials{}, fmt.Errorf("data.prismCentral: %w", err)
	}
	return c, nil
}

func (o LoadOptions) trustBundle(ref *objectRef) (func(context.Context) ([]byte, error), error) {
	if ref == nil || *ref == (objectRef{}) {
		return nil, nil
	}
	switch strings.ToLower(strings.TrimSpace(ref.Kind)) {
	case "string":
		if _, err := driverkit.NewTransport([]byte(ref.Data), false); err != nil {
			return nil, fmt.Errorf("data: %w", err)
		}
		return func(context.Context) ([]byte, error) { return []byte(ref.Data), nil }, nil
	case "configmap", "":
		return o.configMapBundle(ref)
	}
	return nil, fmt.Errorf("kind %q is neither String nor ConfigMap", ref.Kind)
}

func (o LoadOptions) configMapBundle(ref *objectRef) (func(context.Context) ([]byte, error), error) {
	namespace, name, err := o.locate(ref)
	if err != nil {
		return nil, err
	}
	return func(ctx context.Context) (_ []byte, err error) {
		var data map[string][]byte
		if err = errNoSecrets; o.Secrets != nil {
			data, err = o.Secrets.ConfigMap(ctx, namespace, name)
		}
		if err != nil {
			return nil, fmt.Errorf(`key "ca.crt" of ConfigMap %s/%s: %w`, namespace, name, err)
		}
		// Nutanix's Helm chart names the ConfigMap even when it has no bundle to put there.
		return data["ca.crt"], nil
	}, nil
}
