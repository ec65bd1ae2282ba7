"""Flags a conversation whose bot dropped a fact and then missed it.

The writer marks a call with `needs_analysis` in its own transaction, and checks it after the commit. A sweep
checks those that a crash left.
"""

from collections.abc import Iterable
from typing import NamedTuple
from uuid import UUID

from django.db.models import F, Q

from conversations.context import Entry, History, starts_turn, text_of
from conversations.context.asking import requests_for_facts
from conversations.context.forgetting import answered_values, forgotten, retyped
from conversations.models import Conversation, Exchange, Message
from costs import ledger

MOST_READ = 300  # Dropped messages, from the start of the chat and again from just before the cut.
MOST_RECHECKED = 50
SWEPT_AT_ONCE = 200


class _Miss(NamedTuple):
    exchange: Exchange  # The call whose request lacked it.
    value: str


def has_cue(question: str, reply: str) -> bool:
    """Whether a call may reach for or repeat what was said before. Most do not, and need no check."""
    return bool(requests_for_facts(question, reply) or answered_values(question))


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
    misses = (_retyped_after(call) or _asked_for_in(call) for call in due if not conversation.forgot)
    miss = next(filter(None, misses), None)
    with ledger.locked(conversation.user_id):
        same = Conversation.objects.filter(pk=conversation.pk, revision=conversation.revision)
        if same.exists():
            Exchange.objects.filter(pk__in=[call.pk for call in due]).update(needs_analysis=False)
            if miss and same.filter(forgot=False).update(
                forgot=True, unchecked_changes=F("unchecked_changes") + 1
            ):
                Exchange.objects.filter(pk=miss.exchange.pk).update(forgot=miss.value[:255])


def _asked_for_in(exchange: Exchange) -> _Miss | None:
    last = _last_of_cut_request(exchange)
    reply = exchange.reply.content if exchange.reply else ""
    requests = requests_for_facts(last.content, reply) if last else []
    if not (last and requests):
        return None
    fact = forgotten(_dropped(exchange, last), f"{_sent(exchange)}\n{reply}", requests)
    return _Miss(exchange, fact.value) if fact else None


def _retyped_after(exchange: Exchange) -> _Miss | None:
    """The miss of the call before, if this one's newest message gives again what that call lacked."""
    answer = exchange.last
    if not exchange.is_main or answer is None or not starts_turn(answer.role, answer.body):
        return None
    if not answered_values(answer.content):
        return None
    calls = exchange.conversation.exchanges.main().select_related("last", "reply")
    before = calls.filter(reply__position=answer.position - 1, reply__superseded=False).first()
    last = before and _last_of_cut_request(before)
    if not (before and before.reply and last):
        return None
    fact = retyped(_dropped(before, last), _sent(before), before.reply.content, answer.content)
    return _Miss(before, fact.value) if fact else None


def _last_of_cut_request(exchange: Exchange) -> Message | None:
    """The newest message of a main call that lacked an earlier one."""
    last = exchange.last
    return last if exchange.is_main and last and last.position >= exchange.held_count else None


def _dropped(exchange: Exchange, last: Message) -> History:
    held = set(exchange.serials)
    ends = Q(position__lt=MOST_READ) | Q(position__gt=last.position - len(held) - MOST_READ)
    earlier = exchange.conversation.messages.current().filter(ends, position__lt=last.position)
    return History(Entry(each.role, each.body, each.tokens) for each in earlier if each.serial not in held)


def _sent(exchange: Exchange) -> str:
    request = exchange.request()
    parts = [request.get("system", ""), *(message["content"] for message in request["messages"])]
    return "\n".join(map(text_of, parts))
