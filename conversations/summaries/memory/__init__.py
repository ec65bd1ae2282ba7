"""Structured memory, extracted from new turns by Claude or, without a key, by rules."""
