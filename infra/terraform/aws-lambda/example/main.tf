variable "prometheus_url" {
  type = string
}

module "prometheus_mcp" {
  source         = "./.."
  zip            = "${path.module}/../../../../dist/prometheus-mcp-lambda.zip"
  prometheus_url = var.prometheus_url
}

output "endpoint" {
  value = module.prometheus_mcp.endpoint
}

output "token_secret" {
  value = module.prometheus_mcp.token_secret
}
