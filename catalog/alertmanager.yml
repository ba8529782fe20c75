name: alertmanager
title: Alertmanager
source: run, with 0.28
kind: monitoring
recognised_by: [alertmanager_build_info]
prefixes: [alertmanager_]
ports: [9093]
checks:
  - id: notifications_fail
    severity: critical
    value: sum by (integration) (rate(alertmanager_notification_requests_failed_total[1m])) / sum by (integration) (rate(alertmanager_notification_requests_total[1m]))
    unit: ratio
    above: 0.5
    optional: true
    message: "{value} of its attempts to notify by {integration} fail, so alerts may reach nobody."
    next: Alertmanager's log has the error that the receiver returned.
  - id: alertmanager_reload
    value: min(alertmanager_config_last_reload_successful)
    below: 1
    message: Its last reload failed, so it runs an older configuration.
    next: amtool check-config gives the error.
