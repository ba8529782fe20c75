name: mysql
title: MySQL and MariaDB
source: run, with mysqld_exporter 0.14 and 0.19 on MariaDB
kind: mysql
recognised_by: [mysql_up]
prefixes: [mysql_, mysqld_exporter_]
separate_process: true
alive: mysql_up
aliases: [mysqld, mariadb, mariadbd, db, database, sql]
ports: [3306]
metrics:
  mysql_global_status_threads_connected: {type: gauge, help: Connections in use}
  mysql_global_status_threads_running: {type: gauge, help: Statements that run or wait for a lock}
  mysql_global_status_queries: {type: counter, help: Statements}
  mysql_global_status_questions: {type: counter, help: Statements that clients sent}
  mysql_global_status_slow_queries: {type: counter, help: Statements that took longer than long_query_time}
  mysql_global_status_connections: {type: counter, help: Attempts to connect}
  mysql_global_status_aborted_connects: {type: counter}
  mysql_global_status_aborted_clients: {type: counter}
  mysql_global_status_select_scan: {type: counter}
  mysql_global_status_table_locks_waited: {type: counter}
  mysql_global_status_innodb_deadlocks: {type: counter}
  mysql_global_status_innodb_row_lock_waits: {type: counter}
  mysql_global_status_innodb_row_lock_time: {type: counter, unit: milliseconds}
  mysql_global_status_innodb_buffer_pool_reads: {type: counter}
  mysql_global_status_innodb_buffer_pool_read_requests: {type: counter}
  mysql_global_status_bytes_sent: {type: counter, unit: bytes}
  mysql_global_status_bytes_received: {type: counter, unit: bytes}
checks:
  - id: mysql_connections
    value: max(mysql_global_status_threads_connected)
    limit: max(mysql_global_variables_max_connections)
    above: 0.8
    message: "MySQL has {value} connections, usually {usual}. Its limit is {limit}, plus one for an administrator. At the limit, new clients cannot connect. Those that are connected keep working."
    next: Run SHOW PROCESSLIST to see which clients hold the connections.
  - id: mysql_refused_connections
    value: sum(rate(mysql_global_status_connection_errors_total{error="max_connections"}[30s]))
    above: 0
    message: It refuses {value} connections a second, because max_connections is reached.
    next: Run SHOW PROCESSLIST to see which clients hold the connections.
  - id: mysql_row_lock_waits
    value: max(mysql_global_status_innodb_row_lock_current_waits)
    above: 1
    times_usual: 3
    message: "{value} statements wait for a row lock."
    next: sys.innodb_lock_waits gives the transaction that blocks them.
  - id: mysql_statements_pile_up
    value: max(mysql_global_status_threads_running)
    above: 4
    times_usual: 3
    for_seconds: 45
    message: "{value} statements are running or waiting for a lock, usually {usual}."
    next: SHOW PROCESSLIST gives their state, such as 'Waiting for table metadata lock', and the session that holds the lock.
  - id: mysql_table_scans
    value: sum(rate(mysql_global_status_handlers_total{handler="read_rnd_next"}[30s]))
    above: 50000
    times_usual: 10
    for_seconds: 45
    message: Queries are scanning {value} rows a second, usually {usual} rows. An index may be missing.
    next: EXPLAIN the statements in the slow log or in SHOW PROCESSLIST.
  - id: mysql_slow_queries
    value: sum(rate(mysql_global_status_slow_queries[30s]))
    above: 0.5
    times_usual: 5
    for_seconds: 45
    message: It has {value} slow queries a second, usually {usual}.
    next: The slow query log lists these queries.
  - id: mysql_deadlocks
    value: sum(rate(mysql_global_status_innodb_deadlocks[30s])) * 60
    above: 1
    times_usual: 3
    for_seconds: 45
    optional: true
    message: It has {value} deadlocks a minute.
    next: SHOW ENGINE INNODB STATUS shows the latest deadlock.
  - id: mysql_replication_stopped
    value: min(mysql_slave_status_slave_io_running * mysql_slave_status_slave_sql_running or mysql_slave_status_replica_io_running * mysql_slave_status_replica_sql_running)
    below: 1
    optional: true
    message: Replication has stopped.
    next: SHOW REPLICA STATUS has the error.
  - id: mysql_replica_lag
    value: max((mysql_slave_status_seconds_behind_master or mysql_slave_status_seconds_behind_source) - mysql_slave_status_sql_delay)
    unit: seconds
    above: 30
    optional: true
    message: The replica is {value} behind its source.
    next: SHOW REPLICA STATUS tells what it is applying.
questions:
  - {words: connections used usage, query: mysql_global_status_threads_connected / mysql_global_variables_max_connections}
  - {words: buffer pool cache hit ratio, query: "1 - rate(mysql_global_status_innodb_buffer_pool_reads[5m]) / rate(mysql_global_status_innodb_buffer_pool_read_requests[5m])"}
  - {words: up healthy, query: mysql_up}
