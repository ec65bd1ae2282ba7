"""The overview's warnings about what apps send."""

from collections.abc import Iterator

from django.http import HttpRequest
from django.urls import reverse
from django.utils import timezone

from conversations.arrivals import changes
from ctxkit.attention import AttentionItem
from ctxkit.templatetags.kit import number, percent, truncatechars


def changed_apps(request: HttpRequest) -> Iterator[AttentionItem]:
    silences, lost_labels = changes.find(timezone.now())
    for silence in silences:
        since = timezone.localtime(silence.since)
        yield AttentionItem(
            f"{_name(silence.app)} has fallen silent",
            f"Its last call was on {since:%A at %H:%M}. "
            f"About {number(silence.expected)} would usually have come since.",
            "See what arrived",
            _url(silence.app),
            "bad",
        )
    for lost in lost_labels:
        yield AttentionItem(
            f"{_name(lost.app)} is losing its labels",
            f"{percent(lost.share)} of its latest calls name no {lost.label}, "
            f"against {percent(lost.usual_share)} before.",
            "See how to fix it",
            _url(lost.app),
        )


def _name(app: str) -> str:
    return truncatechars(app, 60) or "The app with no name"


def _url(app: str) -> str:
    return reverse("apps:detail", args=[app], fragment="arrived")
