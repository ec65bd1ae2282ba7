"""The share of each app's conversations that have each flag."""

from collections import defaultdict
from dataclasses import dataclass
from datetime import timedelta

from django.db.models import Count, Q
from django.utils import timezone

from conversations.models import Conversation, Flag
from conversations.models.flags import FlagKind

DAYS = 7


@dataclass(frozen=True)
class Rate:
    kind: FlagKind
    chats: int
    share: float


@dataclass(frozen=True)
class AppRates:
    app: str
    chats: int
    unchecked: int
    """Those of the chats whose flags are yet to be worked out."""
    rates: list[Rate]


def by_app(only: str | None = None) -> list[AppRates]:
    """Of the conversations that were active in the last `DAYS`. Resolved flags count too."""
    active = Conversation.objects.filter(last_updated__gte=timezone.now() - timedelta(days=DAYS))
    active = active if only is None else active.filter(app=only)
    flagged: dict[str, dict[str, int]] = defaultdict(dict)
    flags = Flag.objects.filter(conversation__in=active).values_list("conversation__app", "kind")
    for app, kind, chats in flags.annotate(Count("conversation", distinct=True)):
        flagged[app][kind] = chats

    def rates(app: str, total: int) -> list[Rate]:
        return [Rate(kind, (n := flagged[app].get(kind, 0)), n / total) for kind in FlagKind]

    due = Count("pk", filter=Q(unchecked_changes__gt=0))
    totals = active.values_list("app").annotate(chats=Count("pk"), due=due).order_by("-chats", "app")
    return [AppRates(app, total, unchecked, rates(app, total)) for app, total, unchecked in totals]
