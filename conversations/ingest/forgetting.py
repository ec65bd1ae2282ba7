"""Flags a conversation whose bot dropped a fact and then missed it."""

from conversations.context import Entry, History, text_of
from conversations.context.forgetting import forgotten, requests_for_facts
from conversations.ingest.exchanges import Draft
from conversations.models import Conversation

MOST_READ = 400


def check(draft: Draft) -> None:
    exchange, request = draft.exchange, draft.request
    last, conversation = exchange.last, exchange.conversation
    if conversation.forgot or last is None or last.position < exchange.held_count:
        return
    requests = requests_for_facts(last.content, exchange.reply.content if exchange.reply else "")
    if not requests:
        return
    held = set(exchange.serials)
    earlier = conversation.messages.current().filter(position__lt=last.position)[:MOST_READ]
    dropped = History(Entry(each.role, each.body, each.tokens) for each in earlier if each.serial not in held)
    sent = "\n".join([text_of(request.system), *(text_of(said.content) for said in request.messages)])
    if fact := forgotten(dropped, sent, requests):
        exchange.forgot, conversation.forgot = fact.value[:255], True
        exchange.save(update_fields=["forgot"])
        Conversation.objects.filter(pk=conversation.pk).update(forgot=True)
