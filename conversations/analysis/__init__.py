"""What is worked out from recorded calls after they are committed."""
