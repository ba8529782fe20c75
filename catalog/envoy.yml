name: envoy
title: Envoy
source: its documentation
recognised_by: [envoy_server_live]
prefixes: [envoy_]
metrics:
  envoy_cluster_upstream_rq: {type: counter}
  envoy_cluster_upstream_rq_xx: {type: counter}
  envoy_http_downstream_rq_xx: {type: counter}
  envoy_cluster_upstream_rq_timeout: {type: counter}
  envoy_cluster_upstream_rq_pending_overflow: {type: counter}
  envoy_cluster_upstream_rq_time: {type: histogram, unit: milliseconds}
  envoy_http_downstream_rq_time: {type: histogram, unit: milliseconds}
requests:
  - {metric: envoy_http_downstream_rq_xx, except: {envoy_http_conn_manager_prefix: "admin|stats|agent|"}, failed: {envoy_response_code_class: "5"}}
  - {metric: envoy_http_downstream_rq_time, unit: milliseconds, except: {envoy_http_conn_manager_prefix: "admin|stats|agent|"}}
  - {metric: envoy_cluster_upstream_rq_xx, side: client, except: {envoy_cluster_name: "xds.*|"}, failed: {envoy_response_code_class: "5"}, callee: [envoy_cluster_name]}
  - {metric: envoy_cluster_upstream_rq_time, side: client, unit: milliseconds, except: {envoy_cluster_name: "xds.*|"}, callee: [envoy_cluster_name]}
checks:
  - id: envoy_unhealthy_hosts
    value: max by (envoy_cluster_name) (envoy_cluster_membership_total - envoy_cluster_membership_healthy)
    above: 0
    about: envoy_cluster_name
    optional: true
    message: Envoy finds {value} hosts of cluster {envoy_cluster_name} unhealthy.
    next: Envoy's admin page /clusters shows which hosts are unhealthy, and why.
  - id: envoy_circuit_breaker
    role: symptom
    value: sum by (envoy_cluster_name) (rate(envoy_cluster_upstream_rq_pending_overflow[30s]))
    above: 0
    optional: true
    message: The circuit breaker of cluster {envoy_cluster_name} refuses {value} requests a second.
    next: Check that service's latency before you raise the limit.
