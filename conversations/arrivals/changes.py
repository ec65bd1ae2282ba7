"""Apps that have fallen silent, or have started to lose their labels. Each is compared with its own past."""

from collections import Counter, defaultdict
from collections.abc import Iterator
from dataclasses import dataclass
from datetime import datetime
from statistics import median

from conversations.arrivals.kinds import Kind
from conversations.arrivals.reports import DAY
from conversations.arrivals.tally import hour_of
from conversations.models import Arrival

WEEK = 7 * DAY
RETIRED_AFTER = 4 * DAY  # Of silence. It spans a long weekend.
HISTORY = WEEK + RETIRED_AFTER + 1
FEWEST_CALLS = 20
FEWEST_DAYS = 2
LEAST_RISE = 0.25  # In the share of calls that lack a label.
LABELS = {Kind.NO_USER: "user", Kind.NO_SESSION: "session"}

Hourly = Counter[int]


@dataclass(frozen=True)
class Silence:
    app: str
    since: datetime
    expected: int


@dataclass(frozen=True)
class LostLabel:
    app: str
    label: str
    share: float
    usual_share: float


def find(now: datetime) -> tuple[list[Silence], list[LostLabel]]:
    hour = hour_of(now)
    counts: dict[str, dict[str, Hourly]] = defaultdict(lambda: defaultdict(Counter))
    last_calls: dict[str, datetime] = {}
    rows = Arrival.objects.filter(hour__range=(hour - HISTORY, hour), kind__in=[Kind.CALLS, *LABELS])
    for app, kind, at, count, last_at in rows.values_list("app", "kind", "hour", "count", "last_at"):
        counts[app][kind][at] += count
        if kind == Kind.CALLS:
            last_calls[app] = max(last_at, last_calls.get(app, last_at))
    silences: list[Silence] = []
    lost: list[LostLabel] = []
    for app, last_at in sorted(last_calls.items()):
        if (expected := missed_calls(counts[app][Kind.CALLS], hour)) >= FEWEST_CALLS:
            silences.append(Silence(app, last_at, expected))
        lost += _lost_labels(app, counts[app], hour)
    return silences, lost


def missed_calls(calls: Hourly, hour: int) -> int:
    """How many calls the whole hours since the last one usually bring, at a cautious guess."""
    first, last = min(calls), max(calls)
    if hour - last > RETIRED_AFTER:
        return 0
    missed = 0.0
    for silent in range(last + 1, hour):
        earlier = [calls[at] for at in range(silent - WEEK, last, DAY) if at >= first]
        if silent - WEEK >= first:  # The same weekday, unless it was a busy one.
            missed += min(calls[silent - WEEK], median(earlier))
        elif len(earlier) >= FEWEST_DAYS:
            missed += min(earlier)
    return round(missed)


def _lost_labels(app: str, counts: dict[str, Hourly], hour: int) -> Iterator[LostLabel]:
    calls = counts[Kind.CALLS]
    # A trace's user may come after its call, so a new hour's first minutes never count alone.
    spans = (range(start, hour + 1) for start in range(hour - 1, hour - DAY, -1))
    lately = next((hours for hours in spans if _total(calls, hours) >= FEWEST_CALLS), None)
    if lately is None or _total(calls, before := range(hour - WEEK, lately.start)) < FEWEST_CALLS:
        return
    # A nightly job may never name a user, and its hour may not be over yet.
    yesterday = range(lately.start - DAY, lately.stop - DAY)
    for kind, label in LABELS.items():
        lacking = counts[kind]
        share = _share(_total(lacking, lately), _total(calls, lately))
        usual = _share(_total(lacking, before), _total(calls, before))
        daily = _share(_total(lacking, yesterday), min(_total(calls, yesterday), _total(calls, lately)))
        if share - max(usual, daily) >= LEAST_RISE:
            yield LostLabel(app, label, share, usual)


def _share(part: int, whole: int) -> float:
    """A late span may complete a call of another hour, so the part can be negative."""
    return min(1, max(0, part) / max(1, whole))


def _total(counts: Hourly, hours: range) -> int:
    return sum(counts[hour] for hour in hours)
