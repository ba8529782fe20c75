name: client-libraries
title: The Python, Go and Node client libraries
source: run, with prometheus_client, client_golang and prom-client
recognised_by: [process_start_time_seconds, process_cpu_seconds_total]
prefixes: [process_, go_, python_, nodejs_, promhttp_]
requests:
  - {metric: http_requests_total}
  - {metric: http_request_duration_seconds}
  - {metric: flask_http_request_duration_seconds}
checks:
  - id: open_files
    value: max(process_open_fds)
    limit: max(process_max_fds)
    above: 0.85
    optional: true
    message: It has {value} of {limit} file descriptors open, usually {usual}. At the limit it accepts no connection.
    next: ls -l /proc/PID/fd shows what it has open. Look for a release when the rise began.
  - id: open_files_grow
    role: risk
    value: max(process_open_fds)
    above: 200
    times_usual: 5
    rising: true
    for_seconds: 60
    optional: true
    message: Its open file descriptors keep growing. It has {value}, usually {usual}.
    next: ls -l /proc/PID/fd shows what it has open.
  - id: memory_grows
    value: max(process_resident_memory_bytes)
    unit: bytes
    above: 150000000
    times_usual: 2
    rising: true
    for_seconds: 45
    optional: true
    message: Its memory keeps growing. It is {value}, usually {usual}.
    next: Look for a release at that time, and take a heap profile before you restart it.
  - id: cpu
    severity: info
    value: sum(rate(process_cpu_seconds_total[30s]))
    above: 0.5
    times_usual: 4
    for_seconds: 45
    optional: true
    message: It uses {value} cores, usually {usual}.
    next: Check whether its requests rose as much. If they did not, take a CPU profile.
  - id: restarts
    value: max(changes(process_start_time_seconds[5m]) * (time() - process_start_time_seconds < bool 90))
    above: 2
    for_seconds: 0
    optional: true
    message: It has restarted {value} times in five minutes.
    next: Its log from before the last start says why it ended.
  - id: goroutines
    role: symptom
    value: max(go_goroutines)
    above: 1000
    times_usual: 5
    for_seconds: 45
    optional: true
    message: It has {value} goroutines, usually {usual}.
    next: /debug/pprof/goroutine shows what they wait for.
  - id: event_loop
    value: max(nodejs_eventloop_lag_p99_seconds)
    unit: seconds
    above: 0.25
    times_usual: 5
    for_seconds: 45
    optional: true
    message: Its event loop is blocked for up to {value}, usually {usual}.
    next: Take a CPU profile, to find the synchronous work.
