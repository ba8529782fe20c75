rule_files: [alerts.yml]
tests:
  - name: each alert is quiet for half an hour, then fires on its fault
    input_series:
      - {series: 'up{job="m"}', values: 1x30 0x30}
      - {series: 'up{job="other"}', values: 0x60}
      - {series: 'prom_mcp_build_info{job="m"}', values: 1x30}
      - {series: 'prom_mcp_audit_failed_entries_total{job="m"}', values: 0x60}
      - {series: 'prom_mcp_audit_dropped_entries_total{job="m"}', values: 0x30 1+1x30}
      - {series: 'prom_mcp_rate_store_failures_total{job="m"}', values: 0x30 1+1x30}
      - {series: 'prom_mcp_api_calls_failed_total{job="m"}', values: 0+1x30 40+10x30}
      - {series: 'prom_mcp_api_call_duration_seconds_count{job="m"}', values: 0+10x60}
    promql_expr_test:
      - {expr: ALERTS, eval_time: 30m, exp_samples: []}
      - expr: count by (job) (ALERTS{alertstate="firing"})
        eval_time: 60m
        exp_samples: [{labels: '{job="m"}', value: 4}]
