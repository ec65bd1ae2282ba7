"""Flags: signs that a chat went wrong, found after the commit and with no model."""
