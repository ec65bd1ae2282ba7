"""What `auto` needs from outside a conversation: the model's cache rates, and the pauses of earlier chats."""

from datetime import datetime
from itertools import groupby
from typing import Any

from django.db.models import QuerySet

from conversations.context.pauses import CacheRates, Pauses, UsualPauses
from conversations.formats.records import UNKNOWN_USER
from conversations.models import Conversation, Message
from costs.pricing import PriceList

CONVERSATIONS_READ = 20
MESSAGES_READ = 60  # Of each.
LEAST_CALLS = 5
PRICED_TOKENS = 10_000


def cache_rates(model: str, at: datetime) -> CacheRates:
    """The usual multiples, where the model has no price."""
    prices, written = PriceList.load(), {"cache_creation_input_tokens": PRICED_TOKENS}
    usages: list[dict[str, Any]] = [
        {"input_tokens": PRICED_TOKENS},
        {"cache_read_input_tokens": PRICED_TOKENS},
        written,
        written | {"cache_creation": {"ephemeral_1h_input_tokens": PRICED_TOKENS}},
    ]
    plain, *cached = (prices.cost_of(model, {"input_tokens": 0} | usage, at) for usage in usages)
    if not plain or None in cached:
        return CacheRates()
    return CacheRates(*((nanos or 0) / plain for nanos in cached))


def usual_pauses(conversation: Conversation, before: datetime) -> UsualPauses | None:
    """The user's in this app, or else the app's. Conversations with no app label may be of different bots."""
    others = Conversation.objects.filter(app=conversation.app, is_sample=conversation.is_sample)
    others = others.exclude(pk=conversation.pk)
    if conversation.user_id != UNKNOWN_USER:
        own = _pauses_in(others.filter(user_id=conversation.user_id, created_at__lt=before), before)
        if own.calls >= LEAST_CALLS:
            return UsualPauses("user", own)
    if (
        conversation.app
        and (everyones := _pauses_in(others.filter(last_updated__lt=before), before)).calls >= LEAST_CALLS
    ):
        return UsualPauses("app", everyones)
    return None


def _pauses_in(conversations: QuerySet[Conversation], before: datetime) -> Pauses:
    newest = conversations.order_by("-last_updated", "-id").values("pk")[:CONVERSATIONS_READ]
    said = Message.objects.current().filter(
        conversation__in=newest, role=Message.Role.USER, position__lt=MESSAGES_READ, created_at__lt=before
    )
    rows = said.order_by("conversation", "position").values_list("conversation", "created_at")
    times = ([at for _, at in group] for _, group in groupby(rows, lambda row: row[0]))
    # Messages that were imported without times all have the same one, which says nothing of pauses.
    return Pauses.between(each for each in times if len(each) == 1 or each[0] != each[-1])
