"""Which spend a report is about."""

from dataclasses import dataclass, replace
from datetime import date, timedelta
from typing import Self
from urllib.parse import urlencode

from django.db.models import Q, QuerySet
from django.urls import reverse
from django.utils import timezone

from costs.models import Charge, DailySpend, DailyTotal
from ctxkit.errors import Refused

MAX_DAYS = 366  # On a page. The API has no limit.
NO_APP = "(none)"  # In a URL, an empty app means any.


@dataclass(frozen=True)
class Selection:
    """The days from `first` to `last`, inclusive. A filter that is None lets everything through."""

    first: date
    last: date
    user_id: str | None = None
    app: str | None = None
    model: str | None = None
    purpose: str | None = None

    def __post_init__(self) -> None:
        if self.first > self.last:
            raise Refused(f"The dates are the wrong way round: {self.first} is after {self.last}.")

    @classmethod
    def last_days(cls, count: int) -> Self:
        today = timezone.localdate()
        return cls(today - timedelta(days=count - 1), today)

    @classmethod
    def all_time(cls, user_id: str | None = None) -> Self:
        return cls(date.min, date.max, user_id)

    @property
    def days(self) -> list[date]:
        return [self.first + timedelta(days=offset) for offset in range((self.last - self.first).days + 1)]

    def between(self, first: date, last: date) -> Self:
        return replace(self, first=first, last=last)

    def totals(self) -> QuerySet[DailySpend] | QuerySet[DailyTotal]:
        return DailyTotal.objects.filter(self._condition) if self.user_id is None else self.per_user()

    def per_user(self) -> QuerySet[DailySpend]:
        return DailySpend.objects.filter(self._condition)

    def charges(self) -> QuerySet[Charge]:
        return Charge.objects.filter(self._condition)

    @property
    def url(self) -> str:
        """The page that shows it."""
        if self.user_id is None:
            return f"{reverse('costs:index')}?{self.query}"
        return f"{reverse('costs:user', args=[self.user_id])}?{replace(self, user_id=None).query}"

    @property
    def query(self) -> str:
        filters = {
            "from": self.first,
            "to": self.last,
            "user": self.user_id,
            "app": NO_APP if self.app == "" else self.app,
            "model": self.model,
            "purpose": self.purpose,
        }
        return urlencode({name: value for name, value in filters.items() if value is not None})

    @property
    def _condition(self) -> Q:
        filters = {"user_id": self.user_id, "app": self.app, "model": self.model, "purpose": self.purpose}
        chosen = {column: value for column, value in filters.items() if value is not None}
        days = {"day": self.first} if self.first == self.last else {"day__range": (self.first, self.last)}
        return Q(**days, **chosen)
