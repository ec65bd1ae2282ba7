"""Giving a stored reply the ids of its tool calls, which LiteLLM reports only in the next request."""

from uuid import UUID

from conversations.context.blocks import blocks_of, is_call
from conversations.formats.records import CallIn
from conversations.models import Message
from conversations.recording import digests, editing


def complete(conversation_id: UUID, record: CallIn) -> None:
    """Until then, each call has its tool's name as its id, and so no result."""
    replies = [each for each in record.request.messages if each.role == "assistant"] if record.request else []
    ids = [block.get("id") for reply in replies[-1:] for block in blocks_of(reply.content) if is_call(block)]
    if not ids:
        return
    digest = digests.of_message("assistant", replies[-1].content)
    message = Message.objects.current().filter(conversation=conversation_id, digest=digest).last()
    calls = list(filter(is_call, message.content_blocks or [])) if message else []
    if message and calls and all(call.get("id") == call.get("name") for call in calls):
        for call, call_id in zip(calls, ids, strict=False):
            call["id"] = call_id
        editing.rewrite(message)
