package vsphere

import (
	"strings"

	"github.com/providerkit/providerkit/instances/driverkit"
)

func (s setting) fromEnviron() bool { return strings.HasPrefix(s.source, "$") }

// applyEnviron lets the environment override the file.
func (f confFile) applyEnviron(environ []string) {
	env := driverkit.ParseEnviron(environ)
	override := func(s section, prefix string, keys map[string]string) {
		for suffix, key := range keys {
			s.set(key, env[prefix+suffix], "$"+prefix+suffix)
		}
	}
	override(f.global, "VSPHERE_", map[string]string{
		"VCENTER": "server", "VCENTER_PORT": "port", "USER": "user", "PASSWORD": "password", "DATACENTER": "datacenters",
		"INSECURE": "insecure-flag", "CAFILE": "ca-file", "THUMBPRINT": "thumbprint",
		"SECRET_NAME": "secret-name", "SECRET_NAMESPACE": "secret-namespace", "SECRETS_DIRECTORY": "secrets-directory",
	})
	override(f.labels, "VSPHERE_LABEL_", map[string]string{"ZONE": "zone", "REGION": "region"})
	override(f.nodes, "VSPHERE_NODES_", map[string]string{
		"INTERNAL_NETWORK_SUBNET_CIDR": "internal-network-subnet-cidr", "INTERNAL_VM_NETWORK_NAME": "internal-vm-network-name",
		"EXTERNAL_NETWORK_SUBNET_CIDR": "external-network-subnet-cidr", "EXTERNAL_VM_NETWORK_NAME": "external-vm-network-name",
	})

	for variable, name := range env {
		id, ok := strings.CutPrefix(variable, "VSPHERE_VCENTER_")
		if name = strings.TrimSpace(name); !ok || id == "PORT" || name == "" {
			continue
		}
		s := section{}
		s.set("server", name, "$"+variable)
		override(s, "VCENTER_"+id+"_", map[string]string{
			"SERVER": "server", "PORT": "port", "USERNAME": "user", "PASSWORD": "password", "DATACENTERS": "datacenters",
			"INSECURE": "insecure-flag", "CAFILE": "ca-file", "THUMBPRINT": "thumbprint",
			"SECRET_NAME": "secret-name", "SECRET_NAMESPACE": "secret-namespace", "IP_FAMILY": "ip-family",
		})
		// These variables replace the file's section, but must not unpin its vCenter.
		if was := f.vcenters[name]; s.pin().text == "" && was.pin().text != "" {
			s["thumbprint"], s["ca-file"] = was["thumbprint"], was["ca-file"]
		}
		f.vcenters[name] = s
	}
}
