# Made from the chart by `make generate`, for vSphere. For another platform, render the chart:
#   helm template providerkit-ccm examples/ccm/chart -n kube-system --set provider=nutanix
# Before applying: set the image, list the Secrets that your config file names in the Role
# providerkit-ccm-credentials, and store that file:
#   kubectl -n kube-system create secret generic cloud-config --from-file=cloud.conf=FILE
---
apiVersion: v1
kind: ServiceAccount
metadata:
  name: "cloud-controller-manager"
  namespace: "kube-system"
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRole
metadata:
  name: "providerkit-ccm"
rules:
  - {apiGroups: [""], resources: [nodes], verbs: [get, list, watch, patch]}
  - {apiGroups: [""], resources: [events], verbs: [create, patch]}
  - {apiGroups: [""], resources: [nodes], verbs: [update, delete]}
  - {apiGroups: [""], resources: [nodes/status], verbs: [patch]}
  # To see that no Service relies on a former controller.
  - {apiGroups: [""], resources: [services], verbs: [list]}
  # To check who is asking for /metrics.
  - {apiGroups: [authentication.k8s.io], resources: [tokenreviews], verbs: [create]}
  - {apiGroups: [authorization.k8s.io], resources: [subjectaccessreviews], verbs: [create]}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRoleBinding
metadata:
  name: "providerkit-ccm"
roleRef: {apiGroup: rbac.authorization.k8s.io, kind: ClusterRole, name: "providerkit-ccm"}
subjects:
  - {kind: ServiceAccount, name: "cloud-controller-manager", namespace: "kube-system"}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: Role
metadata:
  name: "providerkit-ccm"
  namespace: "kube-system"
rules:
  - {apiGroups: [coordination.k8s.io], resources: [leases], verbs: [create]}
  - {apiGroups: [coordination.k8s.io], resources: [leases], resourceNames: ["cloud-controller-manager"], verbs: [get, update]}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: Role
metadata:
  name: "providerkit-ccm-credentials"
  namespace: "kube-system"
rules:
  - {apiGroups: [""], resources: [secrets], resourceNames: ["vsphere-cloud-secret"], verbs: [get]}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: RoleBinding
metadata:
  name: "providerkit-ccm"
  namespace: "kube-system"
roleRef: {apiGroup: rbac.authorization.k8s.io, kind: Role, name: "providerkit-ccm"}
subjects:
  - {kind: ServiceAccount, name: "cloud-controller-manager", namespace: "kube-system"}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: RoleBinding
metadata:
  name: "providerkit-ccm-credentials"
  namespace: "kube-system"
roleRef: {apiGroup: rbac.authorization.k8s.io, kind: Role, name: "providerkit-ccm-credentials"}
subjects:
  - {kind: ServiceAccount, name: "cloud-controller-manager", namespace: "kube-system"}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: RoleBinding
metadata:
  name: "providerkit-ccm-authentication-reader"
  namespace: "kube-system"
roleRef: {apiGroup: rbac.authorization.k8s.io, kind: Role, name: "extension-apiserver-authentication-reader"}
subjects:
  - {kind: ServiceAccount, name: "cloud-controller-manager", namespace: "kube-system"}
---
# A DaemonSet, since the host network allows one replica on a Node.
apiVersion: apps/v1
kind: DaemonSet
metadata:
  name: "cloud-controller-manager"
  namespace: "kube-system"
spec:
  selector:
    matchLabels: {app.kubernetes.io/name: "cloud-controller-manager"}
  template:
    metadata:
      labels: {app.kubernetes.io/name: "cloud-controller-manager"}
    spec:
      serviceAccountName: "cloud-controller-manager"
      priorityClassName: system-cluster-critical
      # Neither the Pod network nor the cluster's DNS runs before this controller has lifted the init taint.
      hostNetwork: true
      dnsPolicy: Default
      affinity:
        nodeAffinity:
          requiredDuringSchedulingIgnoredDuringExecution:
            nodeSelectorTerms:
            - matchExpressions:
              - key: node-role.kubernetes.io/control-plane
                operator: Exists
      tolerations:
        - {key: node.cloudprovider.kubernetes.io/uninitialized, operator: Exists}
        - {key: node.kubernetes.io/not-ready, operator: Exists}
        - {key: node-role.kubernetes.io/control-plane, operator: Exists}
        - {key: node-role.kubernetes.io/etcd, operator: Exists}
        - {key: CriticalAddonsOnly, operator: Exists}
      securityContext:
        runAsNonRoot: true
        runAsUser: 65532
        runAsGroup: 65532
        seccompProfile: {type: RuntimeDefault}
      containers:
        - name: ccm
          image: "providerkit-ccm:latest"
          imagePullPolicy: IfNotPresent
          args:
            - --cloud-provider=vsphere
            - --cloud-config=/etc/cloud/cloud.conf
          env:
            - name: POD_NAMESPACE
              valueFrom: {fieldRef: {fieldPath: metadata.namespace}}
          resources:
            requests:
              cpu: 50m
              memory: 128Mi
          securityContext:
            allowPrivilegeEscalation: false
            readOnlyRootFilesystem: true
            capabilities: {drop: [ALL]}
          volumeMounts:
            - {name: cloud-config, mountPath: /etc/cloud, readOnly: true}
      volumes:
        - name: cloud-config
          secret: {secretName: "cloud-config"}
