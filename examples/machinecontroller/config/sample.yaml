# A pool, and a template for each platform. Name a template in the infrastructureRef of a
# MachineDeployment or a control plane.
apiVersion: v1
kind: ConfigMap
metadata:
  name: nodes
  namespace: default
  labels:
    ipam.providerkit/pool: "true"
    clusterctl.cluster.x-k8s.io/move: "" # or its leases would stay behind
data:
  format: ipam.providerkit/v2
  spec: |
    ranges:
      - {subnet: 192.0.2.0/24, gateway: 192.0.2.1}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: RoleBinding
metadata:
  name: kitmachine-pools
  namespace: default
roleRef: {apiGroup: rbac.authorization.k8s.io, kind: ClusterRole, name: kitmachine-pools}
subjects:
  - {kind: ServiceAccount, name: controller, namespace: kitmachine-system}
---
apiVersion: infrastructure.cluster.x-k8s.io/v1alpha1
kind: KitMachineTemplate
metadata:
  name: vsphere
  namespace: default
spec:
  template:
    spec:
      pool: {kind: ConfigMap, name: nodes}
      dns: [192.0.2.1]
      vsphere:
        template: ubuntu
        resourcePool: DC0_C0
        networks: [VM Network]
        cpus: 2
        memoryMiB: 4096
---
apiVersion: infrastructure.cluster.x-k8s.io/v1alpha1
kind: KitMachineTemplate
metadata:
  name: harvester
  namespace: default
spec:
  template:
    spec:
      pool: {kind: ConfigMap, name: nodes}
      dns: [192.0.2.1]
      harvester:
        cpus: 2
        memory: 4Gi
        disks:
          - {image: linux_1.0.qcow2, size: 40Gi}
        networks: [vlan1]
