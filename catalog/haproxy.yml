name: haproxy
title: HAProxy
source: run, with the exporter built into 2.6; the names of haproxy_exporter from its source
kind: proxy
recognised_by: [haproxy_process_uptime_seconds, haproxy_up]
prefixes: [haproxy_]
alive: haproxy_up
aliases: [haproxy, lb]
requests:
  - {metric: haproxy_frontend_http_responses_total, except: {proxy: "stats|metrics|prometheus"}, route: [proxy, frontend]}
  - {metric: haproxy_backend_http_responses_total, side: client, except: {proxy: "stats|metrics|prometheus"}, callee: [proxy, backend]}
calls:
  - {metric: haproxy_server_weight, to: [proxy, server], named: proxy}
  - {metric: haproxy_server_up, to: [backend, server], named: backend}
checks:
  - id: haproxy_server_down
    value: max by (proxy, server) (haproxy_server_status{state="DOWN"} or 1 - haproxy_server_status{state=""} or label_replace(1 - haproxy_server_up, "proxy", "$1", "backend", "(.+)"))
    above: 0
    about: proxy
    shows_answers: true
    message: HAProxy's health check of server {server} in back end {proxy} fails.
    next: Check whether that process runs and answers. To see why the health check fails, query haproxy_server_check_status.
  - id: haproxy_queue
    role: symptom
    value: max by (proxy) (haproxy_backend_current_queue)
    above: 2
    times_usual: 3
    about: proxy
    message: "{value} requests wait in HAProxy's queue for back end {proxy}."
    next: Its servers are slow or too few, or their maxconn is too low.
  - id: haproxy_backend_slow
    role: symptom
    severity: info
    value: max by (proxy) (haproxy_backend_response_time_average_seconds)
    unit: seconds
    above: 0.25
    times_usual: 5
    rising: true
    for_seconds: 45
    about: proxy
    optional: true
    message: Back end {proxy} took {value} on average over its last 1,024 requests, usually {usual}.
    next: Check what that service calls.
  - id: haproxy_sessions
    value: max by (proxy, frontend) (haproxy_frontend_current_sessions)
    limit: max by (proxy, frontend) (haproxy_frontend_limit_sessions)
    above: 0.9
    message: "{value} of a front end's {limit} sessions are in use, usually {usual}."
    next: Look for slow back ends or clients that hold connections, before you raise maxconn.
