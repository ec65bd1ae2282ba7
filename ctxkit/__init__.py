"""What both apps build on: input limits, background jobs, paging, charts and formatting."""
