"""The Summary tab, which the summary, memory and fact views all render."""

from typing import Any

from django.http import HttpRequest, HttpResponse
from django.shortcuts import render

from conversations import claude
from conversations.context import build, key_facts
from conversations.models import Conversation, MemoryItem
from conversations.sources import source_of
from conversations.summaries import estimates, review, rolling
from conversations.summaries.forms import FactForm
from conversations.summaries.memory import extraction
from ctxkit.paging import page_of

READ = "conversations.view_conversation"

VERSIONS_A_PAGE = 10
FACTS_SHOWN = 30
ITEMS_SHOWN = 300


def render_tab(
    request: HttpRequest, conversation: Conversation, status: int = 200, **extra: Any
) -> HttpResponse:
    policy = conversation.effective_policy
    with source_of(conversation) as source:
        next_turn = build(source, policy.settings())
        found = key_facts(source.history, limit=FACTS_SHOWN)
    context = {
        "conversation": conversation,
        "policy": policy,
        "uses_claude": claude.available(conversation),
        "next_turn": next_turn,
        "found_facts": found,
        "added_facts": conversation.facts.order_by("pk"),
        "fact_form": FactForm(prefix="fact"),
        **_summary(request, conversation),
        **_memory(conversation),
        **extra,
    }
    return render(request, "summaries/index.html", context, status=status)


def _summary(request: HttpRequest, conversation: Conversation) -> dict[str, Any]:
    versions = conversation.summaries.newest_first()
    page = page_of(versions, request.GET.get("cursor"), VERSIONS_A_PAGE)
    reviews = review.reviews(conversation, [*versions[:1], *page.items])
    return {
        "current": reviews[0] if reviews else None,
        "versions": reviews[1:],
        "older": page.next,
        "estimate": estimates.estimate(conversation),
        "summary_job": rolling.roll.latest(conversation.pk),
    }


def _memory(conversation: Conversation) -> dict[str, Any]:
    items = list(conversation.memory.cited().filter(is_deleted=False).reverse()[:ITEMS_SHOWN])[::-1]
    current = [item for item in items if item.is_current]
    return {
        "memory": sorted(current, key=MemoryItem.by_kind),
        "ended": [item for item in items if not item.is_current],
        "memory_is_cut": len(items) == ITEMS_SHOWN,
        "unread": len(extraction.unread(conversation)),
        "memory_job": extraction.extract.latest(conversation.pk),
    }
