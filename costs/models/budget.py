from collections.abc import Iterable
from datetime import date, timedelta
from typing import NamedTuple

from django.core.validators import MaxValueValidator, MinValueValidator
from django.db import models
from django.db.models import Q
from django.urls import reverse

from costs.fields import NanosField

MAX_THRESHOLD = 1000
MAX_LISTED = 50
MAX_CALLS_PER_MINUTE = 100_000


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


class Spender(NamedTuple):
    """Whose spend a limit is held against: a user, an app or a tag's value, or else the installation."""

    user_id: str = ""
    app: str = ""
    tag_key: str = ""
    tag_value: str = ""

    @classmethod
    def tag(cls, key: str, value: str) -> "Spender":
        return cls(tag_key=key, tag_value=value)

    @classmethod
    def of_call(cls, user_id: str, app: str, tags: Iterable[tuple[str, str]]) -> list["Spender"]:
        """All that a call counts toward, the narrowest first. A tag with no value names nobody."""
        named = [cls(user_id), *(cls.tag(key, value) for key, value in sorted(tags) if value), cls(app=app)]
        return [*(spender for spender in named if any(spender)), cls()]

    @property
    def kind(self) -> str:
        return "user" if self.user_id else "app" if self.app else "tag" if self.tag_key else "installation"

    @property
    def name(self) -> str:
        return f"{self.tag_key}:{self.tag_value}" if self.tag_key else self.user_id or self.app

    def __str__(self) -> str:
        return self.user_id or f"The {self.kind} {self.name}".rstrip()


def _names_only(*named: str) -> Q:
    return Q(*(~Q((field, "")) if field in named else Q((field, "")) for field in Spender._fields))


class Budget(models.Model):
    """Limits on spend. A user's or a tag value's own budget replaces its default whole."""

    class Scope(models.TextChoices):
        USER = "user", "One user"
        DEFAULT = "default", "Every user without a budget of their own"
        INSTALLATION = "installation", "The whole installation"
        APP = "app", "One app"
        TAG = "tag", "One value of a tag"
        TAG_DEFAULT = "tag_default", "Every value of a tag without a budget of its own"

    scope = models.CharField("applies to", max_length=12, choices=Scope, default=Scope.USER)
    user_id = models.CharField("user id", max_length=255, blank=True, help_text="Only for one user's budget.")
    app = models.CharField(max_length=255, blank=True, help_text="Only for one app's budget.")
    tag_key = models.CharField(max_length=255, blank=True, help_text="Only for a tag's budgets.")
    tag_value = models.CharField(max_length=255, blank=True, help_text="Only for one value's budget.")
    daily_nanos = NanosField("Daily limit", null=True, blank=True, help_text="Dollars. Empty: none.")
    monthly_nanos = NanosField("Monthly limit", null=True, blank=True, help_text="Dollars. Empty: none.")
    thresholds = models.JSONField(default=default_thresholds, blank=True)
    emails = models.JSONField(default=list, blank=True)
    block = models.BooleanField(
        "block at the limit", default=False, help_text="Otherwise it only warns, and calls stay allowed."
    )
    fallback_model = models.CharField(
        max_length=255,
        blank=True,
        help_text="A blocking budget sends calls to this cheaper model at its limit. Empty: it refuses them.",
    )
    calls_per_minute = models.PositiveIntegerField(
        "calls a minute",
        null=True,
        blank=True,
        validators=[MinValueValidator(1), MaxValueValidator(MAX_CALLS_PER_MINUTE)],
        help_text="For each user, at the gateway. Empty: no limit.",
    )
    is_sample = models.BooleanField(default=False, editable=False)

    class Meta:
        constraints = [
            models.UniqueConstraint(
                fields=[*Spender._fields, "scope"],
                name="one_budget_each",
                violation_error_message="That budget exists already. Edit it instead.",
            ),
            models.CheckConstraint(
                condition=Q(_names_only("user_id"), scope="user")
                | Q(_names_only("app"), scope="app")
                | Q(_names_only("tag_key", "tag_value"), scope="tag")
                | Q(_names_only("tag_key"), scope="tag_default")
                | Q(_names_only(), scope__in=["default", "installation"]),
                name="budget_names_its_spender",
                violation_error_message=(
                    "A budget needs a user id, an app, or a tag's key and value where it applies to that, "
                    "and the others take none."
                ),
            ),
        ]

    def __str__(self) -> str:
        match self.scope:
            case self.Scope.DEFAULT:
                return "Default budget"
            case self.Scope.INSTALLATION:
                return "Installation"
            case self.Scope.TAG_DEFAULT:
                return f"Default budget of each {self.tag_key}"
        return f"Budget of {self.spender.name}"

    def get_absolute_url(self) -> str:
        return reverse(f"costs:{self.scope}_budget", args=[name for name in self.spender if name])

    @property
    def spender(self) -> Spender:
        """What it names. A default leaves the user, or the tag's value, empty."""
        return Spender(self.user_id, self.app, self.tag_key, self.tag_value)

    @property
    def limits_spend(self) -> bool:
        return self.daily_nanos is not None or self.monthly_nanos is not None

    @property
    def is_exemption(self) -> bool:
        """It limits nothing, and is there only to take the place of a default."""
        return not self.limits_spend and self.calls_per_minute is None

    @property
    def is_blocking(self) -> bool:
        return self.block and self.limits_spend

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
    all_users = models.BooleanField(default=False, help_text="Every other budget is checked as well.")
    app = models.CharField(max_length=255, blank=True)
    tag_key = models.CharField(max_length=255, blank=True)
    tag_value = models.CharField(max_length=255, blank=True)

    def __str__(self) -> str:
        return f"The {self.get_period_display()} budgets from {self.starts_on}"


class ExcludedApp(models.Model):
    """An app, such as staging, whose spend counts toward no budget but its own."""

    name = models.CharField(max_length=255, unique=True)

    def __str__(self) -> str:
        return self.name
