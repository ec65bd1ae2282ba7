"""Figures for pages, mail and exports. Each function makes a fixed number of queries."""
