mock_provider "google" {
  mock_resource "google_service_account" {
    defaults = { email = "server@example.iam.gserviceaccount.com" }
  }
}

variables {
  project        = "example"
  region         = "us-central1"
  image          = "example/image"
  prometheus_url = "http://prometheus.invalid"
}

run "token" {
  variables {
    memorystore = true
    network     = { name = "default", subnetwork = "default" }
  }
  assert {
    condition     = length(google_secret_manager_secret_iam_member.read) == 2
    error_message = "The service cannot read its token and its store's URL."
  }
}

run "gateway" {
  variables {
    auth_mode = "gateway"
  }
  assert {
    condition     = !google_cloud_run_v2_service.server.invoker_iam_disabled
    error_message = "The platform checks nobody."
  }
}

run "forward" {
  variables {
    auth_mode = "forward"
  }
  assert {
    condition     = google_cloud_run_v2_service.server.template[0].scaling[0].max_instance_count == 1
    error_message = "Instances would each have a limit of their own."
  }
}
