variable "project" {
  type = string
}

variable "image" {
  type = string
}

module "prometheus_mcp" {
  source         = "./.."
  project        = var.project
  region         = "us-central1"
  image          = var.image
  backend        = "gmp"
  prometheus_url = "https://monitoring.googleapis.com/v1/projects/${var.project}/location/global/prometheus"
}

output "endpoint" {
  value = module.prometheus_mcp.endpoint
}
