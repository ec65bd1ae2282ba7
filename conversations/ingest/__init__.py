"""One reader for each format, and the one writer that they all feed."""
