"""Spend grouped by user, app, model, agent, purpose or one tag's values. The groups add up to the total."""

from bisect import insort_left
from typing import Any, NamedTuple

from django.db.models import QuerySet, Sum

from costs.reports import spellings
from costs.reports.selection import Selection
from ctxkit import tags
from ctxkit.inputs import MAX_ID_LENGTH, clean_text

COLUMNS = {"user": "user_id", "app": "app", "model": "model", "agent": "agent", "purpose": "purpose"}
_SUMS = {
    name: Sum(name.removesuffix("_sum"), default=0)
    for name in ("calls_sum", "unpriced_calls_sum", "cost_nanos_sum")
}


class Group(NamedTuple):
    key: str
    calls: int
    unpriced_calls: int
    cost_nanos: int

    @property
    def known_nanos(self) -> int | None:
        return None if self.calls == self.unpriced_calls else self.cost_nanos


def checked(group_by: str) -> str:
    if group_by not in COLUMNS and tags.key_of_group(group_by) is None:
        raise ValueError(
            f"group by {', '.join(COLUMNS)}, or tag:KEY with a key of up to {MAX_ID_LENGTH} characters"
        )
    return clean_text(group_by)


def rows_of(selection: Selection, group_by: str) -> tuple[QuerySet[Any], str]:
    """The totals to add up, and the column that holds their group. Calls that lack the tag are not there."""
    if key := tags.key_of_group(group_by):
        return selection.by_tag(key), "value"
    rows = selection.per_user() if group_by == "user" else selection.totals()
    return spellings.groupable(rows, COLUMNS[group_by])


def ranked(selection: Selection, group_by: str, skip: int = 0, count: int | None = None) -> list[Group]:
    """The most expensive first. Call it in `locks.snapshot()`, or calls that arrive can upset the sum."""
    rows, column = rows_of(selection, group_by)
    groups = rows.values_list(column).annotate(**_SUMS).filter(calls_sum__gt=0)
    # One row before the page shows whether the group of untagged calls belongs in it, or pushed it down.
    start, stop = max(skip - 1, 0), None if count is None else skip + count
    found = [Group(*row) for row in groups.order_by("-cost_nanos_sum", column)[start:stop]]
    if group_by not in COLUMNS:
        whole, tagged = (each.aggregate(**_SUMS) for each in (selection.totals(), rows))
        untagged = Group("", *(whole[name] - tagged[name] for name in _SUMS))
        if untagged.calls:
            insort_left(found, untagged, key=lambda group: -group.cost_nanos)
    return found[skip - start :][:count]
