name: prometheus
title: Prometheus
source: run, with 3.5
kind: monitoring
recognised_by: [prometheus_build_info]
prefixes: [prometheus_, net_conntrack_, scrape_]
ports: [9090]
calls:
  - {metric: prometheus_notifications_sent_total, to: [alertmanager]}
checks:
  - id: remote_write_behind
    value: max by (remote_name) (prometheus_remote_storage_queue_highest_timestamp_seconds - prometheus_remote_storage_queue_highest_sent_timestamp_seconds or prometheus_remote_storage_highest_timestamp_in_seconds - ignoring (remote_name, url) group_right () (prometheus_remote_storage_queue_highest_sent_timestamp_seconds > 0))
    unit: seconds
    above: 45
    times_usual: 2
    optional: true
    message: Remote write {remote_name} is {value} behind, usually {usual}. Its receiver lacks the newest samples.
    next: Check the receiver. Prometheus's log has the errors that it returned.
  - id: remote_write_fails
    value: sum by (remote_name) (rate(prometheus_remote_storage_samples_failed_total[30s]) or rate(prometheus_remote_storage_failed_samples_total[30s]))
    above: 0
    optional: true
    message: Remote write {remote_name} loses {value} samples a second, which its receiver refuses.
    next: Prometheus's log has the receiver's reason.
  - id: prometheus_rules_fail
    value: sum by (rule_group) (rate(prometheus_rule_evaluation_failures_total[2m]))
    above: 0
    optional: true
    message: Rules of group {rule_group} fail.
    next: list_rules has the errors.
  - id: prometheus_alerts_not_sent
    role: symptom
    value: sum(rate(prometheus_notifications_errors_total[1m]))
    above: 0
    for_seconds: 75
    optional: true
    message: It cannot send alerts to an Alertmanager.
    next: Check that Alertmanager is up.
  - id: prometheus_reload
    value: min(prometheus_config_last_reload_successful)
    below: 1
    message: Its last reload failed, so it runs an older configuration.
    next: promtool check config gives the error.
  - id: prometheus_storage
    severity: critical
    value: sum(rate(prometheus_tsdb_wal_writes_failed_total[1m]) + rate(prometheus_tsdb_compactions_failed_total[1m]))
    above: 0
    optional: true
    message: It fails to write its data.
    next: Check the free space of its disk, and its log.
