"""The pages that explain a bill from the requests: cache misses, tokens and releases."""
