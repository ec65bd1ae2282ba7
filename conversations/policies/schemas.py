"""Context settings as the API takes them."""

from dataclasses import replace
from typing import Annotated, Literal

from ninja import Field, Schema
from pydantic import AfterValidator

from conversations.context import STRATEGIES, Settings
from conversations.context.source import CacheTtl
from conversations.models import Policy
from conversations.models.policy import MAX_SETTING


def _known(strategy: str) -> str:
    if strategy not in STRATEGIES:
        raise ValueError(f"there is no strategy {strategy!r}; choose from {', '.join(STRATEGIES)}")
    return strategy


StrategyName = Annotated[str, AfterValidator(_known), Field(json_schema_extra={"enum": list(STRATEGIES)})]
Amount = Annotated[int, Field(ge=1, le=MAX_SETTING)]


class SettingsIn(Schema):
    strategy: StrategyName | None = Field(
        None,
        description="Starts from that strategy's defaults. Without it, the conversation's policy applies.",
    )
    token_budget: Amount | None = None
    max_turns: Amount | None = None
    max_messages: Amount | None = None
    cache: bool | None = Field(None, description="Add prompt cache markers.")
    cache_ttl: CacheTtl | None = Field(
        None, description="How long cache entries last. It turns `cache` on, unless that is given."
    )
    user_memory: bool | None = Field(None, description="Draw on the user's other conversations in this app.")
    placement: Literal["system", "messages"] | None = Field(None, description="Where summary and memory go.")
    max_tokens: Amount | None = Field(
        None,
        description="Of the reply. Default: the policy's, or 1,024, or from Claude 5 on 16,000.",
    )

    def applied_to(self, policy: Policy) -> Settings:
        base = policy.settings_for(self.strategy) if self.strategy else policy.settings()
        if self.cache_ttl:
            base = replace(base, cache=True)
        if self.max_turns or self.max_messages:  # Two ways to say one thing, so either replaces both.
            base = replace(base, max_turns=None, max_messages=None)
        return replace(base, **self.model_dump(include=set(SettingsIn.model_fields), exclude_none=True))
