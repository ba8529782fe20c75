image:
  # Required: where you pushed the image of infra/container, or a release's.
  repository: ""
  # By default, the chart's appVersion.
  tag: ""
imagePullSecrets: []

prometheus:
  # Required.
  url: ""
  backend: prometheus
  tenant: ""

auth:
  # token, forward or oidc. For oidc, put the issuer and the public URL in settings.
  mode: token
  # A secret whose key "token" has a token, or NAME=TOKEN lines. Without one, a token is generated.
  existingSecret: ""

readOnly: true
# Further variables, such as PROMETHEUS_MCP_POLICY_MAX_RANGE: 7d.
settings: {}
# Variables from existing secrets, such as PROMETHEUS_MCP_RATE_LIMIT_STORE: {name: valkey, key: url}.
secretSettings: {}

# More than one replica needs PROMETHEUS_MCP_RATE_LIMIT_STORE, or each has a limit of its own.
replicas: 1
autoscaling: {enabled: false, maxReplicas: 5, cpuPercent: 70}
resources:
  requests: {cpu: 50m, memory: 64Mi}
  limits: {memory: 512Mi}
# For a cloud identity.
serviceAccountAnnotations: {}

networkPolicy:
  enabled: true
  # Who may connect, your Prometheus and ingress controller included. By default, the release's namespace.
  from: [{podSelector: {}}]
serviceMonitor: {enabled: false, labels: {}}
# A ConfigMap for Grafana's sidecar.
dashboard: {enabled: false, labels: {grafana_dashboard: "1"}}
