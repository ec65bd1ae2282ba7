"""The built-in assistant: answering in a conversation, and trying a message without changing it."""
