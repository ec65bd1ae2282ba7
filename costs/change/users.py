"""The users whose spend changed most between two periods."""

from dataclasses import replace
from typing import NamedTuple

from django.db.models import F, Q, Sum

from costs.change.comparison import SpendChange
from costs.reports import ranking


class UserChange(NamedTuple):
    user_id: str
    old_nanos: int
    new_nanos: int
    difference: int
    url: str


def ranked(change: SpendChange, count: int) -> list[UserChange]:
    """Those who moved furthest in the direction of the whole change."""
    before, after = change.before, change.after
    in_before, in_after = (Q(day__range=(each.first, each.last)) for each in (before, after))
    days = change.both.per_user().filter(in_before | in_after)
    if top := ranking.top_by_weekly_totals(
        *((before, after) if change.difference < 0 else (after, before)), count
    ):
        days = days.filter(user_id__in=top)
    rows = (
        days.values_list("user_id")
        .annotate(
            old=Sum("cost_nanos", filter=in_before, default=0),
            new=Sum("cost_nanos", filter=in_after, default=0),
        )
        .annotate(difference=F("new") - F("old"))
        .order_by("difference" if change.difference < 0 else "-difference", "user_id")
    )

    def url(user_id: str) -> str:
        return SpendChange(before, replace(after, user_id=user_id), []).url

    return [
        UserChange(user_id, old, new, difference, url(user_id))
        for user_id, old, new, difference in rows[:count]
        if (difference < 0 if change.difference < 0 else difference > 0)
    ]
