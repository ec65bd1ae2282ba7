"""Reading an application's own PostgreSQL tables, again and again, and never writing to them."""
