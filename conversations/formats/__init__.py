"""Providers' bodies, spans and files in; plain calls and conversations out. Nothing here uses Django."""
