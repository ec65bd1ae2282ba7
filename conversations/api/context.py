"""The route that a bot calls before each turn."""

from typing import Annotated, Any
from uuid import UUID

from django.http import HttpRequest
from django.shortcuts import get_object_or_404
from ninja import Body, Field, Router, Schema
from pydantic import AfterValidator

from conversations import fetching
from conversations.context import Fate
from conversations.context.betas import betas_of, with_betas
from conversations.context.blocks import block_text, blocks_of, kind_of
from conversations.context.pauses import Lifetime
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
Beta = Annotated[str, Field(pattern=r"^[A-Za-z0-9._-]+$", max_length=100)]
MAX_BETAS = 50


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
    betas: list[Beta] = Field(
        default_factory=list,
        max_length=MAX_BETAS,
        description="The bot's own, which join those that the request needs in its header.",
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
    betas: list[str] = Field(description="Those in the request's `extra_headers`.")
    cache_ttl: Lifetime | None = Field(description="Of the cache entry for the messages, if there is one.")
    reasons: list[str] = Field(description="Why it is as it is, wherever the engine had a choice.")
    strategy: str
    token_budget: int | None


@router.post("/conversations/{id}/context", response=ContextOut)
def fetch_context(request: HttpRequest, id: UUID, body: Body[ContextIn] = AS_THE_POLICY_SAYS) -> ContextOut:
    """The next request for Claude. No model is called, but a summary or memory that is due is queued."""
    conversation = get_object_or_404(Conversation.objects.select_related("policy"), pk=id)
    if body.upto is None:  # A bot must not take an empty history for its customer's.
        usage_only.require_content(conversation)
    settings = body.applied_to(conversation.effective_policy)
    context = fetching.fetch(conversation, settings, upto=body.upto, message=body.message)
    arguments = with_betas(context.request, body.betas)
    return ContextOut(
        request=arguments,
        tokens=context.tokens,
        over_budget=context.over_budget,
        unsent_operator_text=context.unsent_operator_text,
        fates=context.fates,
        betas=betas_of(arguments),
        cache_ttl=context.lifetime,
        reasons=context.reasons,
        strategy=context.settings.strategy,
        token_budget=context.settings.token_budget,
    )
