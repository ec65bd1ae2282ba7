"""A trial's two groups, side by side."""

import math
from collections.abc import Callable
from dataclasses import dataclass
from functools import cached_property
from typing import Literal, NamedTuple

from django.db.models import Count, F, Q, Sum
from django.utils.text import get_text_list

from conversations.models import App, Exchange, Rollout
from conversations.models.rollout import FALLBACKS
from conversations.modes import estimates
from conversations.modes.estimates import LEAST_CONVERSATIONS, Difference, Pair
from costs.models import Charge
from costs.models.charge import Purpose

MOST_READ = 2000  # Conversations of one group. Of more, an even sample is read.

_CAUSED_BY_A_BOT = [Purpose.CHAT, Purpose.SUMMARY, Purpose.MEMORY]


@dataclass
class Tally:
    """One conversation's figures, while the trial ran."""

    calls: int = 0
    failed: int = 0
    fallbacks: int = 0
    forgot: int = 0
    timed: int = 0
    latency_ms: int = 0
    cost_nanos: int = 0
    unpriced: int = 0
    prompt_tokens: int = 0
    read_tokens: int = 0


class Measure(NamedTuple):
    label: str
    unit: Literal["usd", "share", "latency"]
    of: Callable[[Tally], Pair]
    words: tuple[str, str]  # For the share's figure being lower, and higher.
    past_words: tuple[str, str]
    is_higher_better: bool = False


FORGOT = Measure(
    "Conversations flagged Forgot",
    "share",
    lambda t: (bool(t.forgot), 1),
    ("forgets less", "forgets more"),
    ("forgot less", "forgot more"),
)
MEASURES = [
    Measure(
        "Cost per conversation",
        "usd",
        lambda t: (0, 0) if t.unpriced else (t.cost_nanos, 1),
        ("costs less", "costs more"),
        ("cost less", "cost more"),
    ),
    Measure(
        "Prompt tokens read from the cache",
        "share",
        lambda t: (t.read_tokens, t.prompt_tokens),
        ("hits the cache less", "hits the cache more"),
        ("hit the cache less", "hit the cache more"),
        is_higher_better=True,
    ),
    FORGOT,
    Measure(
        "Calls that failed",
        "share",
        lambda t: (t.failed, t.calls),
        ("fails less", "fails more"),
        ("failed less", "failed more"),
    ),
    Measure(
        "Mean latency",
        "latency",
        lambda t: (t.latency_ms, t.timed),
        ("is faster", "is slower"),
        ("was faster", "was slower"),
    ),
]


@dataclass(frozen=True)
class Group:
    sessions: int
    tallies: list[Tally]

    @property
    def calls(self) -> int:
        return sum(tally.calls for tally in self.tallies)

    @property
    def fallbacks(self) -> int:
        return sum(tally.fallbacks for tally in self.tallies)

    @property
    def unpriced(self) -> int:
        return sum(bool(tally.unpriced) for tally in self.tallies)


@dataclass(frozen=True)
class Row:
    measure: Measure
    treated: float | None
    rest: float | None
    difference: Difference | None
    has_ended: bool = False

    @property
    def sign(self) -> int:
        return self.difference.sign if self.difference else 0

    @property
    def is_better(self) -> bool:
        return self.sign == (1 if self.measure.is_higher_better else -1)

    @property
    def finding(self) -> str:
        words = self.measure.past_words if self.has_ended else self.measure.words
        return words[self.sign > 0] if self.sign else ""


@dataclass(frozen=True)
class Comparison:
    trial: Rollout
    treated: Group
    rest: Group

    @classmethod
    def of(cls, trial: Rollout) -> "Comparison":
        return cls(trial, _group(trial, is_treated=True), _group(trial, is_treated=False))

    @property
    def groups(self) -> tuple[Group, Group]:
        return self.treated, self.rest

    @cached_property
    def rows(self) -> list[Row]:
        has_content = not App.named(self.trial.app).usage_only
        return [
            self._row(measure) if has_content or measure is not FORGOT else Row(measure, None, None, None)
            for measure in MEASURES
        ]

    @property
    def is_sampled(self) -> bool:
        return any(group.sessions > MOST_READ for group in self.groups)

    @property
    def tone(self) -> str:
        clear = [row for row in self.rows if row.sign]
        return "" if not clear else "success" if all(row.is_better for row in clear) else "warning"

    @property
    def verdict(self) -> str:
        trial = self.trial
        if findings := [row.finding for row in self.rows if row.sign]:
            when, found = (
                "In this trial" if trial.ended_at else "So far",
                get_text_list(list(findings), "and"),
            )
            return f"{when}, the {trial.share}% in {trial.mode} mode {found} than the rest."
        opening = "It ended without a finding" if trial.ended_at else "It is too early to tell"
        if min(group.sessions for group in self.groups) < LEAST_CONVERSATIONS:
            return f"{opening}: each group needs at least {LEAST_CONVERSATIONS} sessions."
        return f"{opening}: chance can explain every difference."

    def _row(self, measure: Measure) -> Row:
        treated, rest = (list(map(measure.of, group.tallies)) for group in self.groups)
        difference = estimates.difference(treated, rest, is_share=measure.unit == "share")
        return Row(
            measure, estimates.ratio(treated), estimates.ratio(rest), difference, bool(self.trial.ended_at)
        )


def _group(trial: Rollout, *, is_treated: bool) -> Group:
    members = trial.members.filter(is_treated=is_treated)
    sessions = members.count()
    if sessions > MOST_READ:
        members = members.alias(rest=F("pk") % math.ceil(sessions / MOST_READ)).filter(rest=0)
    ids = members.values("conversation")
    in_time = Q(created_at__lt=trial.ended_at) if trial.ended_at else Q()
    answered = Q(is_main=True, error__isnull=True, latency_ms__isnull=False)
    calls = Exchange.objects.filter(in_time, conversation__in=ids).values_list("conversation")
    counted = calls.annotate(
        calls=Count("pk"),
        failed=Count("pk", filter=Q(error__isnull=False)),
        fallbacks=Count("pk", filter=Q(gateway_outcome__in=FALLBACKS)),
        flagged=Count("pk", filter=~Q(forgot="")),
        timed=Count("pk", filter=answered),
        waited=Sum("latency_ms", filter=answered, default=0),
    )
    charges = Charge.objects.filter(in_time, conversation_id__in=ids, purpose__in=_CAUSED_BY_A_BOT)
    summed = charges.values_list("conversation_id").annotate(
        cost=Sum("cost_nanos", default=0),
        unpriced=Count("pk", filter=Q(cost_nanos=None)),
        prompt=Sum(F("input_tokens") + F("cache_read_tokens") + F("cache_write_tokens")),
        read=Sum("cache_read_tokens"),
    )
    spend = {pk: list(map(int, amounts)) for pk, *amounts in summed}
    return Group(sessions, [Tally(*counts, *spend.get(pk, [])) for pk, *counts in counted])
