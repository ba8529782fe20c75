name: rabbitmq
title: RabbitMQ
source: the documentation of its Prometheus plugin, and of rabbitmq_exporter
kind: rabbitmq
recognised_by: [rabbitmq_identity_info, rabbitmq_up]
prefixes: [rabbitmq_, erlang_, telemetry_scrape_]
alive: rabbitmq_up
aliases: [rabbit, amqp, mq, broker]
ports: [5672]
checks:
  - id: rabbitmq_alarm
    severity: critical
    value: max(rabbitmq_alarms_memory_used_watermark + rabbitmq_alarms_free_disk_space_watermark or rabbitmq_node_mem_alarm + rabbitmq_node_disk_free_alarm)
    above: 0
    optional: true
    message: A memory or disk alarm is on, so publishers are blocked.
    next: rabbitmq-diagnostics alarms says which. Let consumers drain the queues, or free disk space.
  - id: rabbitmq_memory
    role: risk
    value: max(rabbitmq_process_resident_memory_bytes or rabbitmq_node_mem_used)
    limit: max(rabbitmq_resident_memory_limit_bytes or rabbitmq_node_mem_limit)
    unit: bytes
    above: 0.9
    message: It uses {value} of the {limit} at which it blocks publishers.
    next: rabbitmq-diagnostics memory_breakdown shows what uses the memory.
  - id: rabbitmq_backlog
    role: symptom
    value: sum by (queue) (rabbitmq_queue_messages_ready)
    above: 100
    times_usual: 5
    rising: true
    for_seconds: 60
    optional: true
    message: "{value} messages wait in queue {queue}, usually {usual}, and the number grows."
    next: rabbitmqctl list_queues name consumers messages_ready shows whether anyone reads it.
  - id: rabbitmq_no_consumers
    role: symptom
    value: sum by (queue) (rabbitmq_queue_consumers)
    below: 1
    times_usual: 2
    optional: true
    message: Queue {queue} has no consumer, usually {usual}.
    next: Check the service that reads it.
