package translate

import (
	"bytes"
	"compress/gzip"
	"encoding/base64"
	"net/netip"
	"strings"

	"github.com/vmware/govmomi/vim25/types"
	"go.yaml.in/yaml/v3"

	"github.com/providerkit/providerkit/instances/driverkit"
)

const (
	metadataKey = "guestinfo.metadata"
	encodingKey = "guestinfo.metadata.encoding"
)

// MetadataProperties select cloud-init's metadata without the rest of extraConfig, which holds
// the user-data: large, and secret.
var MetadataProperties = []string{`config.extraConfig["` + metadataKey + `"]`, `config.extraConfig["` + encodingKey + `"]`}

// staticAddresses returns those in the metadata's network-config, in the order written.
// They only break ties, so metadata that cannot be read has none.
func staticAddresses(extraConfig []types.BaseOptionValue) []netip.Addr {
	metadata := decode(option(extraConfig, metadataKey), option(extraConfig, encodingKey))
	network := child(metadata, "network")
	if network.Kind == yaml.ScalarNode {
		network = decode(network.Value, child(metadata, "network.encoding").Value)
	}
	if inner := child(network, "network"); inner.Kind == yaml.MappingNode {
		network = inner
	}
	var static []netip.Addr
	// A map's Content has its keys too, which have no addresses.
	for _, device := range child(network, "ethernets").Content {
		for _, address := range child(device, "addresses").Content {
			if address.Kind == yaml.MappingNode && len(address.Content) > 0 {
				address = address.Content[0] // an address with options
			}
			if ip := driverkit.ParseIP(address.Value); ip.IsValid() {
				static = append(static, ip)
			}
		}
	}
	return static
}

func option(options []types.BaseOptionValue, key string) string {
	for _, o := range options {
		if v, ok := o.(*types.OptionValue); ok && v != nil && v.Key == key {
			text, _ := v.Value.(string)
			return text
		}
	}
	return ""
}

// decode returns the top node of a YAML or JSON document, or an empty node.
func decode(text, encoding string) *yaml.Node {
	data, err := unpack(text, encoding)
	var doc yaml.Node
	if err != nil || len(data) == 0 || yaml.Unmarshal(data, &doc) != nil || len(doc.Content) == 0 {
		return &yaml.Node{}
	}
	return doc.Content[0]
}

func unpack(text, encoding string) ([]byte, error) {
	switch strings.TrimSpace(encoding) {
	case "base64", "b64":
		return base64.StdEncoding.DecodeString(strings.TrimSpace(text))
	case "gzip+base64", "gz+b64":
		zipped, err := gzip.NewReader(base64.NewDecoder(base64.StdEncoding, bytes.NewBufferString(strings.TrimSpace(text))))
		if err != nil {
			return nil, err
		}
		return driverkit.ReadText(zipped)
	}
	return []byte(text), nil
}

// child returns the value of a key, or an empty node. It follows no alias, so its cost is bounded by the text.
func child(n *yaml.Node, key string) *yaml.Node {
	for i := 0; n.Kind == yaml.MappingNode && i+1 < len(n.Content); i += 2 {
		if n.Content[i].Value == key {
			return n.Content[i+1]
		}
	}
	return &yaml.Node{}
}
