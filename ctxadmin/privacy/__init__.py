"""Forgetting people, on request or by age, and showing who has seen their data."""
