{{- define "name" -}}
{{ ternary .Release.Name (printf "%s-%s" .Release.Name .Chart.Name) (contains .Chart.Name .Release.Name) | trunc 63 | trimSuffix "-" }}
{{- end }}

{{- define "labels" -}}
{"app.kubernetes.io/name": {{ quote .Chart.Name }}, "app.kubernetes.io/instance": {{ quote .Release.Name }}}
{{- end }}

{{- define "metadata" -}}
{name: {{ include "name" . }}, namespace: {{ .Release.Namespace }}, labels: {{ include "labels" . }}}
{{- end }}
