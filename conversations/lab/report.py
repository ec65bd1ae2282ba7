"""A run's results, added up for each candidate."""

from collections import defaultdict
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field
from functools import cached_property
from statistics import median_low
from typing import Any

from django.db.models import Count, Max, Q, QuerySet, Sum

from conversations.lab.candidates import settings_of
from conversations.models import LabCandidate, LabReplay, LabResult, LabRun, Policy
from ctxkit import money


@dataclass(frozen=True)
class Traffic:
    """The conversations that were replayed, and what really happened in them."""

    conversations: int = 0
    calls: int = 0
    needed: int = 0
    untimed: int = 0
    forgot: int = 0
    billed_calls: int = 0
    billed_nanos: int = 0
    side_calls: int = 0
    unpriced_side_calls: int = 0
    side_nanos: int = 0
    unseen_tokens: int = 0
    unreplayed_calls: int = 0
    sent_needed: int = 0
    sent_missed: int = 0

    @property
    def is_partly_billed(self) -> bool:
        return 0 < self.billed_calls < self.calls

    @property
    def known_side_nanos(self) -> int | None:
        return self.side_nanos if self.side_calls > self.unpriced_side_calls else None

    @property
    def facts_sent(self) -> float | None:
        return 1 - self.sent_missed / self.sent_needed if self.sent_needed else None


@dataclass
class Row:
    candidate: LabCandidate
    is_default: bool = False
    input_tokens: int = 0
    cache_read_tokens: int = 0
    cache_write_tokens: int = 0
    output_tokens: int = 0
    peak_tokens: int = 0
    overflows: int = 0
    cost_nanos: int | None = None
    overhead_nanos: int | None = None
    billed_calls_nanos: int | None = None
    unpriced: int = 0
    missed: int = 0
    with_misses: int = 0  # Conversations.
    facts_kept: float | None = None
    break_evens: list[int] = field(default_factory=list)  # The turn, in each conversation where there is one.
    cost_change: float | None = None  # Against full history: -0.38 is 38% less.
    is_best_trade_off: bool = False

    @cached_property
    def policy(self) -> Policy:
        return self.candidate.policy

    @property
    def cached_share(self) -> float | None:
        return self.cache_read_tokens / self.input_tokens if self.input_tokens else None

    @property
    def written_share(self) -> float | None:
        return self.cache_write_tokens / self.input_tokens if self.input_tokens else None

    @property
    def pays_from_turn(self) -> int | None:
        return median_low(self.break_evens) if self.break_evens else None

    @property
    def sort_key(self) -> tuple[int, float]:
        """Lower is better in both: cost, and the share of facts lost."""
        return self.cost_nanos or 0, 1 - (1 if self.facts_kept is None else self.facts_kept)


class Report:
    def __init__(self, traffic: Traffic, rows: Sequence[Row]) -> None:
        self.traffic = traffic
        self.full = rows[0]
        for row in rows:
            self._compare(row)
        self.rows = sorted(rows, key=lambda row: (row.cost_nanos is None, row.sort_key))
        self.priced = [row for row in self.rows if row.cost_nanos is not None]
        # The API refuses a prompt that overflows, so such a candidate is no choice, whatever its figures.
        fitting = [row for row in self.priced if not row.overflows]
        self.usable = [row for row in fitting if not row.candidate.server_edit]
        self.of_the_api = [row for row in fitting if row.candidate.server_edit]  # No policy can be one.
        self._mark_best_trade_offs()

    @classmethod
    def of(cls, run: LabRun, calls: range | None = None) -> "Report":
        """Over the conversations that are done, or those of them with so many `calls`."""
        replays = run.replays.filter(is_done=True)
        if calls is not None:
            replays = replays.filter(calls__gte=calls.start, calls__lt=calls.stop)
        sums = ["calls", "needed", "billed_calls", "billed_nanos", "sent_needed", "sent_missed"]
        sums += ["side_calls", "unpriced_side_calls", "side_nanos", "unseen_tokens", "unreplayed_calls"]
        totals = replays.aggregate(
            conversations=Count("pk"),
            untimed=Count("pk", filter=Q(is_untimed=True)),
            forgot=Count("pk", filter=Q(conversation__forgot=True)),
            **{name: Sum(name, default=0) for name in sums},
        )
        return cls(Traffic(**totals), _rows(run, replays))

    @property
    def default(self) -> Row | None:
        return next((row for row in self.rows if row.is_default), None)

    def _compare(self, row: Row) -> None:
        if self.traffic.needed:
            row.facts_kept = 1 - row.missed / self.traffic.needed
        if row.unpriced > self.full.unpriced:  # Its summary model has no price: a part sum would look cheap.
            row.cost_nanos = row.overhead_nanos = row.billed_calls_nanos = None
        if row.cost_nanos is not None and self.full.cost_nanos:
            row.cost_change = row.cost_nanos / self.full.cost_nanos - 1

    def _mark_best_trade_offs(self) -> None:
        """Going up in cost, those that keep more than every cheaper one."""
        fewest_missed = None
        for row in self.usable:
            if fewest_missed is None or row.missed < fewest_missed:
                row.is_best_trade_off, fewest_missed = True, row.missed

    def spreadsheet(self) -> Iterator[Sequence[object]]:
        columns = [self._columns(row) for row in self.rows]
        yield list(columns[0])
        yield from (list(row.values()) for row in columns)

    def _columns(self, row: Row) -> dict[str, object]:
        def dollars(nanos: int | None) -> object:
            return None if nanos is None else money.to_dollars(nanos)

        settings = ("strategy", "token_budget", "max_turns", "max_messages", "cache")
        billed = self.traffic.billed_calls
        return {
            "candidate": row.candidate.name,
            **{name: row.candidate.settings[name] for name in settings},
            "cache_ttl": row.policy.cache_ttl or "5m" if row.policy.cache else None,
            "server_edit": row.candidate.server_edit,
            "conversations": self.traffic.conversations,
            "unpriced_conversations": row.unpriced,
            "calls": self.traffic.calls,
            "facts_needed": self.traffic.needed,
            "facts_missed": row.missed,
            "conversations_with_a_miss": row.with_misses,
            "facts_kept": row.facts_kept,
            "cost_usd": dollars(row.cost_nanos),
            "overhead_usd": dollars(row.overhead_nanos),
            "input_tokens": row.input_tokens,
            "cache_read_tokens": row.cache_read_tokens,
            "cache_write_tokens": row.cache_write_tokens,
            "output_tokens": row.output_tokens,
            "peak_tokens": row.peak_tokens,
            "overflow_turns": row.overflows,
            "pays_from_turn": row.pays_from_turn,
            "pays_in_conversations": len(row.break_evens),
            "best_trade_off": row.is_best_trade_off,
            "recorded_calls": billed,
            "recorded_calls_billed_usd": dollars(self.traffic.billed_nanos if billed else None),
            "recorded_calls_simulated_usd": dollars(row.billed_calls_nanos if billed else None),
            "unseen_tokens": self.traffic.unseen_tokens,
            "unreplayed_calls": self.traffic.unreplayed_calls,
            "side_calls": self.traffic.side_calls,
            "side_calls_usd": dollars(self.traffic.known_side_nanos),
        }


def _rows(run: LabRun, replays: QuerySet[LabReplay]) -> list[Row]:
    default = settings_of(Policy.objects.default())
    results = LabResult.objects.filter(replay__in=replays)
    tokens = ["input_tokens", "cache_read_tokens", "cache_write_tokens", "output_tokens"]
    sums = [*tokens, "cost_nanos", "overhead_nanos", "billed_calls_nanos", "overflows", "missed"]
    grouped = results.values("candidate").annotate(
        unpriced=Count("pk", filter=Q(cost_nanos=None)),
        with_misses=Count("pk", filter=Q(missed__gt=0)),
        peak_tokens=Max("peak_tokens"),
        **{name: Sum(name) for name in sums},
    )
    totals: dict[object, dict[str, Any]] = {group.pop("candidate"): group for group in map(dict, grouped)}
    break_evens: dict[int, list[Any]] = defaultdict(list)
    for pk, turn in results.exclude(pays_from_turn=None).values_list("candidate", "pays_from_turn"):
        break_evens[pk].append(turn)
    return [
        Row(
            each,
            settings_of(each.policy) == default and not each.server_edit,
            break_evens=break_evens[each.pk],
            **totals.get(each.pk, {}),
        )
        for each in run.candidates.all()
    ]
