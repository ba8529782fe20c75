apiVersion: v1
kind: Service
metadata: {{ include "metadata" . }}
spec:
  selector: {{ include "labels" . }}
  ports: [{name: http, port: 8080, targetPort: http}]
{{- if .Values.networkPolicy.enabled }}
---
apiVersion: networking.k8s.io/v1
kind: NetworkPolicy
metadata: {{ include "metadata" . }}
spec:
  podSelector:
    matchLabels: {{ include "labels" . }}
  policyTypes: [Ingress]
  {{- with .Values.networkPolicy.from }}
  ingress: [{from: {{ toJson . }}, ports: [{port: http}]}]
  {{- end }}
{{- end }}
