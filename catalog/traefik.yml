name: traefik
title: Traefik
source: run, with 3.7
kind: proxy
recognised_by: [traefik_config_reloads_total]
prefixes: [traefik_]
aliases: [traefik]
requests:
  - {metric: traefik_entrypoint_request_duration_seconds, except: {entrypoint: "metrics|traefik"}, failed: {code: "5..|499"}, route: [entrypoint]}
  - {metric: traefik_service_request_duration_seconds, side: client, failed: {code: "5..|499"}, callee: [service]}
calls:
  - {metric: traefik_service_server_up, to: [url, service], named: service}
checks:
  - id: traefik_server_down
    value: min by (service, exported_service, url) (traefik_service_server_up)
    below: 1
    about: service
    shows_answers: true
    optional: true
    message: Traefik's health check of {url} fails.
    next: Check whether that process runs and answers.
  - id: traefik_certificate
    role: risk
    value: min by (cn) (max by (cn, sans) (traefik_tls_certs_not_after)) - time()
    unit: seconds
    below: 604800
    optional: true
    message: The certificate of {cn} has {value} left.
    next: Renew the certificate. With ACME, Traefik's log says why the renewal failed.
