"""The Messages API's `usage`, checked, and read as the token counts that are billed.

Every provider's usage is stored in this form. `Usage` has a few more fields, for what it cannot say.
"""

from itertools import chain, groupby, repeat
from typing import Annotated, Any, Literal, NamedTuple, Self

from pydantic import BaseModel, ConfigDict, Field, ValidationError, model_validator

from ctxkit.errors import Refused

MAX_TOKENS = 10**10
# These are billed, yet missing from the top-level counts.
EXTRA_ITERATIONS = {
    "compaction": "compaction",
    "advisor_message": "advisor",
    "image_generation": "image generation",
}
# A refusal before any output is free in every other category.
BILLED_REFUSALS = ("bio", "frontier_llm", "reasoning_extraction")

Count = Annotated[int, Field(ge=0, le=MAX_TOKENS)]
Requests = Annotated[int, Field(ge=0, le=10**6)]
TokenType = Literal["audio", "image", "video", "12-hour cache"]


class Tokens(NamedTuple):
    input: int
    output: int
    cache_read: int
    cache_write_5m: int
    cache_write_1h: int

    @property
    def prompt(self) -> int:
        return sum(self) - self.output


class ExtraAllowed(BaseModel):
    """The API keeps adding keys. `model_dump(exclude_unset=True)` gives back what arrived."""

    model_config = ConfigDict(extra="allow")


class CacheCreation(ExtraAllowed):
    ephemeral_5m_input_tokens: Count | None = None
    ephemeral_1h_input_tokens: Count | None = None


class ServerToolUse(ExtraAllowed):
    web_search_requests: Requests | None = None
    file_search_requests: Requests | None = None


class Counts(ExtraAllowed):
    input_tokens: Count | None = None
    output_tokens: Count | None = None
    cache_read_input_tokens: Count | None = None
    cache_creation_input_tokens: Count | None = None
    cache_creation: CacheCreation | None = None

    def tokens(self) -> Tokens:
        """Cache writes that the split does not account for are 5-minute writes."""
        short = long = 0
        if split := self.cache_creation:
            short, long = split.ephemeral_5m_input_tokens or 0, split.ephemeral_1h_input_tokens or 0
        return Tokens(
            input=self.input_tokens or 0,
            output=self.output_tokens or 0,
            cache_read=self.cache_read_input_tokens or 0,
            cache_write_5m=max(short, (self.cache_creation_input_tokens or 0) - long),
            cache_write_1h=long,
        )


class Iteration(Counts):
    type: str | None = None
    model: Annotated[str, Field(max_length=255)] | None = None


class Part(NamedTuple):
    """Tokens that are priced together. With no `model`, they are priced as the call's model."""

    name: str
    model: str | None
    tokens: Tokens
    is_free: bool = False


class EarlyRefusal(BaseModel):
    category: str | None = None


class Usage(Counts):
    iterations: Annotated[list[Iteration], Field(max_length=1000)] | None = None
    server_tool_use: ServerToolUse | None = None
    service_tier: str | None = None
    speed: str | None = None
    inference_geo: str | None = None
    by_token_type: dict[TokenType, Counts] | None = None
    """Those of the top-level tokens that may have a rate of their own."""
    early_refusal: EarlyRefusal | None = None
    """Claude refused before any output."""
    fallback_categories: list[str | None] | None = None
    """Why each attempt before a server-side fallback was declined."""

    @model_validator(mode="after")
    def _is_plausible(self) -> Self:
        if self.input_tokens is None and self.output_tokens is None:
            raise ValueError("usage has neither input_tokens nor output_tokens")
        if self.iterations and (total := sum(self.billed_tokens())) > MAX_TOKENS:
            raise ValueError(f"usage counts {total:,} tokens; the limit is {MAX_TOKENS:,}")
        return self

    @classmethod
    def read(cls, raw: dict[str, Any]) -> Self:
        try:
            return cls.model_validate(raw)
        except ValidationError as error:
            first = error.errors()[0]
            place = ".".join(["usage", *map(str, first["loc"])])
            raise Refused(f"{place}: {first['msg']}.") from None

    @property
    def web_searches(self) -> int:
        return (self.server_tool_use and self.server_tool_use.web_search_requests) or 0

    @property
    def file_searches(self) -> int:
        return (self.server_tool_use and self.server_tool_use.file_search_requests) or 0

    def parts(self) -> list[Part]:
        """The reply comes first."""
        is_free = self.early_refusal is not None and self.early_refusal.category not in BILLED_REFUSALS
        reply = Part("reply", None, self.tokens(), is_free)
        if not self.iterations:
            return [reply]
        extras = [
            Part(EXTRA_ITERATIONS[iteration.type], iteration.model, iteration.tokens())
            for iteration in self.iterations
            if iteration.type in EXTRA_ITERATIONS
        ]
        passes = [each for each in self.iterations if each.type in ("message", "fallback_message")]
        if passes and passes[-1].type == "fallback_message":
            return [reply._replace(model=passes[-1].model), *self._declined(passes), *extras]
        return [reply, *extras]

    def billed_tokens(self) -> Tokens:
        by_kind = zip(*(part.tokens for part in self.parts()), strict=True)
        return Tokens(*map(sum, by_kind))

    def _declined(self, passes: list[Iteration]) -> list[Part]:
        """The attempts before a fallback. The top-level counts hold only the last, with its tool loop."""
        *earlier, last = passes
        if last.tokens().prompt < self.tokens().prompt:
            while earlier and earlier[-1].model in (last.model, None):
                earlier.pop()
        categories = chain(self.fallback_categories or [], repeat(None))
        parts = []
        for model, group in groupby(earlier, lambda each: each.model):
            attempt = [each.tokens() for each in group]
            is_free = next(categories) not in BILLED_REFUSALS and not any(each.output for each in attempt)
            parts += [Part("declined", model, tokens, is_free) for tokens in attempt]
        return parts
