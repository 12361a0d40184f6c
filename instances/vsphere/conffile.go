package vsphere

import (
	"bytes"
	"errors"
	"fmt"
	"reflect"
	"regexp"
	"strings"

	"go.yaml.in/yaml/v3"
	"gopkg.in/gcfg.v1"

	"github.com/providerkit/providerkit/instances"
	"github.com/providerkit/providerkit/instances/driverkit"
)

// A confFile is vsphere.conf in either syntax, before inheritance.
type confFile struct {
	global, labels, nodes section
	vcenters              map[string]section
	balancer, route       section
	unknown               []instances.Remark // the keys that nothing reads
}

// A section holds the settings that are set, by their INI names.
type section map[string]setting

type setting struct {
	text   string
	source string // the key or variable, as the user spelled it
}

func (s setting) blame(cause error) error { return fmt.Errorf("%s: %w", s.source, cause) }

func (s section) set(key, text, source string) {
	if key != "password" {
		text = strings.TrimSpace(text)
	}
	if text != "" {
		s[key] = setting{text: text, source: source}
	}
}

// The keys of each section. In YAML they are the same words in camel case.
type (
	serverKeys struct {
		Server           string `gcfg:"server"`
		Port             string `gcfg:"port"`
		User             string `gcfg:"user"`
		Password         string `gcfg:"password"`
		Insecure         bool   `gcfg:"insecure-flag"`
		CAFile           string `gcfg:"ca-file"`
		Thumbprint       string `gcfg:"thumbprint"`
		Datacenters      string `gcfg:"datacenters"`
		IPFamily         string `gcfg:"ip-family"`
		SecretName       string `gcfg:"secret-name"`
		SecretNamespace  string `gcfg:"secret-namespace"`
		SecretsDirectory string `gcfg:"secrets-directory"`
	}
	labelKeys struct {
		Zone   string `gcfg:"zone"`
		Region string `gcfg:"region"`
	}
	nodeKeys struct {
		InternalCIDRs   string `gcfg:"internal-network-subnet-cidr"`
		ExternalCIDRs   string `gcfg:"external-network-subnet-cidr"`
		InternalNetwork string `gcfg:"internal-vm-network-name"`
		ExternalNetwork string `gcfg:"external-vm-network-name"`
		ExcludeInternal string `gcfg:"exclude-internal-network-subnet-cidr"`
		ExcludeExternal string `gcfg:"exclude-external-network-subnet-cidr"`
	}
)

// keyPart is a line up to its value. Text copied from a web page has no-break spaces there.
var keyPart = regexp.MustCompile(`(?m)^[ \t\x{a0}-]*([\w.-]+[ \t\x{a0}]*[=:][ \t\x{a0}]*)?`)

// parseConf tells the syntaxes apart by the first line that counts, so that an error speaks of the right one.
func parseConf(data []byte) (confFile, error) {
	data = keyPart.ReplaceAllFunc(data, func(part []byte) []byte { return bytes.ReplaceAll(part, []byte("\u00a0"), []byte(" ")) })
	for line := range bytes.Lines(data) {
		if line = bytes.TrimSpace(line); len(line) == 0 || line[0] == '#' {
			continue
		}
		if line[0] == '[' || line[0] == ';' {
			return parseINI(data)
		}
		break
	}
	return parseYAML(data)
}

func parseINI(data []byte) (confFile, error) {
	var ini struct {
		Global        serverKeys
		VirtualCenter map[string]*serverKeys
		Labels        labelKeys
		Nodes         nodeKeys

		LoadBalancer      balancerKeys
		LoadBalancerClass map[string]*struct{}
		Route             routeKeys
	}
	// What is not fatal is the sections and keys of other features.
	if err := gcfg.FatalOnly(gcfg.ReadInto(&ini, bytes.NewReader(data))); err != nil {
		return confFile{}, fmt.Errorf(`%w; put a value in double quotes, with \\ for \ and \" for "`, driverkit.ParseError(data, err))
	}
	f := confFile{
		global: iniSection("[Global]", ini.Global), labels: iniSection("[Labels]", ini.Labels),
		nodes: iniSection("[Nodes]", ini.Nodes), vcenters: map[string]section{},
		balancer: iniSection("[LoadBalancer]", ini.LoadBalancer), route: iniSection("[Route]", ini.Route),
	}
	schema("VirtualCenter", func(key string) string { return key }).CheckINI("", data, f.remark)
	if len(ini.LoadBalancerClass) > 0 {
		f.balancer.set("class", "on", "[LoadBalancerClass]")
	}
	for name, keys := range ini.VirtualCenter {
		if name == "" {
			return f, errors.New(`[VirtualCenter] needs a name, as in [VirtualCenter "vc.example.com"]`)
		}
		f.vcenters[name] = iniSection(fmt.Sprintf("[VirtualCenter %q]", name), *keys)
	}
	return f, nil
}

type sectionKeys interface {
	serverKeys | labelKeys | nodeKeys | balancerKeys | routeKeys
}

// keysOf returns a section's INI names, in the order of its fields.
func keysOf[Keys sectionKeys]() (keys []string) {
	for _, field := range reflect.VisibleFields(reflect.TypeFor[Keys]()) {
		keys = append(keys, field.Tag.Get("gcfg"))
	}
	return keys
}

func iniSection[Keys sectionKeys](header string, keys Keys) section {
	s := section{}
	for i, key := range keysOf[Keys]() {
		if value := reflect.ValueOf(keys).Field(i); !value.IsZero() {
			s.set(key, fmt.Sprint(value), header+" "+key)
		}
	}
	return s
}

func (f *confFile) remark(r instances.Remark) { f.unknown = append(f.unknown, r) }

func parseYAML(data []byte) (confFile, error) {
	var doc yaml.Node
	if err := driverkit.DecodeYAML(data, &doc); err != nil {
		return confFile{}, err
	}
	if len(doc.Content) > 0 {
		doc = *doc.Content[0]
	}
	top, err := yamlMap("the file is neither INI, which begins with a [section], nor YAML", doc)
	if err != nil {
		return confFile{}, err
	}
	f := confFile{vcenters: map[string]section{}}
	schema("vcenter", camelCase).CheckYAML("", data, f.remark)
	// As in cloud-provider-vsphere, a section of NSX-T's that does not parse turns nothing on.
	f.route, _ = yamlSection[routeKeys]("route", top["route"])
	if f.balancer, err = yamlSection[balancerKeys]("loadBalancer", top["loadBalancer"]); err == nil {
		if classes, _ := yamlMap("", top["loadBalancerClass"]); len(classes) > 0 {
			f.balancer.set("class", "on", "loadBalancerClass")
		}
	}
	var errs [4]error
	f.global, errs[0] = yamlSection[serverKeys]("global", top["global"])
	f.labels, errs[1] = yamlSection[labelKeys]("labels", top["labels"])
	f.nodes, errs[2] = yamlSection[nodeKeys]("nodes", top["nodes"])
	vcenters, err := yamlMap("vcenter", top["vcenter"])
	for name, node := range vcenters {
		f.vcenters[name], errs[3] = yamlSection[serverKeys]("vcenter."+name, node)
		err = errors.Join(err, errs[3])
	}
	return f, errors.Join(errs[0], errs[1], errs[2], err)
}

func resolveAlias(n yaml.Node) yaml.Node {
	if n.Kind == yaml.AliasNode {
		return *n.Alias
	}
	return n
}

// yamlMap checks the shape itself, since the decoder's own message would quote the value.
func yamlMap(path string, n yaml.Node) (map[string]yaml.Node, error) {
	if n = resolveAlias(n); n.IsZero() || n.ShortTag() == "!!null" {
		return nil, nil
	}
	if n.Kind != yaml.MappingNode {
		return nil, fmt.Errorf("%s: line %d: want keys and values", path, n.Line)
	}
	var m map[string]yaml.Node
	if err := n.Decode(&m); err != nil {
		return nil, fmt.Errorf("%s: %w", path, err)
	}
	return m, nil
}

var dashed = regexp.MustCompile(`-.`)

func camelCase(key string) string {
	return dashed.ReplaceAllStringFunc(key, func(s string) string { return strings.ToUpper(s[1:]) })
}

func yamlSection[Keys sectionKeys](path string, n yaml.Node) (section, error) {
	values, err := yamlMap(path, n)
	if err != nil {
		return nil, err
	}
	s := section{}
	for _, key := range keysOf[Keys]() {
		name := camelCase(key)
		value := resolveAlias(values[name])
		items := []*yaml.Node{&value}
		if value.Kind == yaml.SequenceNode && (key == "datacenters" || key == "ip-family" || strings.HasSuffix(key, "-cidr")) {
			items = value.Content
		}
		var texts []string
		for _, item := range items {
			switch item := resolveAlias(*item); {
			case item.IsZero() || item.ShortTag() == "!!null":
			case item.Kind != yaml.ScalarNode || !strings.HasPrefix(item.ShortTag(), "!!"):
				return nil, fmt.Errorf("%s.%s: line %d: want text; if it begins with !, [ or {, put it in quotes", path, name, item.Line)
			default:
				// As written, so that a password such as 0123 is not read as a number.
				texts = append(texts, item.Value)
			}
		}
		s.set(key, strings.Join(texts, ","), path+"."+name)
	}
	return s, nil
}
