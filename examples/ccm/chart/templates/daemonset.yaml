{{- if not .Values.hostAccount -}}
# A DaemonSet, since the host network allows one replica on a Node.
apiVersion: apps/v1
kind: DaemonSet
metadata:
  name: {{ quote .Values.name }}
  namespace: {{ quote .Release.Namespace }}
spec:
  selector:
    matchLabels: {app.kubernetes.io/name: {{ quote .Values.name }}}
  template:
    metadata:
      labels: {app.kubernetes.io/name: {{ quote .Values.name }}}
    spec:
      serviceAccountName: {{ quote .Values.name }}
      priorityClassName: system-cluster-critical
      # Neither the Pod network nor the cluster's DNS runs before this controller has lifted the init taint.
      hostNetwork: true
      dnsPolicy: Default
      {{- with .Values.affinity }}
      affinity: {{- toYaml . | nindent 8 }}
      {{- end }}
      tolerations:
        - {key: node.cloudprovider.kubernetes.io/uninitialized, operator: Exists}
        - {key: node.kubernetes.io/not-ready, operator: Exists}
        - {key: node-role.kubernetes.io/control-plane, operator: Exists}
        - {key: node-role.kubernetes.io/etcd, operator: Exists}
        - {key: CriticalAddonsOnly, operator: Exists}
        {{- with .Values.extraTolerations }}{{ toYaml . | nindent 8 }}{{ end }}
      {{- with .Values.imagePullSecrets }}
      imagePullSecrets: {{ toJson . }}
      {{- end }}
      securityContext:
        runAsNonRoot: true
        runAsUser: 65532
        runAsGroup: 65532
        seccompProfile: {type: RuntimeDefault}
      containers:
        - name: ccm
          image: {{ printf "%s:%s" .Values.image.repository (.Values.image.tag | default .Chart.AppVersion) | quote }}
          imagePullPolicy: {{ .Values.image.pullPolicy }}
          args:
            - --cloud-provider={{ .Values.provider }}
            - --cloud-config=/etc/cloud/{{ .Values.config.key }}
            {{- with .Values.clusterName }}
            - {{ print "--cluster-name=" . | quote }}
            {{- end }}
            {{- if ne .Values.leaseName "cloud-controller-manager" }}
            - --leader-elect-resource-name={{ .Values.leaseName }}
            {{- end }}
            {{- if not .Values.loadBalancers }}
            - --controllers=*,-service-lb-controller
            {{- end }}
            {{- if .Values.skipNodeDeletion }}
            - --skip-node-deletion
            {{- end }}
            {{- if .Values.useServiceAccountCredentials }}
            - --use-service-account-credentials
            {{- end }}
            {{- with .Values.extraArgs }}{{ toYaml . | nindent 12 }}{{ end }}
          env:
            - name: POD_NAMESPACE
              valueFrom: {fieldRef: {fieldPath: metadata.namespace}}
            {{- with .Values.extraEnv }}{{ toYaml . | nindent 12 }}{{ end }}
          resources: {{- toYaml .Values.resources | nindent 12 }}
          securityContext:
            allowPrivilegeEscalation: false
            readOnlyRootFilesystem: true
            capabilities: {drop: [ALL]}
          volumeMounts:
            - {name: cloud-config, mountPath: /etc/cloud, readOnly: true}
      volumes:
        - name: cloud-config
          secret: {secretName: {{ quote .Values.config.secretName }}}
{{- end }}
