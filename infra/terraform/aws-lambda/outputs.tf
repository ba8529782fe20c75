output "endpoint" {
  value = "${aws_apigatewayv2_api.api.api_endpoint}/mcp"
}

output "token_secret" {
  description = "The secret with the callers' token, in the mode token."
  value       = one(aws_secretsmanager_secret.token[*].arn)
}

output "audit_sink" {
  description = "For prometheus-mcp audit --audit.sink."
  value       = "dynamodb://${aws_dynamodb_table.store["audit"].name}"
}
