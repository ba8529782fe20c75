groups:
  - name: checkout
    interval: 2s
    rules:
      - record: job:http_requests:rate5m
        expr: sum by (job) (rate(http_requests_total[5m]))
      - alert: CheckoutErrors
        expr: sum by (job) (rate(http_requests_total{code="500"}[5m])) > 14
        labels:
          severity: critical
        annotations:
          summary: Checkout is failing more requests than usual.
          runbook_url: https://runbooks.example.org/checkout-errors
      - alert: TargetDown
        expr: up == 0
        for: 1h
        labels:
          severity: warning
      - alert: QueueBacklog
        expr: queue_depth > 1000
