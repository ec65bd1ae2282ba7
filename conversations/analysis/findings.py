"""The causes of cache misses in an app and a period, from the stored totals.

A finding's words hold nothing that was said, so any role, mail or chat channel may see them.
"""

from collections import Counter, defaultdict
from dataclasses import dataclass
from datetime import date, datetime, time, timedelta
from functools import cached_property
from typing import Any, NamedTuple, TypeVar

from django.db.models import QuerySet, Sum
from django.urls import reverse
from django.utils import timezone

from conversations.analysis import causes
from conversations.models import CacheMiss, CallProfile, MissTotal, PromptVersion
from conversations.models.profiles import Total
from costs.reports.selection import Selection

T = TypeVar("T", bound=Total)

RAN_WITHOUT = timedelta(days=1)
# An expected miss this shortly before the first lasting one is where that began.
SAME_BREAK = timedelta(hours=1)


class KindTotal(NamedTuple):
    kind: str
    calls: int
    unpriced_calls: int
    diagnosed_calls: int
    tokens: int
    nanos: int


@dataclass(frozen=True)
class Finding:
    """One cause of one agent's misses. `kinds` has the main one first."""

    app: str
    agent: str
    is_sample: bool
    series: int
    cause: str
    kinds: list[KindTotal]
    nanos_by_day: Counter[date]
    period: Selection

    @property
    def calls(self) -> int:
        return sum(each.calls for each in self.kinds)

    @property
    def unpriced_calls(self) -> int:
        return sum(each.unpriced_calls for each in self.kinds)

    @property
    def diagnosed_calls(self) -> int:
        return sum(each.diagnosed_calls for each in self.kinds)

    @property
    def tokens(self) -> int:
        return sum(each.tokens for each in self.kinds)

    @property
    def wasted_nanos(self) -> int:
        """It lacks the `unpriced_calls`."""
        return sum(each.nanos for each in self.kinds)

    @property
    def is_priced(self) -> bool:
        return self.unpriced_calls < self.calls

    @property
    def kind(self) -> str:
        return self.kinds[0].kind

    @property
    def is_expected(self) -> bool:
        return self.kind in causes.EXPECTED

    @property
    def is_curable(self) -> bool:
        return self.kind not in causes.INCURABLE

    @property
    def wording(self) -> causes.Wording:
        return causes.wording(self.cause, self.kind)

    @property
    def other_kinds(self) -> list[tuple[KindTotal, causes.Wording]]:
        return [(each, causes.wording(self.cause, each.kind)) for each in self.kinds[1:]]

    @cached_property
    def is_older(self) -> bool:
        """Whether it was already there before the period."""
        own = CacheMiss.objects.filter(series=self.series, cause=self.cause, kind=self.kind)
        return own.filter(created_at__lt=start_of(self.period.first)).exists()

    @cached_property
    def is_new(self) -> bool:
        """Whether it began in the period, after the agent had run without it."""
        earlier = PromptVersion.objects.filter(
            series=self.series, first_seen__lt=self.first_seen - RAN_WITHOUT
        )
        return not self.is_older and earlier.exists()

    @cached_property
    def first_seen(self) -> datetime:
        """The first such miss in the period."""
        kinds = [each.kind for each in self.kinds]
        lasting = [kind for kind in kinds if kind not in causes.EXPECTED] or kinds
        first = min(self._times(lasting), default=start_of(self.period.first))
        leads = (causes.Kind.SHORT_HISTORY, causes.Kind.RELEASE, causes.Kind.FIRST_USE)
        before = self.misses(*leads).filter(created_at__range=(first - SAME_BREAK, first))
        return before.values_list("created_at", flat=True).first() or first

    @cached_property
    def last_seen(self) -> datetime:
        times = (self.misses(each.kind).values_list("created_at", flat=True).last() for each in self.kinds)
        return max(filter(None, times), default=self.first_seen)

    @property
    def url(self) -> str:
        query = Selection(self.period.first, self.period.last, app=self.app).query
        return f"{reverse('explain:cache_misses')}?{query}#{self.anchor}"

    @property
    def anchor(self) -> str:
        return f"{self.cause}-{self.series & 0xFFFFFFFF:x}"

    def misses(self, *kinds: str) -> QuerySet[CacheMiss]:
        """Those in the period, oldest first."""
        own = CacheMiss.objects.filter(series=self.series, cause=self.cause, kind__in=kinds)
        return own.filter(**during(self.period)).order_by("created_at")

    def _times(self, kinds: list[str]) -> list[datetime]:
        firsts = (self.misses(kind).values_list("created_at", flat=True).first() for kind in kinds)
        return list(filter(None, firsts))


def cache_findings(selection: Selection, *, with_expected: bool = False) -> list[Finding]:
    """The findings for the selection's days, app and agent, dearest first. Its other filters are not applied.

    Calls that are still due are not counted: see `profiling.catch_up`. `with_expected` adds the misses that a
    sound bot has too, such as those after a release.
    """
    owner = ["version__app", "version__agent", "version__is_sample", "version__series", "cause"]
    sums = {f"sum_{name}": Sum(name) for name in MissTotal.SUMS}
    days: dict[tuple[Any, ...], list[tuple[date, KindTotal]]] = defaultdict(list)
    for row in totals(MissTotal, selection).values_list(*owner, "day", "kind").annotate(**sums):
        day, kind, *counts = row[len(owner) :]
        days[row[: len(owner)]].append((day, KindTotal(kind, *map(int, counts))))
    found = [
        Finding(app, agent, is_sample, series, cause, *_summed(rows), selection)
        for (app, agent, is_sample, series, cause), rows in days.items()
    ]
    shown = (each for each in found if with_expected or not each.is_expected)
    return sorted(
        shown, key=lambda each: (-each.wasted_nanos, -each.tokens, each.app, each.agent, each.cause)
    )


def version_of(exchange_id: int) -> PromptVersion | None:
    """None until the call has been analysed, and for one that came without its request."""
    profile = CallProfile.objects.filter(exchange=exchange_id).select_related("version").first()
    return profile.version if profile else None


def versions(selection: Selection) -> QuerySet[PromptVersion]:
    """Those of the selection's app and agent, in any period."""
    chosen = {"app": selection.app, "agent": selection.agent}
    return PromptVersion.objects.filter(
        **{name: value for name, value in chosen.items() if value is not None}
    )


def totals(table: type[T], selection: Selection) -> QuerySet[T]:
    days = (selection.first, selection.last)
    return table._default_manager.filter(version__in=versions(selection), day__range=days)


def during(selection: Selection) -> dict[str, datetime]:
    """The filter on `created_at` for the selection's days."""
    return {
        "created_at__gte": start_of(selection.first),
        "created_at__lt": start_of(min(selection.last, date(9000, 1, 2)) + timedelta(days=1)),
    }


def start_of(day: date) -> datetime:
    """Charges lie between the years 1970 and 9000, and the calendar's ends have no time in every zone."""
    return timezone.make_aware(
        datetime.combine(min(max(day, date(1969, 12, 30)), date(9000, 1, 3)), time.min)
    )


def _summed(rows: list[tuple[date, KindTotal]]) -> tuple[list[KindTotal], Counter[date]]:
    """By kind and by day. Expected misses count from the day of the first that is not."""
    began = min((day for day, total in rows if total.kind not in causes.EXPECTED), default=date.min)
    by_kind, by_day = defaultdict(list), Counter[date]()
    for day, total in rows:
        if day >= began:
            by_kind[total.kind].append(total[1:])
            by_day[day] += total.nanos
    summed = [KindTotal(kind, *map(sum, zip(*each, strict=True))) for kind, each in by_kind.items()]
    return sorted(summed, key=lambda each: (each.kind in causes.EXPECTED, -each.nanos, -each.tokens)), by_day
