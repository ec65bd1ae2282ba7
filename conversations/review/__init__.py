"""Reviewing flagged conversations as a team, and putting a question to many of them."""
