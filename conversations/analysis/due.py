"""Which calls are yet to be analysed. A call is due from the moment that it is stored."""

from collections.abc import Collection
from typing import Any
from uuid import UUID

from django.db.models import F, Q, QuerySet
from django.dispatch import receiver

from conversations.analysis import findings
from conversations.models import Exchange
from costs.reports.selection import Selection
from costs.signals import charges_changed
from ctxkit import locks, paging

MOST_COUNTED = 10_000
MARKED_AT_ONCE = 500


def calls(selection: Selection | None = None) -> QuerySet[Exchange]:
    """Those that can bear on the selection's app and days, oldest first."""
    due = Exchange.objects.filter(profile_due__gt=0).order_by("created_at", "id")
    if selection is None:
        return due
    if (app := selection.app) is not None:
        # One that has moved to another app must still leave this one's totals.
        due = due.filter(Q(charge__app=app) | Q(charge=None) | Q(profile__version__app=app))
    return due.filter(created_at__lt=findings.during(selection)["created_at__lt"])


def count(selection: Selection) -> int:
    """How many calls of the selection's app and days are due, up to `MOST_COUNTED`."""
    return calls(selection).filter(**findings.during(selection)).order_by()[:MOST_COUNTED].count()


def mark(exchanges: QuerySet[Exchange]) -> int:
    """Have them analysed again. The caller holds their users' locks."""
    return exchanges.update(profile_due=F("profile_due") + 1)


def mark_all() -> None:
    rows, cursor = Exchange.objects.only("pk").order_by("id"), None
    while True:
        page = paging.page_of(rows, cursor, MARKED_AT_ONCE)
        chosen = Exchange.objects.filter(pk__in=[each.pk for each in page.items])
        with locks.holding_users(set(chosen.values_list("conversation__user_id", flat=True))):
            mark(chosen)
        if not (cursor := page.next):
            return
        locks.pause()


@receiver(charges_changed)
def _follow_charges(conversation_ids: Collection[UUID], charge_ids: Collection[int], **signal: Any) -> None:
    """A charge that was deleted has left its call by now."""
    theirs = Exchange.objects.filter(conversation__in=conversation_ids)
    mark(theirs.filter(Q(charge__in=charge_ids) | Q(charge=None)))
