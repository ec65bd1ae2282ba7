"""Flags a conversation whose bot dropped a fact and then missed it."""

from django.db.models import F, Q

from conversations.context import Entry, History, text_of
from conversations.context.forgetting import forgotten, requests_for_facts
from conversations.models import Conversation, Exchange

MOST_READ = 300  # Dropped messages, from the start of the chat and again from just before the cut.
MOST_RECHECKED = 50


def check(exchange: Exchange) -> None:
    last, conversation = exchange.last, exchange.conversation
    if conversation.forgot or last is None or last.position < exchange.held_count:
        return
    requests = requests_for_facts(last.content, exchange.reply.content if exchange.reply else "")
    if not requests:
        return
    held, request = set(exchange.serials), exchange.request()
    ends = Q(position__lt=MOST_READ) | Q(position__gt=last.position - len(held) - MOST_READ)
    earlier = conversation.messages.current().filter(ends, position__lt=last.position)
    dropped = History(Entry(each.role, each.body, each.tokens) for each in earlier if each.serial not in held)
    sent = [request.get("system", ""), *(message["content"] for message in request["messages"])]
    if fact := forgotten(dropped, "\n".join(map(text_of, sent)), requests):
        exchange.forgot, conversation.forgot = fact.value[:255], True
        exchange.save(update_fields=["forgot"])
        Conversation.objects.filter(pk=conversation.pk).update(forgot=True)


def check_after(late: Exchange) -> None:
    """A call that arrives late may bring the fact that one of those after it missed."""
    if late.last is None or late.conversation.forgot:
        return
    calls = late.conversation.exchanges.filter(last__superseded=False, last__position__gte=F("held_count"))
    later = calls.filter(last__position__gt=late.last.position).select_related("last", "reply")
    for exchange in later.order_by("last__position")[:MOST_RECHECKED]:
        check(exchange)
