"""Watching the bots: alerts for what is far from usual, and metrics for Prometheus."""
