name: postgres
title: PostgreSQL
source: run, with postgres_exporter 0.11 and 0.19
kind: postgres
recognised_by: [pg_up]
prefixes: [pg_, postgres_exporter_]
separate_process: true
when_scrapes_fail: An exclusive lock on a table blocks this exporter too, so first join pg_locks with pg_stat_activity.
alive: pg_up
aliases: [postgresql, postmaster, pg, db, database, sql]
ports: [5432]
known_as: {pg_stat_database_numbackends: datname, pg_static: server}
metrics:
  pg_up: {type: gauge, help: Whether the exporter reaches PostgreSQL}
  pg_locks_count: {type: gauge, help: Locks that are held or waited for}
  pg_stat_activity_count: {type: gauge, help: Connections by state}
  pg_stat_activity_max_tx_duration: {type: gauge, unit: seconds, help: Age of the oldest open transaction}
  pg_stat_database_numbackends: {type: gauge, help: Connections in use}
  pg_stat_database_xact_commit: {type: counter, help: Committed transactions}
  pg_stat_database_xact_rollback: {type: counter, help: Transactions that were rolled back}
  pg_stat_database_deadlocks: {type: counter, help: Deadlocks}
  pg_stat_database_blks_hit: {type: counter}
  pg_stat_database_blks_read: {type: counter}
  pg_stat_database_tup_returned: {type: counter, help: Rows read by scans}
  pg_stat_database_tup_fetched: {type: counter}
  pg_stat_database_tup_inserted: {type: counter}
  pg_stat_database_tup_updated: {type: counter}
  pg_stat_database_tup_deleted: {type: counter}
  pg_stat_database_temp_bytes: {type: counter, unit: bytes}
  pg_stat_database_active_time: {type: counter, unit: milliseconds}
  pg_stat_database_session_time: {type: counter, unit: milliseconds}
  pg_stat_database_idle_in_transaction_time: {type: counter, unit: milliseconds}
  pg_stat_database_sessions: {type: counter}
  pg_stat_database_sessions_abandoned: {type: counter}
  pg_stat_database_sessions_fatal: {type: counter}
  pg_stat_database_sessions_killed: {type: counter}
  pg_stat_user_tables_seq_scan: {type: counter, help: Sequential scans of a table}
  pg_stat_user_tables_seq_tup_read: {type: counter, help: Rows read by sequential scans}
  pg_stat_user_tables_idx_scan: {type: counter, help: Index scans of a table}
checks:
  - id: postgres_idle_transaction
    value: max by (datname) (pg_stat_activity_max_tx_duration{state=~"idle in transaction.*"})
    unit: seconds
    above: 30
    for_seconds: 0
    message: A transaction in database {datname} has been open for {value} and is idle. It keeps its locks.
    next: Find it in pg_stat_activity, where state is 'idle in transaction', and end it with pg_terminate_backend.
  - id: postgres_exclusive_lock
    value: sum by (datname) (pg_locks_count{mode="accessexclusivelock"})
    above: 0
    times_usual: 2
    for_seconds: 45
    message: One session has locked a table in database {datname}, and no other session can use it. The number of exclusive locks is {value}, usually {usual}.
    next: To find the session that holds the lock, join pg_locks with pg_stat_activity. A schema migration often holds such a lock.
  - id: postgres_lock_waits
    value: sum by (datname) (pg_stat_activity_count{wait_event_type="Lock"})
    above: 2
    optional: true
    message: "{value} sessions in database {datname} wait for a lock."
    next: pg_blocking_pids(pid) gives the session that blocks them.
  - id: postgres_connections
    value: sum(pg_stat_database_numbackends)
    limit: max(pg_settings_max_connections)
    above: 0.8
    message: "{value} of {limit} connections are in use, usually {usual}."
    next: Count pg_stat_activity by usename, client_addr and state to see who holds them.
  - id: postgres_deadlocks
    value: sum by (datname) (rate(pg_stat_database_deadlocks[30s])) * 60
    above: 1
    times_usual: 3
    for_seconds: 45
    message: Database {datname} has {value} deadlocks a minute.
    next: PostgreSQL's log has both statements of each deadlock.
  - id: postgres_table_scans
    value: sum by (datname, relname) (rate(pg_stat_user_tables_seq_tup_read[30s]))
    above: 50000
    times_usual: 10
    for_seconds: 45
    optional: true
    message: Queries are scanning {value} rows a second in table {relname}, usually {usual} rows. An index may be missing.
    next: Check the table's indexes, and EXPLAIN the slowest statement in pg_stat_statements.
  - id: postgres_rows_read
    value: sum by (datname) (rate(pg_stat_database_tup_returned[30s]))
    above: 50000
    times_usual: 10
    for_seconds: 45
    message: Queries in database {datname} are scanning {value} rows a second, usually {usual} rows. An index may be missing.
    next: In psql, look in pg_stat_user_tables for a table whose seq_scan is growing. Run EXPLAIN on the queries that read that table.
  - id: postgres_rollbacks
    role: symptom
    value: sum by (datname) (rate(pg_stat_database_xact_rollback[30s]))
    above: 1
    times_usual: 10
    for_seconds: 45
    message: Database {datname} rolls back {value} transactions a second, usually {usual}.
    next: PostgreSQL's log has the errors.
  - id: postgres_long_statement
    severity: info
    value: max by (datname) (pg_stat_activity_max_tx_duration{state="active", backend_type!~"autovacuum.*|walsender"})
    unit: seconds
    above: 60
    for_seconds: 0
    message: A transaction in database {datname} has been running for {value}.
    next: Find it in pg_stat_activity, by xact_start.
  - id: postgres_replica_lag
    value: max(pg_replication_lag_seconds or pg_replication_lag)
    unit: seconds
    above: 30
    rising: true
    optional: true
    message: The replica is {value} behind its primary, and the lag grows.
    next: On the replica, check pg_is_wal_replay_paused(). Also look for a long query that delays the replay.
  - id: postgres_replication_backlog
    value: max by (application_name, client_addr) (pg_stat_replication_pg_wal_lsn_diff)
    unit: bytes
    above: 50000
    times_usual: 10
    rising: true
    for_seconds: 60
    optional: true
    message: Replica {application_name} at {client_addr} has {value} of WAL left to replay, and the lag grows.
    next: On the replica, check pg_is_wal_replay_paused(). Also look for a long query that delays the replay.
questions:
  - {words: connections used usage, query: "sum by (instance) (pg_stat_database_numbackends) / max by (instance) (pg_settings_max_connections)"}
  - {words: cache hit ratio, query: "sum by (datname) (rate(pg_stat_database_blks_hit[5m])) / (sum by (datname) (rate(pg_stat_database_blks_hit[5m])) + sum by (datname) (rate(pg_stat_database_blks_read[5m])))"}
  - {words: transactions throughput, query: "sum by (datname) (rate(pg_stat_database_xact_commit[5m]))"}
  - {words: up healthy, query: pg_up}
