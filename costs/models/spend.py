"""Sums of charges, which pages and budgets read in place of the charges. `costs.totals` keeps them."""

from datetime import date, timedelta
from typing import ClassVar

from django.db import models
from django.db.models import Q

from costs.models.charge import AMOUNTS, MAIN_AGENT, Amounts, Purpose

SUMS = ["calls", "unpriced_calls", "cost_nanos", *AMOUNTS]
LABELS = ["app", "model", "agent", "purpose", "is_sample"]


class Total(models.Model):
    """The `SUMS` of the calls that share its `KEY` columns, in the span that starts on its `day`."""

    KEY: ClassVar[list[str]]
    SUMS: ClassVar[list[str]]

    day = models.DateField()
    calls = models.BigIntegerField(default=0)

    class Meta:
        abstract = True

    @staticmethod
    def span(day: date) -> tuple[date, date]:
        """The first and last day of the row that holds a charge of `day`."""
        return day, day

    @classmethod
    def start(cls, day: date) -> date:
        return cls.span(day)[0]


class Sharded(Total):
    """A total of many users, split into shards so that writers never wait for one row.

    Only the sum of a total's shards means anything: one alone can be negative until they are merged.
    """

    shard = models.SmallIntegerField(default=0)

    class Meta:
        abstract = True


class Spend(Amounts, Total):
    SUMS = SUMS

    unpriced_calls = models.BigIntegerField(default=0)
    cost_nanos = models.BigIntegerField(default=0)

    class Meta:
        abstract = True


class Daily(Spend):
    app = models.CharField(max_length=255, blank=True)
    model = models.CharField(max_length=255)
    agent = models.CharField(max_length=255, default=MAIN_AGENT)
    purpose = models.CharField(max_length=10, choices=Purpose)
    is_sample = models.BooleanField(default=False)
    # The labels themselves can be too long for one entry of a PostgreSQL index.
    labels_digest = models.BigIntegerField(default=0, editable=False)

    class Meta:
        abstract = True


class Shared(Daily, Sharded):
    class Meta:
        abstract = True


class DailySpend(Daily):
    """One user's day."""

    KEY = ["user_id", *LABELS, "labels_digest"]

    user_id = models.CharField(max_length=255)

    class Meta:
        verbose_name_plural = "daily spend"
        constraints = [
            models.UniqueConstraint(fields=["user_id", "day", "labels_digest"], name="one_daily_spend")
        ]
        indexes = [
            # Ranking users by cost, under these filters, reads this alone and never the wide rows.
            models.Index(
                fields=["day", "user_id", "app", "model", "purpose", "cost_nanos"], name="spend_of_day"
            )
        ]

    def __str__(self) -> str:
        return f"{self.user_id} on {self.day}"


class DailyTotal(Shared):
    """Everyone's day, so that charts and the installation's budget cost the same for any number of users."""

    KEY = [*LABELS, "labels_digest"]

    class Meta:
        constraints = [
            models.UniqueConstraint(fields=["day", "labels_digest", "shard"], name="one_daily_total")
        ]
        indexes = [models.Index(fields=["shard"], condition=Q(shard__gt=0), name="daily_total_unmerged")]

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
