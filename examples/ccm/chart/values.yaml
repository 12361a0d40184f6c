# Required: vsphere, nutanix, ibm, harvester, kubevirt or proxmox. For a config file that lists several,
# use providerkit, and name them in platforms.
provider: ""
platforms: []

# The Secret that is mounted at /etc/cloud, and its key for the config file. Put the files that the
# config names, such as a CA or an API key, in the same Secret.
config:
  secretName: cloud-config
  key: cloud.conf

# The Secrets and ConfigMaps that the config file names, in the release's namespace.
# Left out, they are those of the platform's stock config; [] means none.
# secrets: []
# configMaps: []

# On Harvester and KubeVirt this must stay what the former controller had: it names the load balancers.
clusterName: ""
# Set it to false if another controller serves Services of type LoadBalancer.
loadBalancers: true
# Set it if KubeVirt's config file has loadBalancer.enableEPSController.
endpointSlices: false
# Record an event in place of each Node's deletion.
skipNodeDeletion: false
# Run upstream's controllers under Kubernetes' own accounts, which may do more: node-controller may delete any Pod.
useServiceAccountCredentials: false

# Render only the account and role for a Harvester or KubeVirt host cluster, to install in the VMs' namespace there.
hostAccount: false

# The name of the service account and the DaemonSet, and that of the Lease. Change both to run beside another controller.
name: cloud-controller-manager
leaseName: cloud-controller-manager

image:
  repository: providerkit-ccm
  tag: "" # the chart's appVersion
  pullPolicy: IfNotPresent
imagePullSecrets: []
extraArgs: []
extraEnv: []
resources:
  requests: {cpu: 50m, memory: 128Mi}
affinity:
  nodeAffinity:
    requiredDuringSchedulingIgnoredDuringExecution:
      nodeSelectorTerms:
        - matchExpressions:
            - {key: node-role.kubernetes.io/control-plane, operator: Exists}
extraTolerations: []
