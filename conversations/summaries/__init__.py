"""Summaries and structured memory: what stands in for the messages that a context leaves out."""
