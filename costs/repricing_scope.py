"""Which stored calls a repricing covers."""

from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from datetime import date
from functools import reduce
from operator import or_
from typing import Any, NamedTuple, Self

from django.db.models import Max, Min, Q, QuerySet, Sum
from django.urls import reverse
from django.utils import timezone

from costs import ledger
from costs.models import Charge, DailyTotal, Discount, Price
from costs.pricing import names
from ctxkit.models import Job


class Range(NamedTuple):
    first: date
    last: date
    model: str = ""
    """A plain name covers all its spellings, as it does in a price. Empty is every model."""

    @classmethod
    def parse(cls, text: str) -> Self:
        first, last, model = text.split(",", 2)
        parsed = cls(date.fromisoformat(first), date.fromisoformat(last), model)
        if parsed.first > parsed.last:
            raise ValueError("The dates are the wrong way round.")
        return parsed

    def __str__(self) -> str:
        return f"{self.first},{self.last},{self.model}"

    def models(self) -> list[str]:
        """The spellings of its model that were called on its days."""
        days = DailyTotal.objects.filter(day__range=(self.first, self.last))
        used = days.values_list("model", flat=True).distinct()
        return [name for name in used if self.model.lower() in _spellings(name)]

    def condition(self) -> Q:
        days = Q(day__range=(self.first, self.last))
        return days & Q(model__in=self.models()) if self.model else days


@dataclass(frozen=True)
class Scope:
    first: date
    last: date
    model: str = ""
    only_unpriced: bool = False
    also: tuple[Range, ...] = ()
    """Further ranges, such as the one that a price had before it was moved."""

    @classmethod
    def of(cls, job: Job) -> Self:
        stored = job.arguments
        first, last = date.fromisoformat(stored["first"]), date.fromisoformat(stored["last"])
        also = tuple(map(Range.parse, stored.get("also", [])))
        return cls(first, last, stored["model"], stored["only_unpriced"], also)

    @classmethod
    def touched_by(cls, *prices: Price) -> Self | None:
        """The calls whose cost these prices may decide. For an edit, pass the price before and after it."""
        ranges = _merged(each for price in prices for each in _ranges_of(price) if each.models())
        return cls(*ranges[0], also=tuple(ranges[1:])) if ranges else None

    @classmethod
    def spanning(cls, *changed: Price | Discount) -> Self | None:
        """Every model's calls on the days that any of these covers."""
        first, last = (
            min(each.starts_on for each in changed),
            max(each.ends_on or date.max for each in changed),
        )
        ends = DailyTotal.objects.filter(day__range=(first, last)).aggregate(Min("day"), Max("day"))
        return cls(ends["day__min"], ends["day__max"]) if ends["day__min"] else None

    @property
    def ranges(self) -> list[Range]:
        return [Range(self.first, self.last, self.model), *self.also]

    @property
    def arguments(self) -> dict[str, Any]:
        return {
            "first": str(self.first),
            "last": str(self.last),
            "model": self.model,
            "only_unpriced": self.only_unpriced,
            "also": list(map(str, self.also)),
        }

    @property
    def url(self) -> str:
        query = {
            "from": self.first,
            "to": self.last,
            "model": self.model,
            "unpriced": self.only_unpriced,
            "also": list(map(str, self.also)),
        }
        return reverse("costs:reprice", query={name: value for name, value in query.items() if value})

    def count(self) -> int:
        column = "unpriced_calls" if self.only_unpriced else "calls"
        count: int = DailyTotal.objects.filter(self._condition()).aggregate(n=Sum(column, default=0))["n"]
        return count

    def charges(self) -> QuerySet[Charge]:
        charges = Charge.objects.filter(self._condition())
        return charges.filter(cost_nanos=None) if self.only_unpriced else charges

    def _condition(self) -> Q:
        return reduce(or_, (each.condition() for each in self.ranges))


def _spellings(model: str) -> tuple[str, ...]:
    name = names.parse(model)
    return model.lower(), name.listed, name.plain


def _ranges_of(price: Price) -> Iterator[Range]:
    """The price's own model, and each model that used it as an advisor or a fallback."""
    today = timezone.localdate()
    latest = max(today, DailyTotal.objects.aggregate(day=Max("day"))["day"] or today)
    first, last = (
        max(price.starts_on, date(ledger.YEARS[0] - 1, 12, 31)),
        min(price.ends_on or latest, latest),
    )
    model = price.model.partition(" (")[0]  # A tier or a token type may follow the name.
    yield Range(first, last, model)
    callers = Charge.objects.filter(day__range=(first, last), usage__iterations__icontains=model)
    for caller in callers.order_by("model").values_list("model", flat=True).distinct():
        if model.lower() not in _spellings(caller):
            yield Range(first, last, caller)


def _merged(ranges: Iterable[Range]) -> list[Range]:
    """Joins the ranges of one model that overlap or touch."""
    merged: list[Range] = []
    for each in sorted(ranges, key=lambda each: (each.model, each.first)):
        if merged and merged[-1].model == each.model and (each.first - merged[-1].last).days <= 1:
            merged[-1] = merged[-1]._replace(last=max(merged[-1].last, each.last))
        else:
            merged.append(each)
    return merged
