"""The Summary tab, which the summary, memory and fact views all render."""

from typing import Any
from uuid import UUID

from django.contrib import messages
from django.http import HttpRequest, HttpResponse
from django.shortcuts import redirect, render
from django.urls import reverse

from conversations import claude
from conversations.context import Corrections, build, has_secret, mask
from conversations.corrections import with_corrected_text
from conversations.models import Conversation, MemoryItem
from conversations.sources import source_of
from conversations.summaries import estimates, review, rolling, triggers
from conversations.summaries.fact_rows import fact_rows
from conversations.summaries.forms import FactForm
from conversations.summaries.memory import extraction
from ctxkit.paging import page_of

READ = "conversations.view_conversation"

VERSIONS_A_PAGE = 10
FACTS_SHOWN = 30
MAX_FACTS_SHOWN = 1000
ITEMS_SHOWN = 300


def render_tab(
    request: HttpRequest, conversation: Conversation, status: int = 200, **extra: Any
) -> HttpResponse:
    policy = conversation.effective_policy
    asked = request.GET.get("facts", "")[:9]
    limit = min(int(asked), MAX_FACTS_SHOWN) if asked.isdecimal() else FACTS_SHOWN
    with source_of(conversation) as source:
        next_turn = build(source, conversation.context_settings())
        corrections = Corrections.of(source.corrections)
        found = fact_rows(conversation, source.history, corrections, limit, also=extra.get("open_value", ""))
    added = conversation.facts.order_by("pk")
    context = {
        "conversation": conversation,
        "policy": policy,
        "uses_claude": claude.available(conversation),
        "missing_price": triggers.summary_model_lacks_price(conversation),
        "next_turn": next_turn,
        "found_facts": found,
        "added_facts": [(fact, corrections.apply(fact.text, [fact.text])) for fact in added],
        "more_facts": limit * 4 if len(found) >= limit and limit < MAX_FACTS_SHOWN else None,
        "fact_form": FactForm(prefix="fact"),
        **_summary(request, conversation),
        **_memory(conversation, corrections),
        **extra,
    }
    return render(request, "summaries/index.html", context, status=status)


def back_to(pk: UUID, section: str) -> HttpResponse:
    return redirect(reverse("summaries:index", args=[pk], fragment=section))


def offer_as_fact(request: HttpRequest, conversation: Conversation, draft: str) -> HttpResponse:
    """Keep the draft of an edit whose subject no longer exists."""
    messages.warning(
        request, "Not saved: that was removed while you were editing. Your text is in “Add a fact”."
    )
    return render_tab(request, conversation, 409, fact_form=FactForm(prefix="fact", initial={"text": draft}))


def without_secrets(request: HttpRequest, text: str) -> str:
    if has_secret(text):
        messages.warning(request, "That held a password, key or card number, so it was saved with it masked.")
    return mask(text)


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


def _memory(conversation: Conversation, corrections: Corrections) -> dict[str, Any]:
    items = list(conversation.memory.cited().filter(is_deleted=False).reverse()[:ITEMS_SHOWN])[::-1]
    current = with_corrected_text((item for item in items if item.is_current), corrections)
    return {
        "memory": sorted(current, key=MemoryItem.by_kind),
        "ended": [item for item in items if not item.is_current and not item.is_denial],
        "memory_is_cut": len(items) == ITEMS_SHOWN,
        "unread": len(extraction.unread(conversation)),
        "memory_job": extraction.extract.latest(conversation.pk),
    }
