"""What is kept for hours of a user's traces, in no conversation. It is exported for reading only."""

from typing import Any

from django.db.models import Q, QuerySet, Value
from django.db.models.functions import Concat, Substr

from conversations.formats.feedback import SESSION_KEY
from conversations.formats.otlp.calls import SPAN_KEY
from conversations.formats.records import UNKNOWN_USER
from conversations.models import Conversation, Feedback, KeptSpan
from costs.models import Charge

KEY = "recent_traces"
NOT_IMPORTED = (
    "What is kept for a few hours of a user's traces is in an export for reading, and was left out."
)
TRACE_ID_LENGTH = 32


def export(user_id: str) -> dict[str, Any] | None:
    named = KeptSpan.objects.of_user(user_id)
    # Where a trace has served several users, what names nobody may be someone else's.
    is_shared = Q(trace__in=named.exclude(user_id__in=[user_id, "", UNKNOWN_USER]).values("trace"))
    spans = named.filter(Q(user_id=user_id) | ~is_shared)
    scores = waiting_scores(user_id, named.exclude(is_shared))
    rows = {
        "spans": list(spans.order_by("pk").values("key", "summary", "filed", "events", "created_at")),
        "scores": list(scores.order_by("pk").values("span_key", "name", "score", "comment", "created_at")),
    }
    return {"user_id": user_id, "ctxadmin": {KEY: rows}} if any(rows.values()) else None


def waiting_scores(user_id: str, spans: QuerySet[KeptSpan]) -> QuerySet[Feedback]:
    """Those that are for these spans' traces, or for one of the user's calls or sessions."""
    sessions = Conversation.objects.filter(user_id=user_id, session_id__isnull=False)
    waiting = Feedback.objects.filter(conversation=None)
    return waiting.alias(trace=Substr("span_key", len(SPAN_KEY) + 1, TRACE_ID_LENGTH)).filter(
        Q(trace__in=spans.values("trace"))
        | Q(response_id__in=Charge.objects.filter(user_id=user_id).values("key"))
        | Q(span_key__in=sessions.values_list(Concat(Value(SESSION_KEY), "session_id")))
    )
