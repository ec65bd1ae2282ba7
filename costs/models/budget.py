from datetime import date, timedelta

from django.db import models
from django.db.models import Q
from django.urls import reverse

from costs.fields import NanosField

MAX_THRESHOLD = 1000
MAX_LISTED = 50


class Period(models.TextChoices):
    DAY = "day", "daily"
    MONTH = "month", "monthly"

    def around(self, day: date) -> tuple[date, date]:
        """The first and last day of the period that holds `day`."""
        if self is Period.DAY:
            return day, day
        following = (day.replace(day=28) + timedelta(days=4)).replace(day=1)
        return day.replace(day=1), following - timedelta(days=1)


def default_thresholds() -> list[int]:
    return [80, 100]


class Budget(models.Model):
    """Limits on spend. A user's own budget replaces the default one whole; the installation's also holds."""

    class Scope(models.TextChoices):
        USER = "user", "One user"
        DEFAULT = "default", "Every user without a budget of their own"
        INSTALLATION = "installation", "The whole installation"

    scope = models.CharField("applies to", max_length=12, choices=Scope, default=Scope.USER)
    user_id = models.CharField("user id", max_length=255, blank=True, help_text="Only for one user's budget.")
    daily_nanos = NanosField("Daily limit", null=True, blank=True, help_text="Dollars. Empty: none.")
    monthly_nanos = NanosField("Monthly limit", null=True, blank=True, help_text="Dollars. Empty: none.")
    thresholds = models.JSONField(default=default_thresholds, blank=True)
    emails = models.JSONField(default=list, blank=True)
    block = models.BooleanField(
        "block at the limit", default=False, help_text="Otherwise it only warns, and calls stay allowed."
    )
    is_sample = models.BooleanField(default=False, editable=False)

    class Meta:
        constraints = [
            models.UniqueConstraint(
                fields=["user_id", "scope"],
                name="one_budget_each",
                violation_error_message="That budget exists already. Edit it instead.",
            ),
            models.CheckConstraint(
                condition=Q(scope="user") ^ Q(user_id=""),
                name="budget_names_its_user",
                violation_error_message="One user's budget needs a user id, and the others take none.",
            ),
        ]

    def __str__(self) -> str:
        names: dict[str, str] = {
            self.Scope.DEFAULT: "Default budget",
            self.Scope.INSTALLATION: "Installation",
        }
        return names.get(self.scope, f"Budget of {self.user_id}")

    def get_absolute_url(self) -> str:
        if self.scope == self.Scope.USER:
            return reverse("costs:user_budget", args=[self.user_id])
        return reverse(f"costs:{self.scope}_budget")

    def limit(self, period: Period) -> int | None:
        return self.daily_nanos if period is Period.DAY else self.monthly_nanos

    def highest_crossed(self, period: Period, spent: int) -> int | None:
        limit = self.limit(period)
        if limit is None or not spent:
            return None
        return max((percent for percent in self.thresholds if spent * 100 >= limit * percent), default=None)


class PendingCheck(models.Model):
    """A period whose shared budgets must be checked once the transaction that made this row has committed."""

    period = models.CharField(max_length=5, choices=Period)
    starts_on = models.DateField()
    all_users = models.BooleanField(default=False, help_text="Every user's own budget is checked as well.")

    def __str__(self) -> str:
        return f"The {self.get_period_display()} budgets from {self.starts_on}"


class ExcludedApp(models.Model):
    """An app, such as staging, whose spend no budget counts."""

    name = models.CharField(max_length=255, unique=True)

    def __str__(self) -> str:
        return self.name
