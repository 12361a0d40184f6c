package guest

import (
	"fmt"
	"maps"
	"slices"
	"strings"
)

// A Seed is boot data as a platform presents it. The guest is told of that one datasource alone.
type Seed struct {
	datasource  string
	volume      map[string][]byte
	environment string
}

// NoCloud is a volume labelled "cidata".
func NoCloud(files map[string][]byte) Seed { return Seed{datasource: "NoCloud", volume: files} }

// KubeVirt is the volume that KubeVirt makes of a Secret, for a VM of the given hostname or name.
func KubeVirt(secret map[string][]byte, vm string) Seed {
	files := map[string][]byte{
		"meta-data": fmt.Appendf(nil, `{"instance-id":"5d307ca9-b3ef-428c-8861-06e72d69f223","local-hostname":%q}`, vm),
		"user-data": secret["userdata"],
	}
	if network, ok := secret["networkdata"]; ok {
		files["network-config"] = network
	}
	return NoCloud(files)
}

// GuestInfo is a vSphere VM's extraConfig. With no hypervisor to ask, the VMware datasource gets it by its
// other transport, the environment.
func GuestInfo(extraConfig map[string]string) Seed {
	seed := Seed{datasource: "VMware", environment: "VMX_GUESTINFO=1"}
	for _, key := range slices.Sorted(maps.Keys(extraConfig)) {
		if value := extraConfig[key]; value != "" {
			seed.environment += fmt.Sprintf(" VMX_%s=%s", strings.ToUpper(strings.ReplaceAll(key, ".", "_")), value)
		}
	}
	return seed
}
