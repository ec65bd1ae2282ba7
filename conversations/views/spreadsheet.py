"""The conversation list's matches as CSV, one row each."""

import json
from collections.abc import Iterator, Sequence

from django.contrib.auth.decorators import permission_required
from django.http import HttpRequest, HttpResponseBase
from django.shortcuts import redirect
from django.urls import reverse
from django.utils import timezone

from conversations.filters import ConversationFilter, Conversations
from conversations.models.conversation import NEWEST_FIRST
from ctxkit import money
from ctxkit.spreadsheet import csv_response

COLUMNS = ["id", "user_id", "session_id", "app", "title", "model", "message_count", "unpriced_calls"]
BATCH = 500


@permission_required("conversations.view_conversation", raise_exception=True)
def export(request: HttpRequest) -> HttpResponseBase:
    filters = ConversationFilter(request.GET)
    if not filters.is_valid():
        return redirect(reverse("conversations:list", query=request.GET))  # It says what is wrong.
    return csv_response(f"conversations-{timezone.localdate()}.csv", _rows(filters.qs))


def _rows(conversations: Conversations) -> Iterator[Sequence[object]]:
    yield [*COLUMNS, "cost_usd", "last_updated", "tags"]
    rows = conversations.only(*COLUMNS, "cost_nanos", "last_updated").prefetch_related("tags")
    for conversation in rows.order_by(*NEWEST_FIRST).iterator(BATCH):
        yield [
            *(getattr(conversation, column) for column in COLUMNS),
            money.to_cell(conversation.cost_nanos),
            timezone.localtime(conversation.last_updated).isoformat(),
            json.dumps(conversation.tags.by_key(), ensure_ascii=False),
        ]
