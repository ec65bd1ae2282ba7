"""Anthropic's bill: reading it, and holding what was recorded against it. It never changes a charge."""
