"""Keeping a conversation's counters, positions and search entries right after edits outside the writer."""

from collections.abc import Collection, Iterable
from typing import Any
from uuid import UUID

from django.db.models import Count, OuterRef, Q, Subquery, Sum
from django.db.models.functions import Coalesce
from django.dispatch import receiver

from conversations import search
from conversations.context import count_content, has_secret, starts_turn, text_of
from conversations.models import Conversation, Exchange, Message
from conversations.recording import digests
from costs import ledger
from costs.models import Charge, Purpose
from costs.signals import charges_changed


def relabel(conversation: Conversation, changed: list[str] | None) -> None:
    """Save a new conversation, or the columns that changed. Its charges follow its user and app."""
    with ledger.locked():
        conversation.save(update_fields=changed)
        if changed is None:
            search.index([], [conversation])
            return
        search.retitle(conversation)
        moved: dict[str, str] = {
            name: getattr(conversation, name) for name in ("user_id", "app") if name in changed
        }
        charges = list(Charge.objects.filter(conversation_id=conversation.pk)) if moved else []
        for charge in charges:
            vars(charge).update(moved)
        ledger.amend(charges)


def rewrite(message: Message) -> None:
    """Save an edited message. Where it has blocks, its text follows from them."""
    message.content = text_of(message.body)
    message.tokens = count_content(message.body)
    message.digest = digests.of_message(message.role, message.body)
    with ledger.locked():
        message.save()
        refresh(message.conversation)


def refresh(conversation: Conversation) -> None:
    with ledger.locked():
        moved, turns, count, tokens, secret = [], 0, 0, 0, False
        for position, message in enumerate(conversation.messages.current().iterator()):
            turns += starts_turn(message.role, message.body)
            count += 1
            tokens += message.tokens
            secret = secret or has_secret(message.content)
            if (message.position, message.turn) != (position, max(turns, 1)):
                moved.append(Message(pk=message.pk, position=position, turn=max(turns, 1)))
        Message.objects.bulk_update(moved, ["position", "turn"], 200)
        for column in ("last", "reply"):
            conversation.exchanges.exclude(**{f"{column}__in": conversation.messages.all()}).update(
                **{column: None}
            )
        failed = conversation.exchanges.filter(error__isnull=False).count()
        Conversation.objects.filter(pk=conversation.pk).update(
            message_count=count, token_count=tokens, has_secret=secret, failed_calls=failed
        )
        conversation.revise()
        search.reindex(conversation)


def discard_calls(exchanges: Iterable[Exchange]) -> None:
    """Delete calls that were filed under the wrong conversation, and it too if it had no others."""
    for exchange in exchanges:
        exchange.delete()
        Conversation.objects.filter(pk=exchange.conversation_id, exchanges=None).delete()


@receiver(charges_changed)
def recount_costs(conversation_ids: Collection[UUID], **signal: Any) -> None:
    charges = Charge.objects.filter(conversation_id=OuterRef("pk"), purpose=Purpose.CHAT).values(
        "conversation_id"
    )
    unpriced = charges.annotate(count=Count("pk", filter=Q(cost_nanos=None))).values("count")
    Conversation.objects.filter(pk__in=conversation_ids).update(
        cost_nanos=Subquery(charges.annotate(total=Sum("cost_nanos")).values("total")),
        unpriced_calls=Coalesce(Subquery(unpriced), 0),
    )
