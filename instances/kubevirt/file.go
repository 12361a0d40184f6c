package kubevirt

import (
	"fmt"
	"strings"

	"gopkg.in/yaml.v2"

	"github.com/providerkit/providerkit/instances/driverkit"
)

// kubeVirtFile is KubeVirt's cloud-config.
type kubeVirtFile struct {
	Kubeconfig, Namespace string
	InstancesV2           struct {
		Enabled  bool
		Topology bool `yaml:"zoneAndRegionEnabled"`
	} `yaml:"instancesV2"`
	LoadBalancer struct {
		Enabled, Selectorless bool
		EndpointSlices        bool `yaml:"enableEPSController"`
	} `yaml:"loadBalancer"`
	InfraLabels map[string]string `yaml:"infraLabels"`
}

// readKubeVirtFile uses the YAML library of KubeVirt's CCM, for two of its habits: the last of a
// repeated key wins, and a key with no value clears its default.
func readKubeVirtFile(path string) (file kubeVirtFile, _ error) {
	data, err := driverkit.ReadFile(path)
	if err != nil {
		return file, err
	}
	file.InstancesV2.Enabled, file.InstancesV2.Topology, file.LoadBalancer.Enabled = true, true, true
	if err := yaml.Unmarshal(data, &file); err != nil {
		return file, fmt.Errorf("%s: %w; want YAML, indented with spaces, in which kubeconfig is a path, instancesV2 and loadBalancer are sections, "+
			"and their switches are true or false", path, driverkit.ParseError(data, err))
	}
	file.Kubeconfig, file.Namespace = strings.TrimSpace(file.Kubeconfig), strings.TrimSpace(file.Namespace)
	return file, nil
}

// isInline tells a kubeconfig's text from its path.
func isInline(value string) bool {
	return strings.Contains(value, "\n") || strings.HasPrefix(value, "{")
}
