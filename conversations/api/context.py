"""The route that a bot calls before each turn."""

from typing import Annotated, Any
from uuid import UUID

from django.http import HttpRequest
from django.shortcuts import get_object_or_404
from ninja import Body, Field, Router, Schema
from pydantic import AfterValidator

from conversations import fetching
from conversations.context import Context, Fate
from conversations.context.blocks import block_text, blocks_of, kind_of
from conversations.formats.records import Content
from conversations.models import Conversation
from conversations.policies.schemas import SettingsIn
from conversations.recording import usage_only

router = Router(tags=["Context"])


def _says_something(message: Content) -> Content:
    blocks = blocks_of(message)
    if not all(isinstance(block.get("type"), str) for block in blocks):
        raise ValueError("each block needs a type")
    if not any(kind_of(block) != "text" or block_text(block).strip() for block in blocks):
        raise ValueError("the message is empty")
    return message


NextMessage = Annotated[Content, AfterValidator(_says_something)]


class ContextIn(SettingsIn):
    upto: int | None = Field(
        None,
        ge=0,
        description="Use only the first N stored messages. Looking back starts no background work.",
    )
    message: NextMessage | None = Field(
        None,
        description="The next user message; it is not stored. Without it, the last stored one.",
    )


AS_THE_POLICY_SAYS = ContextIn.model_validate({})


class ContextOut(Schema):
    request: dict[str, Any] = Field(description="Arguments for `messages.create`.")
    tokens: int = Field(description="An estimate of the prompt as the model counts it.")
    over_budget: bool
    unsent_operator_text: list[str] = Field(
        description="What operators wrote that the budget had no room for."
    )
    fates: list[Fate] = Field(description="One for each stored message, in order.")
    strategy: str = Field(validation_alias="settings.strategy")
    token_budget: int | None = Field(validation_alias="settings.token_budget")


@router.post("/conversations/{id}/context", response=ContextOut)
def fetch_context(request: HttpRequest, id: UUID, body: Body[ContextIn] = AS_THE_POLICY_SAYS) -> Context:
    """The next request for Claude. No model is called, but a summary or memory that is due is queued."""
    conversation = get_object_or_404(Conversation.objects.select_related("policy"), pk=id)
    if body.upto is None:  # A bot must not take an empty history for its customer's.
        usage_only.require_content(conversation)
    settings = body.applied_to(conversation.effective_policy)
    return fetching.fetch(conversation, settings, upto=body.upto, message=body.message)
