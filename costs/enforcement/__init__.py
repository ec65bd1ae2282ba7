"""Holds calls to their budgets before they are made."""
