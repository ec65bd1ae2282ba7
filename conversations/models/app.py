import time
from typing import Any, NamedTuple

from django.conf import settings
from django.db import connection, models
from django.urls import reverse


class _Reading(NamedTuple):
    names: frozenset[str]
    at: float
    database: str  # A dry run's thread reads a copy, which other threads must not go by.


class UsageOnlyApps:
    """The names of the apps that keep usage only. Every call asks, so each process caches them."""

    _last: _Reading | None = None

    def __contains__(self, name: object) -> bool:
        return name in self._current()

    def __bool__(self) -> bool:
        return bool(self._current())

    def remember(self, names: frozenset[str], at: float) -> None:
        self._last = _Reading(names, at, connection.settings_dict["NAME"])

    def forget(self) -> None:
        self._last = None

    def _current(self) -> frozenset[str]:
        now, last = time.monotonic(), self._last
        is_fresh = last is not None and now - last.at < settings.APP_SETTINGS_SECONDS
        if last and is_fresh and last.database == connection.settings_dict["NAME"]:
            return last.names
        names = frozenset(App.objects.filter(usage_only=True).values_list("name", flat=True))
        self.remember(names, now)
        return names


usage_only_apps = UsageOnlyApps()


class App(models.Model):
    """A bot's settings. An app that has no row has the defaults."""

    name = models.CharField(max_length=255, unique=True, blank=True)
    usage_only = models.BooleanField(
        "keep usage only",
        default=False,
        help_text="Store what calls cost and whose they are, and nothing that was said.",
    )

    def __str__(self) -> str:
        return self.name

    def save(self, *args: Any, **kwargs: Any) -> None:
        super().save(*args, **kwargs)
        usage_only_apps.forget()

    def get_absolute_url(self) -> str:
        return reverse("apps:detail", args=[self.name])

    @classmethod
    def named(cls, name: str) -> "App":
        """It is unsaved if the app has no row."""
        return cls.objects.filter(name=name).first() or cls(name=name)

    @classmethod
    def configure(cls, name: str, **changes: Any) -> "App":
        return cls.objects.update_or_create(name=name, defaults=changes)[0]


class Arrival(models.Model):
    """How many things of one kind an app sent by one route in one hour. It holds no content."""

    class Route(models.TextChoices):
        CALLS = "calls", "POST /calls"
        TRACES = "traces", "Traces"
        GATEWAY = "gateway", "The gateway"

    app = models.CharField(max_length=255, blank=True)
    hour = models.IntegerField(db_index=True, help_text="Whole hours since 1970, in UTC.")
    route = models.CharField(max_length=10, choices=Route)
    kind = models.CharField(max_length=30, help_text="An `arrivals.kinds.Kind`.")
    count = models.BigIntegerField(help_text="Negative where late spans completed an earlier hour's calls.")
    last_at = models.DateTimeField()
    names = models.TextField(blank=True, help_text="Of some attributes or fields, with spaces between.")

    class Meta:
        constraints = [
            models.UniqueConstraint(fields=["app", "hour", "route", "kind"], name="one_arrival_count")
        ]

    def __str__(self) -> str:
        return f"{self.app}: {self.count} {self.kind}"
