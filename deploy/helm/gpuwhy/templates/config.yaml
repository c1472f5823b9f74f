apiVersion: v1
kind: ConfigMap
metadata:
  name: {{ include "gpuwhy.name" . }}
  namespace: {{ .Release.Namespace }}
  labels: {{- include "gpuwhy.labels" . | nindent 4 }}
data:
  gpuwhy.yml: | {{- include "gpuwhy.config" . | nindent 4 }}
