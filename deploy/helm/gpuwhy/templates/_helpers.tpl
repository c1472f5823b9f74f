{{- define "gpuwhy.name" -}}
{{ ternary .Release.Name (printf "%s-gpuwhy" .Release.Name) (contains "gpuwhy" .Release.Name) | trunc 53 | trimSuffix "-" }}
{{- end }}

{{- define "gpuwhy.selector" -}}
app.kubernetes.io/name: gpuwhy
app.kubernetes.io/instance: {{ .Release.Name | quote }}
{{- end }}

{{- define "gpuwhy.labels" -}}
{{ include "gpuwhy.selector" . }}
app.kubernetes.io/version: {{ .Chart.AppVersion | quote }}
app.kubernetes.io/managed-by: {{ .Release.Service }}
{{- end }}

{{- define "gpuwhy.config" -}}
{{- $config := deepCopy .Values.config }}
{{- with .Values.kubeletFolder }}
{{- $config = merge $config (dict "attribution" (dict "kubelet_socket" "/run/pod-resources/kubelet.sock")) }}
{{- end }}
{{- toYaml $config }}
{{- end }}
