"""Which spend a report is about."""

from dataclasses import dataclass, replace
from datetime import date, timedelta
from functools import cached_property
from typing import Any, Self
from urllib.parse import urlencode

from django.db.models import OuterRef, Q, QuerySet, Subquery
from django.urls import reverse
from django.utils import timezone

from costs.models import Charge, DailySpend, DailyTotal, Spender, Tag, TaggedSpend, TagTotal
from costs.reports import spellings
from ctxkit import tags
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
    agent: str | None = None
    tags: tuple[str, ...] = ()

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

    @classmethod
    def of_spender(cls, first: date, last: date, spender: Spender) -> Self:
        with_tags = (spender.name,) if spender.tag_key else ()
        return cls(first, last, spender.user_id or None, spender.app or None, tags=with_tags)

    @property
    def days(self) -> list[date]:
        return [self.first + timedelta(days=offset) for offset in range((self.last - self.first).days + 1)]

    def between(self, first: date, last: date) -> Self:
        return replace(self, first=first, last=last)

    def with_tag(self, key: str, value: str) -> Self:
        others = (text for text in self.tags if text not in (key, f"{key}:{value}"))
        return replace(self, tags=(*others, f"{key}:{value}"))

    def totals(self) -> QuerySet[Any]:
        """The fewest rows that add up to it."""
        if self.user_id is None and not self.tags:
            return DailyTotal.objects.filter(self._condition)
        if self._only_tag_key is not None:
            return TagTotal.objects.filter(self._condition, tags.condition(self.tags[0]))
        return self.per_user()

    def per_user(self) -> QuerySet[Any]:
        return self._tagged_spend() if self.tags else DailySpend.objects.filter(self._condition)

    def by_tag(self, key: str) -> QuerySet[Any]:
        """Totals of the calls that have this tag, each with its `value`."""
        if self.user_id is None and not self.tags:
            return TagTotal.objects.filter(self._condition, key=key).exclude(value="")
        if self._only_tag_key == key:
            return self.totals()
        value = Tag.objects.filter(tag_set=OuterRef("tag_set"), key=key).values("value")
        return self._tagged_spend().annotate(value=Subquery(value)).filter(value__gt="")

    def charges(self) -> QuerySet[Charge]:
        return Charge.objects.filter(self._condition, *self._in_tag_sets)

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
            "agent": self.agent,
            "tag": self.tags,
        }
        return urlencode({name: value for name, value in filters.items() if value is not None}, doseq=True)

    def _tagged_spend(self) -> QuerySet[TaggedSpend]:
        return TaggedSpend.objects.filter(self._condition, *self._in_tag_sets)

    @property
    def _only_tag_key(self) -> str | None:
        """The key whose totals are enough, since no user and no second tag is asked for."""
        return tags.only_key(self.tags[0]) if self.user_id is None and len(self.tags) == 1 else None

    @property
    def _in_tag_sets(self) -> list[Q]:
        return [
            Q(tag_set__in=Tag.objects.filter(tags.condition(text)).values("tag_set")) for text in self.tags
        ]

    @cached_property
    def _condition(self) -> Q:
        filters = {column: getattr(self, column) for column in ("user_id", "app", "purpose", "agent")}
        chosen = {column: value for column, value in filters.items() if value is not None}
        if self.model is not None:
            chosen["model__in"] = spellings.covered_by(self.model, spellings.in_use())
        days = {"day": self.first} if self.first == self.last else {"day__range": (self.first, self.last)}
        return Q(**days, **chosen)
