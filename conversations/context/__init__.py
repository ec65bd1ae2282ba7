"""Strategies, token counts, facts and request validity. Plain values in and out."""
