from costs.admin import budgets, charges, prices  # noqa: F401
