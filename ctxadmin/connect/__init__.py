"""The Connect page: a key, snippets that work as they stand, and a light for the first call."""
