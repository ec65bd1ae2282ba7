"""Who may do what: accounts, roles, API keys, the audit log and erasure."""
