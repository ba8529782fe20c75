{{- if .Values.serviceMonitor.enabled }}
apiVersion: monitoring.coreos.com/v1
kind: ServiceMonitor
metadata: {name: {{ include "name" . }}, namespace: {{ .Release.Namespace }}, labels: {{ toJson .Values.serviceMonitor.labels }}}
spec:
  selector:
    matchLabels: {{ include "labels" . }}
  endpoints: [{port: http}]
{{- end }}
{{- if .Values.dashboard.enabled }}
---
apiVersion: v1
kind: ConfigMap
metadata: {name: {{ include "name" . }}-dashboard, namespace: {{ .Release.Namespace }}, labels: {{ toJson .Values.dashboard.labels }}}
data:
  prometheus-mcp.json: {{ .Files.Get "files/dashboard.json" | quote }}
{{- end }}
