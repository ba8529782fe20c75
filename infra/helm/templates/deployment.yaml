{{- $settings := dict
  "PROMETHEUS_MCP_MCP_TRANSPORT" "http"
  "PROMETHEUS_MCP_WEB_LISTEN_ADDRESS" ":8080"
  "PROMETHEUS_MCP_WEB_TELEMETRY_OPEN" .Values.serviceMonitor.enabled
  "PROMETHEUS_MCP_MCP_READ_ONLY" .Values.readOnly
  "PROMETHEUS_MCP_PROMETHEUS_URL" (required "prometheus.url is required" .Values.prometheus.url)
  "PROMETHEUS_MCP_PROMETHEUS_BACKEND" .Values.prometheus.backend
  "PROMETHEUS_MCP_PROMETHEUS_TENANT" .Values.prometheus.tenant
  "PROMETHEUS_MCP_AUTH_MODE" .Values.auth.mode
  "PROMETHEUS_MCP_LOG_FORMAT" "json" }}
{{- $secrets := deepCopy .Values.secretSettings }}
{{- if eq .Values.auth.mode "token" }}
{{- $_ := set $secrets "PROMETHEUS_MCP_AUTH_TOKEN" (dict "name" (.Values.auth.existingSecret | default (include "name" .)) "key" "token") }}
{{- end }}
apiVersion: apps/v1
kind: Deployment
metadata: {{ include "metadata" . }}
spec:
  {{- if not .Values.autoscaling.enabled }}
  replicas: {{ .Values.replicas }}
  {{- end }}
  selector:
    matchLabels: {{ include "labels" . }}
  template:
    metadata:
      labels: {{ include "labels" . }}
    spec:
      serviceAccountName: {{ include "name" . }}
      automountServiceAccountToken: false
      enableServiceLinks: false
      imagePullSecrets: {{ toJson .Values.imagePullSecrets }}
      securityContext: {runAsNonRoot: true, runAsUser: 65532, seccompProfile: {type: RuntimeDefault}}
      containers:
        - name: server
          image: "{{ required "image.repository is required" .Values.image.repository }}:{{ .Values.image.tag | default .Chart.AppVersion }}"
          ports: [{name: http, containerPort: 8080}]
          env:
            {{- range $name, $value := mergeOverwrite $settings .Values.settings }}
            {{- if not (hasKey $secrets $name) }}
            - {name: {{ $name }}, value: {{ ternary (toJson $value) (toString $value) (kindIs "float64" $value) | quote }}}
            {{- end }}
            {{- end }}
            {{- range $name, $reference := $secrets }}
            - {name: {{ $name }}, valueFrom: {secretKeyRef: {{ toJson $reference }}}}
            {{- end }}
          readinessProbe: {httpGet: {path: /-/ready, port: http}, periodSeconds: 5}
          livenessProbe: {httpGet: {path: /-/healthy, port: http}}
          resources: {{ toJson .Values.resources }}
          securityContext: {allowPrivilegeEscalation: false, readOnlyRootFilesystem: true, capabilities: {drop: [ALL]}}
          volumeMounts: [{name: traces, mountPath: /tmp}]
      volumes: [{name: traces, emptyDir: {sizeLimit: 100Mi}}]
