"""The built-in assistant's route."""

from uuid import UUID

from django.http import HttpRequest
from django.shortcuts import get_object_or_404
from ninja import Body, Field, Router, Schema

from conversations.api.context import NextMessage
from conversations.assistant import answering
from conversations.context import Block
from conversations.context.blocks import blocks_of, kind_of
from conversations.models import Conversation
from conversations.policies.schemas import SettingsIn
from ctxkit import money

router = Router(tags=["Assistant"])


class ChatIn(SettingsIn):
    message: NextMessage = Field(description="Text, or blocks such as images and tool results.")


class ChatOut(Schema):
    reply: str
    content: list[Block] = Field(description="The reply's blocks, tool calls included.")
    stop_reason: str
    input_tokens: int = Field(description="All prompt tokens, cached or not.")
    output_tokens: int
    cost_usd: str | None = Field(description="Null when the model has no price.")
    context_truncated: bool = Field(description="Some earlier message was not sent word for word.")


@router.post("/conversations/{id}/chat", response=ChatOut)
def chat(request: HttpRequest, id: UUID, chat: Body[ChatIn]) -> ChatOut:
    """Answer a message with Claude under the conversation's policy, and store both.

    No message is stored on 402 (a blocking budget is spent), 409 (no key is set) or 424 (the call failed).
    """
    conversation = get_object_or_404(Conversation, pk=id)
    answer = answering.answer(conversation, chat.message, chat.applied_to(conversation.effective_policy))
    blocks = blocks_of(answer.response.content)
    return ChatOut(
        reply="".join(block["text"] for block in blocks if kind_of(block) == "text"),
        content=list(blocks),
        stop_reason=answer.response.stop_reason,
        input_tokens=answer.charge.prompt_tokens,
        output_tokens=answer.charge.output_tokens,
        cost_usd=money.exact_or_none(answer.charge.cost_nanos),
        context_truncated=answer.context.is_truncated,
    )
