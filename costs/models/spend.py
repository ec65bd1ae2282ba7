"""Sums of charges, which pages and budgets read in place of the charges. `costs.totals` keeps them."""

from typing import ClassVar

from django.db import models

from costs.models.charge import AMOUNTS, Amounts, Purpose

SUMS = ["calls", "unpriced_calls", "cost_nanos", *AMOUNTS]


class Spend(Amounts):
    KEY: ClassVar[list[str]]

    day = models.DateField()
    app = models.CharField(max_length=255, blank=True)
    model = models.CharField(max_length=255)
    purpose = models.CharField(max_length=10, choices=Purpose)
    is_sample = models.BooleanField(default=False)
    calls = models.BigIntegerField(default=0)
    unpriced_calls = models.BigIntegerField(default=0)
    cost_nanos = models.BigIntegerField(default=0)

    class Meta:
        abstract = True


class DailySpend(Spend):
    """One user's day."""

    KEY = ["user_id", "day", "app", "model", "purpose", "is_sample"]

    user_id = models.CharField(max_length=255)

    class Meta:
        verbose_name_plural = "daily spend"
        constraints = [
            models.UniqueConstraint(
                fields=["user_id", "day", "app", "model", "purpose", "is_sample"], name="one_daily_spend"
            )
        ]
        indexes = [
            # Ranking users by cost, under any filter, reads this alone and never the wide rows.
            models.Index(
                fields=["day", "user_id", "app", "model", "purpose", "cost_nanos"], name="spend_of_day"
            )
        ]

    def __str__(self) -> str:
        return f"{self.user_id} on {self.day}"


class DailyTotal(Spend):
    """Everyone's day, so that charts and the installation's budget cost the same for any number of users."""

    KEY = ["day", "app", "model", "purpose", "is_sample"]

    class Meta:
        constraints = [
            models.UniqueConstraint(
                fields=["day", "app", "model", "purpose", "is_sample"], name="one_daily_total"
            )
        ]

    def __str__(self) -> str:
        return f"{self.model} on {self.day}"
