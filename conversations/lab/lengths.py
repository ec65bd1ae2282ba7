"""A run's advice for short and for long conversations, which often differ."""

from dataclasses import dataclass
from itertools import pairwise

from conversations.lab.advice import advise
from conversations.lab.report import Report, Row
from conversations.models import LabRun

_STARTS = [1, 10, 30, 100, 300, None]


@dataclass(frozen=True)
class LengthGroup:
    label: str
    report: Report
    advised: Row | None


def by_length(run: LabRun, keep_percent: int) -> list[LengthGroup]:
    lengths = set(run.replays.filter(is_done=True).values_list("calls", flat=True))
    groups = []
    for start, stop in pairwise(_STARTS):
        calls = range(start or 0, stop or max(lengths, default=0) + 1)
        if any(length in calls for length in lengths):
            report = Report.of(run, calls)
            label = f"{start} to {stop - 1} calls" if stop else f"{start} calls or more"
            groups.append(LengthGroup(label, report, advise(report, keep_percent).row))
    return groups
