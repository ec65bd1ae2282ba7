"""Changes to stored conversations that come from an operator or a sync, and not from a call."""

from collections.abc import Collection, Iterable
from typing import Any
from uuid import UUID

from django.db.models import Count, F, OuterRef, Q, Subquery, Sum
from django.db.models.functions import Coalesce
from django.dispatch import receiver

from conversations import search
from conversations.context import has_secret, starts_turn
from conversations.models import Conversation, Exchange, Message, PromptUse
from conversations.recording import exchanges, failures, loading, store
from conversations.recording.match.messages import Incoming
from conversations.recording.writer import locked_conversation
from costs import ledger
from costs.models import Charge, Purpose
from costs.signals import charges_changed


def relabel(conversation: Conversation, changed: list[str] | None) -> None:
    """Save a new conversation, or the columns that changed. Its charges follow its user and app."""
    owners = Conversation.objects.filter(pk=conversation.pk).values_list("user_id", flat=True)
    with ledger.locked(conversation.user_id, *owners):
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
        if "app" in moved:
            failures.move_to_app(conversation.pk, conversation.app)


def rewrite(message: Message) -> None:
    """Save a message's new role and content. Where it has blocks, its text follows from them."""
    new = Incoming.of(message.role, message.body)
    message.content, message.tokens, message.digest, message.form = new.text, new.tokens, new.digest, new.form
    with locked_conversation(message.conversation_id) as conversation:
        draft = loading.open_whole(conversation, settle_old_calls=True)
        edited = ["role", "content", "content_blocks", "tokens", "digest", "form", "pinned", "metadata"]
        message.save(update_fields=edited)
        search.reindex_message(message)
        for stored in (each for each in draft.transcript.messages if each.id == message.pk):
            conversation.token_count += new.tokens - stored.tokens
            stored.tokens, stored.role = new.tokens, new.role
            draft.transcript.rewrite(stored, starts_turn=starts_turn(new.role, new.content))
        conversation.revision += 1
        conversation.has_secret = new.has_secret or (conversation.has_secret and holds_secret(conversation))
        store.save([draft])


def holds_secret(conversation: Conversation) -> bool:
    return any(map(has_secret, conversation.messages.values_list("content", flat=True).iterator()))


def delete_calls(calls: Iterable[Exchange]) -> None:
    """With the parts of their requests that no other call holds. Their charges and messages stay."""
    by_conversation: dict[UUID, list[int]] = {}
    for call in calls:
        by_conversation.setdefault(call.conversation_id, []).append(call.pk)
    for pk, chosen in by_conversation.items():
        with locked_conversation(pk) as conversation:
            failures.uncount(Exchange.objects.filter(pk__in=chosen))
            Exchange.objects.filter(pk__in=chosen).delete()
            Conversation.objects.filter(pk=pk).update(
                failed_calls=conversation.exchanges.filter(error__isnull=False).count(),
                forgot=conversation.exchanges.exclude(forgot="").exists(),
                unchecked_changes=F("unchecked_changes") + 1,
            )
            exchanges.delete_unused([pk])


def discard_calls(calls: Collection[Exchange]) -> None:
    """Delete calls that were filed under the wrong conversation, and it too if it had no others."""
    if calls:
        delete_calls(calls)
        emptied = Conversation.objects.filter(pk__in={call.conversation_id for call in calls}, exchanges=None)
        PromptUse.objects.release(PromptUse.objects.filter(conversation__in=emptied))
        emptied.delete()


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
