# What doctor needs. Apply it to each cluster that doctor looks at, and bind the roles to your own
# user or use the service account. Only the last role, which nothing binds, can do more than read.
apiVersion: v1
kind: ServiceAccount
metadata: {name: doctor, namespace: kube-system}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRole
metadata: {name: providerkit-doctor}
rules:
  - apiGroups: [""]
    resources: [nodes, pods, namespaces, configmaps, persistentvolumeclaims]
    verbs: [get, list]
  - apiGroups: [""]
    resources: [services]
    verbs: [list]
  # To ask what the CCM's account may do. A review stores nothing.
  - apiGroups: [authorization.k8s.io]
    resources: [subjectaccessreviews]
    verbs: [create]
  - apiGroups: [apps]
    resources: [deployments, daemonsets]
    verbs: [list]
  - apiGroups: [cluster.x-k8s.io]
    resources: [clusters, machines]
    verbs: [list]
  # If your IPAddressClaims have other kinds of owner or of pool, add them to the next two rules.
  - apiGroups: [infrastructure.cluster.x-k8s.io]
    resources: [harvesterclusters, harvestermachines, vspherevms, vspheremachines, nutanixmachines, ibmpowervsmachines, kubevirtmachines, proxmoxmachines, kitmachines]
    verbs: [list]
  - apiGroups: [ipam.cluster.x-k8s.io]
    resources: [ipaddressclaims, ipaddresses, inclusterippools, globalinclusterippools]
    verbs: [list]
  - apiGroups: [loadbalancer.harvesterhci.io]
    resources: [ippools, loadbalancers]
    verbs: [get, list]
  - apiGroups: [kubevirt.io]
    resources: [virtualmachines, virtualmachineinstances]
    verbs: [get, list]
  - apiGroups: [harvesterhci.io]
    resources: [virtualmachineimages]
    verbs: [get]
  - apiGroups: [k8s.cni.cncf.io]
    resources: [network-attachment-definitions]
    verbs: [get]
  - apiGroups: [storage.k8s.io]
    resources: [storageclasses]
    verbs: [get]
  - apiGroups: [management.cattle.io]
    resources: [settings]
    verbs: [list]
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRoleBinding
metadata: {name: providerkit-doctor}
roleRef: {apiGroup: rbac.authorization.k8s.io, kind: ClusterRole, name: providerkit-doctor}
subjects:
  - {kind: ServiceAccount, name: doctor, namespace: kube-system}
---
# For doctor nodes and doctor platform. List the Secrets that your config file names.
apiVersion: rbac.authorization.k8s.io/v1
kind: Role
metadata: {name: providerkit-doctor, namespace: kube-system}
rules:
  - apiGroups: [""]
    resources: [secrets]
    resourceNames: [vsphere-cloud-secret, nutanix-creds]
    verbs: [get]
---
apiVersion: rbac.authorization.k8s.io/v1
kind: RoleBinding
metadata: {name: providerkit-doctor, namespace: kube-system}
roleRef: {apiGroup: rbac.authorization.k8s.io, kind: Role, name: providerkit-doctor}
subjects:
  - {kind: ServiceAccount, name: doctor, namespace: kube-system}
---
# For doctor vm to lint cloud-init Secrets. Bind it with a RoleBinding in the VMs' namespace.
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRole
metadata: {name: providerkit-doctor-vm}
rules:
  - apiGroups: [""]
    resources: [secrets]
    verbs: [get]
---
# For doctor etcd. Whoever can exec in an etcd pod controls the cluster, so bind it only for as long as it is needed.
apiVersion: rbac.authorization.k8s.io/v1
kind: Role
metadata: {name: providerkit-doctor-etcd, namespace: kube-system}
rules:
  - apiGroups: [""]
    resources: [pods/exec]
    verbs: [get, create]
