"""The calls that really happened in a conversation."""
