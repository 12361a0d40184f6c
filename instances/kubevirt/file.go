package kubevirt

import (
	"bytes"
	"encoding/base64"
	"fmt"
	"slices"
	"strings"

	"go.yaml.in/yaml/v3"

	"github.com/providerkit/providerkit/internal/textfile"
)

// kubeVirtFile is KubeVirt's cloud-config.
type kubeVirtFile struct {
	kubeconfig, namespace string
	enabled, topology     bool
	balance               bool
	balancers             LoadBalancerSettings
}

// readKubeVirtFile keeps two habits of the YAML library in KubeVirt's CCM: the last of a repeated key
// wins, and a key with no value clears its default. An error names the key and leaves out the value.
func readKubeVirtFile(path string) (kubeVirtFile, error) {
	data, err := textfile.ReadFile(path)
	if err != nil {
		return kubeVirtFile{}, err
	}
	var document yaml.Node
	if err := yaml.Unmarshal(data, &document); err != nil {
		return kubeVirtFile{}, fmt.Errorf("%s: not valid YAML: %s", path, safeCause(err))
	}
	file := kubeVirtFile{enabled: true, topology: true, balance: true}
	if len(document.Content) > 0 && !isNull(document.Content[0]) {
		err = eachKey(document.Content[0], "want YAML with the keys kubeconfig, namespace and the section instancesV2", file.set)
	}
	file.balancers.Disabled = !file.balance
	file.kubeconfig, file.namespace = strings.TrimSpace(file.kubeconfig), strings.TrimSpace(file.namespace)
	if err == nil && file.namespace != "" {
		err = checkNamespace(file.namespace)
	}
	if err != nil {
		return kubeVirtFile{}, fmt.Errorf("%s: %w", path, err)
	}
	return file, nil
}

func (f *kubeVirtFile) set(key string, value *yaml.Node) error {
	switch {
	case key == "kubeconfig":
		return decodeKey(value, &f.kubeconfig, key, "a path")
	case key == "namespace":
		return decodeKey(value, &f.namespace, key, "a name")
	case key == "instancesV2" && isNull(value):
		f.enabled, f.topology = false, false
	case key == "instancesV2":
		return decodeSwitches(value, key, map[string]*bool{"enabled": &f.enabled, "zoneAndRegionEnabled": &f.topology})
	case key == "loadBalancer" && isNull(value):
		f.balance = false
	case key == "loadBalancer":
		return decodeSwitches(value, key, map[string]*bool{
			"enabled": &f.balance, "selectorless": &f.balancers.Selectorless, "enableEPSController": &f.balancers.EndpointSlices,
		})
	case key == "infraLabels":
		return decodeKey(value, &f.balancers.InfraLabels, key, "labels and their values")
	}
	return nil
}

func decodeSwitches(node *yaml.Node, section string, into map[string]*bool) error {
	return eachKey(node, section+" must be a section", func(key string, value *yaml.Node) error {
		if into[key] == nil {
			return nil
		}
		return decodeKey(value, into[key], section+"."+key, "true or false")
	})
}

func isNull(node *yaml.Node) bool { return node.ShortTag() == "!!null" }

// eachKey decodes a mapping one entry at a time, since the library refuses a whole one that repeats a key.
func eachKey(node *yaml.Node, want string, visit func(key string, value *yaml.Node) error) error {
	if node.Alias != nil {
		node = node.Alias
	}
	if node.Kind != yaml.MappingNode {
		return fmt.Errorf("line %d: %s", node.Line, want)
	}
	for pair := range slices.Chunk(node.Content, 2) {
		var entries map[string]yaml.Node // several, if the key is a merge
		if (&yaml.Node{Kind: yaml.MappingNode, Content: pair}).Decode(&entries) != nil {
			return fmt.Errorf("line %d: %s", pair[0].Line, want)
		}
		for key, value := range entries {
			if err := visit(key, &value); err != nil {
				return err
			}
		}
	}
	return nil
}

func decodeKey[T string | bool | map[string]string](node *yaml.Node, into *T, key, want string) error {
	var value T
	if node.Decode(&value) != nil {
		return fmt.Errorf("line %d: %s must be %s", node.Line, key, want)
	}
	*into = value
	return nil
}

// isInline tells a kubeconfig's text from its path, which an error would quote. Text that is still in
// base64, as copied from a Secret, is no path either.
func isInline(value string) bool {
	decoded, _ := base64.StdEncoding.DecodeString(value) // as much as does decode
	return strings.Contains(value, "\n") || strings.HasPrefix(value, "{") || bytes.Contains(decoded, []byte("clusters"))
}
