output "endpoint" {
  value = "${google_cloud_run_v2_service.server.uri}/mcp"
}

output "token_secret" {
  description = "The secret with the callers' token, in the mode token."
  value       = lookup(local.secrets, "AUTH_TOKEN", null)
}
