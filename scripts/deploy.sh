#!/usr/bin/env bash
# What the make deploy-* targets run. Their variables are in the manual's page for each platform.
set -euo pipefail
cd "$(dirname "$0")/.."
: "${PROMETHEUS_URL:?set PROMETHEUS_URL}" "${NAME:=prometheus-mcp}" "${AUTH_MODE:=token}" "${BACKEND:=prometheus}"
read -ra more <<<"${MORE:-}"

# snippet ENDPOINT TOKEN_COMMAND
snippet() {
  local headers=
  if [ "$AUTH_MODE" = token ]; then
    printf '\nThe token:\n\n  %s\n' "$2"
    headers=', "headers": {"Authorization": "Bearer TOKEN"}'
  fi
  printf '\nFor your client:\n\n  {"mcpServers": {"prometheus": {"type": "http", "url": "%s"%s}}}\n' "$1" "$headers"
}

case $1 in
  aws)
    sam deploy --template-file infra/sam/template.yaml --stack-name "$NAME" --resolve-s3 --capabilities CAPABILITY_IAM \
      --no-fail-on-empty-changeset --parameter-overrides "PrometheusUrl=$PROMETHEUS_URL" "Backend=$BACKEND" \
      "AuthMode=$AUTH_MODE" "Architecture=$ARCH" ${more[@]+"${more[@]}"}
    output() { aws cloudformation describe-stacks --stack-name "$NAME" --output text --query "Stacks[0].Outputs[?OutputKey=='$1'].OutputValue"; }
    snippet "$(output Endpoint)" "aws secretsmanager get-secret-value --query SecretString --output text --secret-id $(output TokenSecret)"
    ;;
  cloud-run)
    : "${PROJECT:=$(gcloud config get-value project)}" "${REGION:=us-central1}"
    export CLOUDSDK_CORE_PROJECT=$PROJECT
    gcloud services enable {run,secretmanager,artifactregistry,iam}.googleapis.com
    if [ -z "${IMAGE:-}" ]; then
      IMAGE="$REGION-docker.pkg.dev/$PROJECT/$NAME/server:$(date -u +%Y%m%d%H%M%S)"
      gcloud artifacts repositories describe "$NAME" --location "$REGION" >/dev/null 2>&1 ||
        gcloud artifacts repositories create "$NAME" --location "$REGION" --repository-format docker
      gcloud auth configure-docker --quiet "${IMAGE%%/*}"
      docker build --platform linux/amd64 -f infra/container/Dockerfile -t "$IMAGE" . && docker push "$IMAGE" || exit 1
    fi
    tf() { "$(command -v tofu || command -v terraform)" -chdir=infra/terraform/cloud-run "$@"; }
    tf init
    tf apply -var "name=$NAME" -var "project=$PROJECT" -var "region=$REGION" -var "image=$IMAGE" -var "backend=$BACKEND" \
      -var "prometheus_url=$PROMETHEUS_URL" -var "auth_mode=$AUTH_MODE" ${more[@]+"${more[@]}"}
    snippet "$(tf output -raw endpoint)" "gcloud secrets versions access latest --project $PROJECT --secret $NAME-auth-token"
    ;;
edge)
    wrangler() { npx --yes wrangler@4 "$@" --config infra/cloudflare/wrangler.toml --name "$NAME"; }
    scripts/licences.sh functions/edge/build
    deployed=$(wrangler deploy --keep-vars --var "PROMETHEUS_MCP_PROMETHEUS_URL:$PROMETHEUS_URL" \
      --var "PROMETHEUS_MCP_PROMETHEUS_BACKEND:$BACKEND" --var "PROMETHEUS_MCP_AUTH_MODE:$AUTH_MODE" ${more[@]+"${more[@]}"} | tee /dev/stderr)
    # The platform never gives a secret back, so the one copy is kept here.
    token="$HOME/.$NAME-edge-token"
    secrets=$(wrangler secret list)
    if [ "$AUTH_MODE" = token ] && [[ $secrets != *PROMETHEUS_MCP_AUTH_TOKEN* ]]; then
      (umask 077 && openssl rand -hex 24 >"$token")
      wrangler secret put PROMETHEUS_MCP_AUTH_TOKEN <"$token"
    fi
    snippet "$(grep -m1 -o 'https://[^ ]*workers.dev' <<<"$deployed")/mcp" "cat $token"
    ;;
esac
