"""Sums of charges, which pages and budgets read in place of the charges. `costs.totals` keeps them."""

from datetime import date, timedelta
from typing import ClassVar

from django.db import models

from costs.models.charge import AMOUNTS, Amounts, Purpose

SUMS = ["calls", "unpriced_calls", "cost_nanos", *AMOUNTS]


class Spend(Amounts):
    """The sum of the charges that share its `KEY` columns, in the span that starts on its `day`."""

    KEY: ClassVar[list[str]]

    day = models.DateField()
    calls = models.BigIntegerField(default=0)
    unpriced_calls = models.BigIntegerField(default=0)
    cost_nanos = models.BigIntegerField(default=0)

    class Meta:
        abstract = True

    @staticmethod
    def span(day: date) -> tuple[date, date]:
        """The first and last day of the row that holds a charge of `day`."""
        return day, day

    @classmethod
    def start(cls, day: date) -> date:
        return cls.span(day)[0]


class Daily(Spend):
    app = models.CharField(max_length=255, blank=True)
    model = models.CharField(max_length=255)
    purpose = models.CharField(max_length=10, choices=Purpose)
    is_sample = models.BooleanField(default=False)

    class Meta:
        abstract = True


class DailySpend(Daily):
    """One user's day."""

    KEY = ["user_id", "app", "model", "purpose", "is_sample"]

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


class DailyTotal(Daily):
    """Everyone's day, so that charts and the installation's budget cost the same for any number of users."""

    KEY = ["app", "model", "purpose", "is_sample"]

    class Meta:
        constraints = [
            models.UniqueConstraint(
                fields=["day", "app", "model", "purpose", "is_sample"], name="one_daily_total"
            )
        ]

    def __str__(self) -> str:
        return f"{self.model} on {self.day}"


class WeeklySpend(Spend):
    """One user's week from Monday, on all apps and models. Rankings read it instead of most daily rows."""

    KEY = ["user_id"]

    user_id = models.CharField(max_length=255)

    class Meta:
        verbose_name_plural = "weekly spend"
        constraints = [models.UniqueConstraint(fields=["user_id", "day"], name="one_weekly_spend")]
        indexes = [models.Index(fields=["day", "user_id", "cost_nanos"], name="spend_of_week")]

    def __str__(self) -> str:
        return f"{self.user_id} in the week of {self.day}"

    @staticmethod
    def span(day: date) -> tuple[date, date]:
        monday = day - timedelta(days=day.weekday())
        return monday, monday + timedelta(days=6)
