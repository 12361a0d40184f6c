apiVersion: v1
kind: ServiceAccount
metadata:
  name: {{ quote .Values.name }}
  namespace: {{ quote .Release.Namespace }}
