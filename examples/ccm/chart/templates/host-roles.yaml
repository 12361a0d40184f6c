{{- if .Values.hostAccount }}
{{- $needs := include "needs" . | fromYaml }}
{{- if not $needs.host }}{{ fail "hostAccount is only for platforms that are themselves Kubernetes" }}{{ end }}
{{- include "role" (list . .Release.Name .Release.Namespace) }}
  {{- toYaml $needs.host | nindent 2 }}
{{- with $needs.hostCluster }}
{{- include "role" (list $ (printf "%s-%s" $.Release.Name $.Release.Namespace) "") }}
  {{- toYaml . | nindent 2 }}
{{- end }}
{{- end }}
