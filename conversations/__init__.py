"""What was said, and what the model sees."""
