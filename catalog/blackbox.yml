name: blackbox
title: Probes
source: run, with blackbox_exporter 0.23 and 0.28
kind: probe
recognised_by: [probe_success]
prefixes: [probe_, blackbox_]
separate_process: true
metrics:
  probe_success: {type: gauge, help: Whether the probe's target answered as it should}
calls:
  - {metric: probe_success, to: [target, instance]}
checks:
  - id: probe_fails
    severity: critical
    role: symptom
    value: probe_success
    below: 1
    about: instance
    shows_answers: true
    message: The probe of {instance} fails.
    next: To see whether it is an error or a timeout, query probe_http_status_code and probe_duration_seconds.
  - id: probe_slow
    role: symptom
    value: probe_duration_seconds and probe_success == 1
    unit: seconds
    above: 0.5
    times_usual: 5
    for_seconds: 60
    about: instance
    message: The probe of {instance} takes {value}, usually {usual}.
    next: probe_http_duration_seconds gives the time of each phase.
  - id: probe_certificate
    role: risk
    value: (probe_ssl_earliest_cert_expiry > 0) - time()
    unit: seconds
    below: 1209600
    for_seconds: 0
    about: instance
    optional: true
    message: The certificate of {instance} has {value} left before it expires.
    next: Renew the certificate, and reload the server.
questions:
  - {words: certificate expiry days left, query: (probe_ssl_earliest_cert_expiry - time()) / 86400}
