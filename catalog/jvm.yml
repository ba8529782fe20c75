name: jvm
title: Micrometer and the JVM
source: the documentation of Micrometer, Spring Boot and client_java
recognised_by: [jvm_memory_used_bytes, jvm_memory_bytes_used]
prefixes: [jvm_, hikaricp_, tomcat_, logback_, executor_, system_cpu_, http_server_requests_, http_client_requests_]
requests:
  - {metric: http_server_requests_seconds, except: {uri: "/actuator.*"}, failed: {status: "5..", outcome: SERVER_ERROR}}
  - {metric: http_client_requests_seconds, side: client, failed: {status: "5..|IO_ERROR|CLIENT_ERROR"}, callee: [client_name, clientName]}
checks:
  - id: jvm_gc_time
    value: sum(rate(jvm_gc_pause_seconds_sum[30s]) or rate(jvm_gc_collection_seconds_sum{gc!~".*(Cycles|Concurrent).*"}[30s]) or rate(jvm_gc_duration_seconds_sum[30s]))
    unit: ratio
    above: 0.2
    for_seconds: 45
    optional: true
    message: It is paused for garbage collection {value} of the time, usually {usual}.
    next: Its heap is too small or leaks. Take a heap dump before you restart it.
  - id: jvm_heap
    value: sum(jvm_memory_used_bytes{area="heap"} or jvm_memory_bytes_used{area="heap"})
    limit: sum((jvm_memory_max_bytes{area="heap"} or jvm_memory_bytes_max{area="heap"}) > 0)
    unit: bytes
    above: 0.93
    for_seconds: 75
    optional: true
    message: Its heap stays at {value} of {limit}, usually {usual}.
    next: Take a heap dump before you restart it.
  - id: jvm_deadlock
    value: max(jvm_threads_deadlocked or jvm_threads_deadlocked_threads)
    above: 0
    optional: true
    message: "{value} threads are deadlocked."
    next: Run jstack to see the deadlocked threads.
  - id: hikari_pool
    role: symptom
    value: sum by (pool) (hikaricp_connections_active)
    limit: max by (pool) (hikaricp_connections_max)
    above: 0.95
    optional: true
    message: "{value} of the {limit} connections of pool {pool} are in use, usually {usual}."
    next: If the database is healthy, look for code that does not return connections to the pool.
  - id: tomcat_threads
    role: symptom
    value: sum(tomcat_threads_busy_threads)
    limit: sum(tomcat_threads_config_max_threads)
    above: 0.9
    optional: true
    message: "{value} of its {limit} request threads are busy, usually {usual}."
    next: jstack shows what they wait for.
