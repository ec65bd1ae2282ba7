"""Who may do what: accounts, roles, API keys and the audit log."""
