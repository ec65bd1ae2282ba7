"""The Messages API's `usage`, checked, and read as the token counts that are billed."""

from typing import Annotated, Any, NamedTuple, Self

from pydantic import BaseModel, ConfigDict, Field, ValidationError, model_validator

from ctxkit.errors import Refused

MAX_TOKENS = 10**10
# These are billed, yet missing from the top-level counts.
EXTRA_ITERATIONS = {"compaction": "compaction", "advisor_message": "advisor"}

Count = Annotated[int, Field(ge=0, le=MAX_TOKENS)]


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
    web_search_requests: Annotated[int, Field(ge=0, le=10**6)] | None = None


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


class Usage(Counts):
    iterations: Annotated[list[Iteration], Field(max_length=1000)] | None = None
    server_tool_use: ServerToolUse | None = None
    service_tier: str | None = None
    speed: str | None = None
    inference_geo: str | None = None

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

    def parts(self) -> list[Part]:
        extras = [
            Part(EXTRA_ITERATIONS[iteration.type], iteration.model, iteration.tokens())
            for iteration in self.iterations or []
            if iteration.type in EXTRA_ITERATIONS
        ]
        return [Part("reply", None, self.tokens()), *extras]

    def billed_tokens(self) -> Tokens:
        by_kind = zip(*(part.tokens for part in self.parts()), strict=True)
        return Tokens(*map(sum, by_kind))
