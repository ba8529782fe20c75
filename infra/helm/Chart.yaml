apiVersion: v2
name: prometheus-mcp
description: An MCP server through which an AI assistant investigates Prometheus
version: 0.1.0
appVersion: 0.1.0
