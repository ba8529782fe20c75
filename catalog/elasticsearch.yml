name: elasticsearch
title: Elasticsearch and OpenSearch
source: the documentation of elasticsearch_exporter
kind: elasticsearch
recognised_by: [elasticsearch_cluster_health_status, elasticsearch_clusterinfo_up]
prefixes: [elasticsearch_]
separate_process: true
alive: elasticsearch_clusterinfo_up
aliases: [es, elastic, opensearch, search]
ports: [9200]
metrics:
  elasticsearch_thread_pool_rejected_count: {type: counter}
  elasticsearch_thread_pool_completed_count: {type: counter}
  elasticsearch_indices_search_query_time_seconds: {type: counter, unit: seconds}
  elasticsearch_breakers_tripped: {type: counter}
requests:
  - {metric: elasticsearch_indices_search_query_total, seconds: elasticsearch_indices_search_query_time_seconds}
checks:
  - id: elasticsearch_red
    severity: critical
    value: max(elasticsearch_cluster_health_status{color="red"})
    above: 0
    message: The cluster is red. A primary shard is not assigned, so some data cannot be read or written.
    next: GET _cluster/allocation/explain says why.
  - id: elasticsearch_yellow
    value: max(elasticsearch_cluster_health_status{color="yellow"})
    above: 0
    times_usual: 2
    for_seconds: 60
    message: The cluster has turned yellow. A replica shard is not assigned.
    next: GET _cluster/allocation/explain says why.
  - id: elasticsearch_heap
    value: max by (name) (elasticsearch_jvm_memory_used_bytes{area="heap"})
    limit: max by (name) (elasticsearch_jvm_memory_max_bytes{area="heap"})
    unit: bytes
    above: 0.9
    for_seconds: 75
    message: The heap of node {name} stays at {value} of {limit}.
    next: GET _nodes/stats/breaker shows what uses the memory.
  - id: elasticsearch_disk
    value: max by (name) (elasticsearch_filesystem_data_size_bytes - elasticsearch_filesystem_data_available_bytes)
    limit: max by (name) (elasticsearch_filesystem_data_size_bytes)
    unit: bytes
    above: 0.9
    message: The disk of node {name} is {share} full. At 95%, its indices become read-only.
    next: Delete old indices, or add space.
  - id: elasticsearch_rejections
    value: sum by (name, type) (rate(elasticsearch_thread_pool_rejected_count[30s]))
    above: 0
    message: Node {name} rejects {value} tasks a second in thread pool {type}.
    next: GET _nodes/hot_threads shows what keeps it busy.
