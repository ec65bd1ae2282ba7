"""Flags a conversation whose bot dropped a fact and then missed it.

The writer marks a call with `needs_analysis` in its own transaction, and checks it after the commit. A sweep
checks those that a crash left.
"""

from collections.abc import Iterable
from uuid import UUID

from django.db.models import F, Q

from conversations.context import Entry, History, text_of
from conversations.context.forgetting import forgotten, requests_for_facts
from conversations.models import Conversation, Exchange
from costs import ledger

MOST_READ = 300  # Dropped messages, from the start of the chat and again from just before the cut.
MOST_RECHECKED = 50
SWEPT_AT_ONCE = 200


def has_cue(question: str, reply: str) -> bool:
    """Whether a call reaches for something that was said before. Most do not, and need no check."""
    return bool(requests_for_facts(question, reply))


def mark_due(conversation: Conversation, *, after: int = -1) -> int:
    """Mark the first main calls past that position whose requests lacked a message, and return how many."""
    cut = conversation.exchanges.main().filter(last__superseded=False, last__position__gte=F("held_count"))
    later = cut.filter(last__position__gt=after).order_by("last__position").values_list("pk", flat=True)
    return Exchange.objects.filter(pk__in=list(later[:MOST_RECHECKED])).update(needs_analysis=True)


def reset(conversation: Conversation) -> None:
    """Take the flag back, after a change to the transcript. The calls that raised it are checked again."""
    conversation.exchanges.exclude(forgot="").update(forgot="", needs_analysis=True)
    Conversation.objects.filter(pk=conversation.pk).update(forgot=False)
    mark_due(conversation)


def check_due(conversation_ids: Iterable[UUID]) -> None:
    for pk in conversation_ids:
        if conversation := Conversation.objects.filter(pk=pk).first():
            _check(conversation)


def sweep() -> None:
    due = Exchange.objects.filter(needs_analysis=True).values_list("conversation", flat=True)
    check_due(set(due[:SWEPT_AT_ONCE]))


def _check(conversation: Conversation) -> None:
    """The text is read without the lock, so the result counts only if the transcript is still the same."""
    due = list(conversation.exchanges.filter(needs_analysis=True).select_related("last", "reply").in_order())
    if not due:
        return
    misses = ((call, fact) for call in due if not conversation.forgot and (fact := _missed_fact(call)))
    miss = next(misses, None)
    with ledger.locked(conversation.user_id):
        same = Conversation.objects.filter(pk=conversation.pk, revision=conversation.revision)
        if same.exists():
            Exchange.objects.filter(pk__in=[call.pk for call in due]).update(needs_analysis=False)
            if miss and same.filter(forgot=False).update(
                forgot=True, unchecked_changes=F("unchecked_changes") + 1
            ):
                Exchange.objects.filter(pk=miss[0].pk).update(forgot=miss[1][:255])


def _missed_fact(exchange: Exchange) -> str | None:
    last = exchange.last
    if not exchange.is_main or last is None or last.position < exchange.held_count:
        return None
    requests = requests_for_facts(last.content, exchange.reply.content if exchange.reply else "")
    if not requests:
        return None
    held, request = set(exchange.serials), exchange.request()
    ends = Q(position__lt=MOST_READ) | Q(position__gt=last.position - len(held) - MOST_READ)
    earlier = exchange.conversation.messages.current().filter(ends, position__lt=last.position)
    dropped = History(Entry(each.role, each.body, each.tokens) for each in earlier if each.serial not in held)
    sent = [request.get("system", ""), *(message["content"] for message in request["messages"])]
    fact = forgotten(dropped, "\n".join(map(text_of, sent)), requests)
    return fact.value if fact else None
