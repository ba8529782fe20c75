name: pgbouncer
title: PgBouncer
source: run, with pgbouncer_exporter 0.12
kind: pgbouncer
recognised_by: [pgbouncer_up]
prefixes: [pgbouncer_]
separate_process: true
alive: pgbouncer_up
aliases: [pooler]
ports: [6432]
calls:
  - {metric: pgbouncer_databases_pool_size, to: [host], port: port}
checks:
  - id: pgbouncer_clients_wait
    role: symptom
    value: sum by (database) (pgbouncer_pools_client_waiting_connections)
    above: 1
    times_usual: 3
    message: "{value} clients wait for a connection of pool {database}."
    next: SHOW POOLS and SHOW SERVERS tell who holds the connections. Check PostgreSQL for locks and slow statements.
  - id: pgbouncer_wait_time
    role: symptom
    value: max by (database) (pgbouncer_pools_client_maxwait_seconds)
    unit: seconds
    above: 1
    message: A client of pool {database} has waited {value} for a connection.
    next: SHOW POOLS and SHOW SERVERS tell who holds the connections.
  - id: pgbouncer_pool_full
    role: symptom
    value: max by (database) (pgbouncer_pools_server_active_connections)
    limit: max by (database) (label_replace(pgbouncer_databases_pool_size, "database", "$1", "name", "(.+)"))
    above: 0.95
    for_seconds: 45
    message: "{value} of the {limit} connections of pool {database} are in use, usually {usual}."
    next: SHOW SERVERS tells which clients hold them. Raise pool_size only if PostgreSQL has room.
  - id: pgbouncer_client_limit
    value: sum(pgbouncer_used_clients)
    limit: max(pgbouncer_config_max_client_connections)
    above: 0.9
    message: "{value} of {limit} client connections are in use."
    next: Run SHOW CLIENTS to see which clients hold the connections.
  - id: pgbouncer_paused
    value: max by (name) (pgbouncer_databases_paused + pgbouncer_databases_disabled)
    above: 0
    message: Database {name} is paused or disabled.
    next: RESUME or ENABLE it on the admin console, unless maintenance is going on.
