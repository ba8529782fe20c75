apiVersion: v1
kind: ServiceAccount
metadata:
  name: {{ include "name" . }}
  namespace: {{ .Release.Namespace }}
  annotations: {{ toJson .Values.serviceAccountAnnotations }}
{{- if and (eq .Values.auth.mode "token") (not .Values.auth.existingSecret) }}
---
apiVersion: v1
kind: Secret
metadata: {{ include "metadata" . }}
data:
  {{- /* An upgrade keeps the token that clients have. */}}
  token: {{ lookup "v1" "Secret" .Release.Namespace (include "name" .) | dig "data" "token" (randAlphaNum 48 | b64enc) }}
{{- end }}
