"""The recorder's Prometheus metrics and health check. docs/metrics.md lists them."""
