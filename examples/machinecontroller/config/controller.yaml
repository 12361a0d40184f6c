apiVersion: v1
kind: Namespace
metadata:
  name: kitmachine-system
---
apiVersion: v1
kind: ServiceAccount
metadata:
  name: controller
  namespace: kitmachine-system
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRole
metadata:
  name: kitmachine-controller
rules:
  - {apiGroups: [infrastructure.cluster.x-k8s.io], resources: [kitmachines], verbs: [get, list, watch, patch]}
  - {apiGroups: [infrastructure.cluster.x-k8s.io], resources: [kitmachines/status], verbs: [patch]}
  - {apiGroups: [cluster.x-k8s.io], resources: [clusters, machines], verbs: [get, list, watch]}
  # Bootstrap data, kubeconfigs, etcd CAs, and the credentials that a vsphere.conf names.
  - {apiGroups: [""], resources: [secrets], verbs: [get]}
  # Pools of IPAM providers. A claim's owner reference blocks the KitMachine's deletion.
  - {apiGroups: [ipam.cluster.x-k8s.io], resources: [ipaddressclaims], verbs: [get, create, update, delete]}
  - {apiGroups: [ipam.cluster.x-k8s.io], resources: [ipaddresses], verbs: [get, list]}
  - {apiGroups: [infrastructure.cluster.x-k8s.io], resources: [kitmachines/finalizers], verbs: [update]}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRoleBinding
metadata:
  name: kitmachine-controller
roleRef: {apiGroup: rbac.authorization.k8s.io, kind: ClusterRole, name: kitmachine-controller}
subjects:
  - {kind: ServiceAccount, name: controller, namespace: kitmachine-system}
---
# For pools in ConfigMaps. Bind it in each namespace that has one, as sample.yaml does.
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRole
metadata:
  name: kitmachine-pools
rules:
  - {apiGroups: [""], resources: [configmaps], verbs: [get, list, create, update]}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: Role
metadata:
  name: leader-election
  namespace: kitmachine-system
rules:
  - {apiGroups: [coordination.k8s.io], resources: [leases], verbs: [get, create, update]}
  - {apiGroups: [""], resources: [events], verbs: [create, patch]}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: RoleBinding
metadata:
  name: leader-election
  namespace: kitmachine-system
roleRef: {apiGroup: rbac.authorization.k8s.io, kind: Role, name: leader-election}
subjects:
  - {kind: ServiceAccount, name: controller, namespace: kitmachine-system}
---
apiVersion: apps/v1
kind: Deployment
metadata:
  name: controller
  namespace: kitmachine-system
spec:
  selector:
    matchLabels: {app.kubernetes.io/name: kitmachine-controller}
  template:
    metadata:
      labels: {app.kubernetes.io/name: kitmachine-controller}
    spec:
      serviceAccountName: controller
      securityContext:
        runAsNonRoot: true
        seccompProfile: {type: RuntimeDefault}
      containers:
        - name: controller
          image: providerkit-machinecontroller
          imagePullPolicy: IfNotPresent
          args:
            - --installation=$(INSTALLATION)
            - --vsphere-config=/etc/platforms/vsphere.conf
            # - --harvester-config=/etc/platforms/harvester.kubeconfig
            - --health-probe-bind-address=:9440
          env:
            - name: INSTALLATION
              valueFrom: {secretKeyRef: {name: platforms, key: installation}}
          livenessProbe:
            httpGet: {path: /healthz, port: 9440}
          resources:
            requests: {cpu: 50m, memory: 128Mi}
          securityContext:
            allowPrivilegeEscalation: false
            readOnlyRootFilesystem: true
            capabilities: {drop: [ALL]}
          volumeMounts:
            - {name: platforms, mountPath: /etc/platforms, readOnly: true}
      volumes:
        - name: platforms
          secret: {secretName: platforms}
