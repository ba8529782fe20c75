name: opentelemetry
title: OpenTelemetry's conventions
source: its semantic conventions, stable and older; the HTTP and database names were also run
recognised_by: [target_info]
prefixes: [otel_, otelcol_, http_server_active_, http_client_active_, db_client_connection]
metrics:
  http_server_request_duration_seconds: {type: histogram, unit: seconds, help: Duration of the requests that it answers}
  http_client_request_duration_seconds: {type: histogram, unit: seconds, help: Duration of the requests that it makes}
  db_client_operation_duration_seconds: {type: histogram, unit: seconds, help: Duration of its database operations}
  http_server_duration_milliseconds: {type: histogram, unit: milliseconds}
  http_client_duration_milliseconds: {type: histogram, unit: milliseconds}
  rpc_server_duration_milliseconds: {type: histogram, unit: milliseconds}
  rpc_client_duration_milliseconds: {type: histogram, unit: milliseconds}
  db_client_connection_count: {type: gauge, help: Connections of a pool by state}
requests:
  - {metric: http_server_request_duration_seconds}
  - {metric: http_server_duration_milliseconds, unit: milliseconds}
  - {metric: rpc_server_call_duration_seconds}
  - {metric: rpc_server_duration_milliseconds, unit: milliseconds}
  - {metric: http_client_request_duration_seconds, side: client}
  - {metric: http_client_duration_milliseconds, side: client, unit: milliseconds}
  - {metric: rpc_client_call_duration_seconds, side: client, callee: [peer_service, server_address, net_peer_name, rpc_service]}
  - {metric: rpc_client_duration_milliseconds, side: client, unit: milliseconds, callee: [peer_service, server_address, net_peer_name, rpc_service]}
  - {metric: db_client_operation_duration_seconds, side: client, route: [db_collection_name, db_operation_name]}
checks:
  - id: connection_pool_full
    role: symptom
    value: sum by (db_client_connection_pool_name) (db_client_connection_count{db_client_connection_state="used"})
    limit: max by (db_client_connection_pool_name) (db_client_connection_max)
    above: 0.95
    optional: true
    message: "{value} of the {limit} connections of pool {db_client_connection_pool_name} are in use, usually {usual}."
    next: If the database is healthy, look for code that does not return connections to the pool.
  - id: connection_pool_waits
    role: symptom
    value: sum(db_client_connection_pending_requests or db_client_connections_pending_requests)
    above: 1
    times_usual: 3
    optional: true
    message: "{value} requests wait for a database connection."
    next: If the database is healthy, look for code that does not return connections to the pool.
