kubeconfig: testdata/harvester.kubeconfig
namespace: tenant-a
instancesV2:
  enabled: true
  zoneAndRegionEnabled: false
loadBalancer:
  creationPollInterval: 5
