"""What it cost: prices, the ledger, budgets and alerts. Knows nothing of conversations."""
