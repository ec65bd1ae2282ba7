"""The one writer of conversations, messages and calls."""
