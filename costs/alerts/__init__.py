"""Raising alerts, writing their mail and getting it delivered."""
