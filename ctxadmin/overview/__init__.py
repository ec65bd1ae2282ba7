"""The first page: what needs attention, spend and budgets."""
