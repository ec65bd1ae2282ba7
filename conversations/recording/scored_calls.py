"""Finding the call that a tracer's score is for."""

from collections.abc import Collection
from datetime import timedelta
from typing import NamedTuple

from django.db.models import Q
from django.utils import timezone

from conversations.formats.feedback import SESSION_KEY
from conversations.formats.otlp.calls import SPAN_KEY
from conversations.models import Conversation, KeptSpan
from costs.models import Charge
from costs.models.charge import MAIN_AGENT

MOST_CALLS = 200  # Of a trace, the newest.
QUIET_AFTER = timedelta(minutes=1)


class Target(NamedTuple):
    conversation: Conversation
    response_id: str  # Empty: the latest reply.


def find(span_key: str, response_id: str = "", call_keys: Collection[str] = ()) -> Target | None:
    """The response, or else the span's own call, or else the last call of its trace."""
    if response_id:
        return _last_of(_named([response_id]))
    if span_key.startswith(SESSION_KEY):
        sessions = list(Conversation.objects.filter(session_id=span_key.removeprefix(SESSION_KEY))[:2])
        return Target(sessions[0], "") if len(sessions) == 1 else None  # Two users may have the same id.
    reported = KeptSpan.objects.filter(key=span_key, call_key__gt="").values_list("call_key", flat=True)
    own = _last_of(_named([span_key, *reported, *list(call_keys)[-MOST_CALLS:]]))
    return own or _last_of_trace(span_key)


def _last_of_trace(span_key: str) -> Target | None:
    trace = span_key.removeprefix(SPAN_KEY).rpartition(":")[0]
    if trace in ("", "langsmith"):  # The key of a LangSmith run does not name its trace.
        return None
    kept = KeptSpan.objects.filter(trace=trace)
    has_ended = kept.filter(Q(key=span_key) | Q(summary__parent_key="", summary__is_log=False)).exists()
    if not has_ended and kept.filter(created_at__gt=timezone.now() - QUIET_AFTER).exists():
        return None  # Its last call may be in the next batch.
    keys = kept.filter(call_key__gt="").order_by("-pk").values_list("call_key", flat=True)[:MOST_CALLS]
    start = f"{SPAN_KEY}{trace}:"
    bounds = start, f"{start}zzz"  # SQLite would use no index for `startswith` alone.
    by_key = Q(key__range=bounds, key__startswith=start)
    by_alias = Q(alias__gt="", alias__range=bounds, alias__startswith=start)
    return _last_of(Q(key__in=list(keys)) | by_key | by_alias)


def _named(keys: Collection[str]) -> Q:
    return Q(key__in=keys) | Q(alias__gt="", alias__in=keys)


def _last_of(which: Q) -> Target | None:
    """A call of the main thread comes before a side call, such as the title that followed it."""
    charges = Charge.objects.filter(which).exclude(conversation_id=None).order_by("-created_at", "-pk")
    found = list(charges.values_list("agent", "key", "conversation_id")[:MOST_CALLS])
    for _, key, pk in sorted(found, key=lambda row: row[0] != MAIN_AGENT)[:1]:
        if conversation := Conversation.objects.filter(pk=str(pk)).first():
            return Target(conversation, key)
    return None
