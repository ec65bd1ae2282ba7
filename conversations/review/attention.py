"""The overview's items for flags that nobody has resolved."""

from collections.abc import Iterator
from datetime import timedelta

from django.http import HttpRequest
from django.template.defaultfilters import pluralize
from django.urls import reverse
from django.utils import timezone

from conversations.models import Flag
from conversations.review import queue
from ctxkit.attention import AttentionItem
from ctxkit.templatetags.kit import truncatechars

MOST_SHOWN = 3
MANY_CHATS = 10


def open_flags(request: HttpRequest) -> Iterator[AttentionItem]:
    """The largest groups of the last day."""
    since = timezone.now() - timedelta(days=1)
    flags = Flag.objects.open().filter(created_at__gte=since, conversation__is_archived=False)
    for group in queue.groups(flags)[:MOST_SHOWN]:
        where = f"{group.apps} apps" if group.apps > 1 else truncatechars(group.app, 60)
        first = timezone.localtime(group.first)
        day = "" if first.date() == timezone.localdate() else " yesterday"
        yield AttentionItem(
            f"{group.headline} in {group.chats:,} chat{pluralize(group.chats)}",
            f"Since {first:%H:%M}{day}{where and f', in {where}'}.",
            "Review them" if group.chats > 1 else "Review it",
            reverse("review:next", query={"group": group.key, "days": 1}),
            "bad" if group.chats >= MANY_CHATS else "warn",
        )
