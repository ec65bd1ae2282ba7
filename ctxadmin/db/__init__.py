"""Time limits for the database, and the PostgreSQL backend that applies them."""
