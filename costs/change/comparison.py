"""The totals of two periods, and the effects that lead from one to the other."""

from collections import defaultdict
from dataclasses import dataclass, replace
from datetime import date, timedelta
from functools import cached_property
from typing import NamedTuple
from urllib.parse import urlencode

from django.db.models import Sum
from django.urls import reverse

from costs.change import effects
from costs.change.effects import Effect
from costs.models.spend import SUMS
from costs.reports import spellings
from costs.reports.selection import Selection
from costs.reports.spend import Sums, added
from ctxkit import locks
from ctxkit.errors import Refused


class Workload(NamedTuple):
    """An agent of an app, with its totals by model."""

    app: str
    agent: str
    before: dict[str, Sums]
    after: dict[str, Sums]
    effects: dict[Effect, int]


@dataclass(frozen=True)
class SpendChange:
    before: Selection
    after: Selection
    workloads: list[Workload]

    @cached_property
    def old(self) -> Sums:
        return added(sums for each in self.workloads for sums in each.before.values())

    @cached_property
    def new(self) -> Sums:
        return added(sums for each in self.workloads for sums in each.after.values())

    @property
    def both(self) -> Selection:
        """The two periods, and any days between them."""
        before, after = self.before, self.after
        return after.between(min(before.first, after.first), max(before.last, after.last))

    @property
    def difference(self) -> int:
        return self.new.cost_nanos - self.old.cost_nanos

    @cached_property
    def effects(self) -> dict[Effect, int]:
        return {effect: sum(each.effects[effect] for each in self.workloads) for effect in Effect}

    def behind(self, effect: Effect) -> list[Workload]:
        """The workloads that have this effect, led by those that pushed furthest in its direction."""
        direction = -1 if self.effects[effect] < 0 else 1
        having = (each for each in self.workloads if each.effects[effect])
        return sorted(having, key=lambda each: (-direction * each.effects[effect], each.app, each.agent))

    def of(self, app: str, agent: str | None = None) -> "SpendChange":
        """The part of the change that is one app's, or one of its agents'."""
        before, after = (
            replace(each, app=app, agent=agent or each.agent) for each in (self.before, self.after)
        )
        theirs = [each for each in self.workloads if each.app == app and agent in (None, each.agent)]
        return SpendChange(before, after, theirs)

    @property
    def query(self) -> str:
        adjoins = (self.after.first - self.before.last).days == 1
        if adjoins and self.before.last - self.before.first == self.after.last - self.after.first:
            return self.after.query
        baseline = {"baseline_from": self.before.first, "baseline_to": self.before.last}
        return f"{self.after.query}&{urlencode(baseline)}"

    @property
    def url(self) -> str:
        return f"{reverse('costs:change')}?{self.query}"


def compare(after: Selection, before: Selection | None = None) -> SpendChange:
    """Without `before`, the baseline is as many days, just before."""
    before = before or period_before(after)
    with locks.snapshot():
        old, new = _by_workload(before), _by_workload(after)
    workloads = [
        Workload(*key, old[key], new[key], effects.split(old[key], new[key]))
        for key in sorted(old.keys() | new.keys())
    ]
    return SpendChange(before, after, workloads)


def period_before(after: Selection, first: date | None = None, last: date | None = None) -> Selection:
    """The baseline. An end that is not given makes it as long as `after`."""
    length = after.last - after.first
    try:
        last = last or (first + length if first else after.first - timedelta(days=1))
        return after.between(first or last - length, last)
    except OverflowError:
        raise Refused("The baseline would lie outside the calendar. Give its first and last day.") from None


def _by_workload(selection: Selection) -> defaultdict[tuple[str, str], dict[str, Sums]]:
    rows, model = spellings.groupable(selection.totals(), "model")
    found: defaultdict[tuple[str, str], dict[str, Sums]] = defaultdict(dict)
    for app, agent, *row in rows.values_list("app", "agent", model).annotate(*(Sum(name) for name in SUMS)):
        if (sums := Sums(*row)).calls:
            found[app, agent][sums.key] = sums
    return found
