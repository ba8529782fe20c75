groups:
  - name: prometheus-mcp
    rules:
      - alert: PrometheusMcpDown
        expr: up == 0 and on (job, instance) last_over_time(prom_mcp_build_info[1d])
        for: 5m
        labels: {severity: warning}
        annotations: {summary: An instance does not answer scrapes.}
      - alert: PrometheusMcpLosingAuditEntries
        expr: increase(prom_mcp_audit_failed_entries_total[10m]) + increase(prom_mcp_audit_dropped_entries_total[10m]) > 0
        labels: {severity: critical}
        annotations: {summary: Calls are missing from the audit trail.}
      - alert: PrometheusMcpRateStoreDown
        expr: rate(prom_mcp_rate_store_failures_total[5m]) > 0
        for: 10m
        labels: {severity: warning}
        annotations: {summary: The rate limit is not shared between instances.}
      - alert: PrometheusMcpBackEndFailing
        expr: sum by (job) (rate(prom_mcp_api_calls_failed_total[10m])) / sum by (job) (rate(prom_mcp_api_call_duration_seconds_count[10m])) > 0.5
        for: 15m
        labels: {severity: warning}
        annotations: {summary: Most requests to the back end fail.}
