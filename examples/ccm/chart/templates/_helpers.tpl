{{/* needs adds up the chosen platforms' entries of platforms.yaml. */}}
{{- define "needs" -}}
{{- $table := .Files.Get "platforms.yaml" | fromYaml }}
{{- $sum := dict "secrets" list "configMaps" list "system" list "host" list "hostCluster" list }}
{{- range .Values.platforms | default (list .Values.provider) }}
  {{- $entry := index $table . }}
  {{- $parts := list $entry }}
  {{- if and $.Values.loadBalancers $entry.loadBalancers }}
    {{- $_ := set $sum "loadBalancers" true }}
    {{- $parts = append $parts $entry.loadBalancers }}
    {{- if and $.Values.endpointSlices $entry.endpointSlices }}
      {{- $_ := set $sum "endpointSlices" true }}
      {{- $parts = append $parts (dict "host" $entry.endpointSlices) }}
    {{- end }}
  {{- end }}
  {{- range $part := $parts }}
    {{- range $key := list "secrets" "configMaps" "system" "host" "hostCluster" }}
      {{- $_ := set $sum $key (concat (index $sum $key) (index $part $key | default list)) }}
    {{- end }}
  {{- end }}
{{- end }}
{{- range $key := list "secrets" "configMaps" }}
  {{- if kindIs "slice" (index $.Values $key) }}{{ $_ := set $sum $key (index $.Values $key) }}{{ end }}
{{- end }}
{{- toYaml $sum }}
{{- end }}

{{/* bind gives the account a role. It takes the root, the role's kind, name and namespace, and the binding's name. */}}
{{- define "bind" -}}
{{- $root := index . 0 }}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: {{ index . 1 }}Binding
metadata:
  name: {{ index . 4 | quote }}
  {{- with index . 3 }}
  namespace: {{ quote . }}
  {{- end }}
roleRef: {apiGroup: rbac.authorization.k8s.io, kind: {{ index . 1 }}, name: {{ index . 2 | quote }}}
subjects:
  - {kind: ServiceAccount, name: {{ quote $root.Values.name }}, namespace: {{ quote $root.Release.Namespace }}}
{{- end }}

{{/* role binds a new role and begins it, up to its rules. It takes the root, a name and a namespace, or "" for the cluster. */}}
{{- define "role" -}}
{{- $name := index . 1 }}{{ $namespace := index . 2 }}
{{- $kind := ternary "ClusterRole" "Role" (empty $namespace) }}
{{- include "bind" (list (index . 0) $kind $name $namespace $name) }}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: {{ $kind }}
metadata:
  name: {{ quote $name }}
  {{- with $namespace }}
  namespace: {{ quote . }}
  {{- end }}
rules:
{{- end }}
