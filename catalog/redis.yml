name: redis
title: Redis and Valkey
source: run, with redis_exporter 1.45 and 1.86
kind: redis
recognised_by: [redis_up]
prefixes: [redis_]
separate_process: true
alive: redis_up
aliases: [redis-server, valkey, valkey-server, cache]
ports: [6379]
metrics:
  redis_up: {type: gauge, help: Whether the exporter reaches Redis}
  redis_memory_max_bytes: {type: gauge, unit: bytes, help: "The memory limit, or 0 if there is none"}
  redis_total_error_replies: {type: counter}
  redis_total_reads_processed: {type: counter}
  redis_total_writes_processed: {type: counter}
checks:
  - id: redis_refuses_writes
    severity: critical
    value: sum by (err) (rate(redis_errors_total{err=~"OOM|READONLY|MISCONF|NOREPLICAS|BUSY|LOADING|CLUSTERDOWN"}[30s]))
    above: 0
    optional: true
    message: It refuses {value} commands a second with the error {err}.
    next: For OOM, free memory or set a maxmemory-policy that evicts. For the others, see INFO replication and persistence.
  - id: redis_evictions
    value: sum(rate(redis_evicted_keys_total[30s]))
    above: 1
    times_usual: 5
    message: Its memory is full, so it evicts {value} keys a second, usually {usual}.
    next: Run redis-cli --bigkeys to see the largest keys.
  - id: redis_memory
    value: max(redis_memory_used_bytes)
    limit: max(redis_memory_max_bytes)
    unit: bytes
    above: 0.9
    times_usual: 1.15
    optional: true
    message: It uses {value} of its limit of {limit}, usually {usual}.
    next: Run redis-cli --bigkeys to see the largest keys.
  - id: redis_connections
    value: max(redis_connected_clients)
    limit: max(redis_max_clients or redis_config_maxclients)
    above: 0.9
    optional: true
    message: "{value} of {limit} connections are in use, usually {usual}."
    next: Run CLIENT LIST to see which clients hold the connections.
  - id: redis_refused_connections
    value: sum(rate(redis_rejected_connections_total[30s]))
    above: 0
    message: It refuses {value} connections a second, because maxclients is reached.
    next: Run CLIENT LIST to see which clients hold the connections.
  - id: redis_busy
    value: sum by (cmd) (rate(redis_commands_duration_seconds_total[30s]))
    unit: ratio
    above: 0.25
    times_usual: 4
    message: Redis spends {value} of its time on the command {cmd}, and other commands must wait.
    next: SLOWLOG GET shows the commands and who sent them.
  - id: redis_misses
    severity: info
    value: sum(rate(redis_keyspace_misses_total[30s])) / (sum(rate(redis_keyspace_hits_total[30s])) + sum(rate(redis_keyspace_misses_total[30s])) > 1)
    unit: ratio
    above: 0.5
    times_usual: 3
    for_seconds: 45
    optional: true
    message: "{value} of look-ups miss, usually {usual}."
    next: Check for evictions, a flush or a restart.
  - id: redis_replica_link
    value: min(redis_master_link_up)
    below: 1
    optional: true
    message: The replica has lost its link to the primary.
    next: INFO replication and the replica's log say why.
  - id: redis_save_failed
    role: risk
    value: min(redis_rdb_last_bgsave_status)
    below: 1
    message: Its last snapshot failed. By default Redis then refuses writes.
    next: Check the free space and the permissions of its folder.
questions:
  - {words: cache hit ratio rate, query: "rate(redis_keyspace_hits_total[5m]) / (rate(redis_keyspace_hits_total[5m]) + rate(redis_keyspace_misses_total[5m]))"}
  - {words: memory used usage full, query: redis_memory_used_bytes / (redis_memory_max_bytes > 0)}
  - {words: command latency, query: "sum by (cmd) (rate(redis_commands_duration_seconds_total[5m])) / sum by (cmd) (rate(redis_commands_total[5m]))"}
  - {words: up healthy, query: redis_up}
