"""Erasure on request, retention by age, and the audit log's pages."""
