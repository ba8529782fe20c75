version: 1

# Each server's tools are served as NAME__TOOL.
servers:
#  files:
#    transport: stdio
#    command: npx
#    args: [-y, "@modelcontextprotocol/server-filesystem", /srv/runbooks]
#  grafana:
#    transport: streamable_http
#    url: https://grafana-mcp.example.org/mcp
#    headers:
#      Authorization: Bearer ${GRAFANA_TOKEN}
#    adapter_rules: [rules/grafana.yaml]

# Without a path, traces last only as long as the process.
trace:
  path: traces.jsonl
