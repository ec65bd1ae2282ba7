"""What the writer takes. Every route and reader validates its input into one of these records."""

from datetime import datetime
from itertools import takewhile
from typing import Annotated, Any, Literal, Self
from uuid import UUID

from pydantic import (
    AfterValidator,
    AliasChoices,
    BaseModel,
    BeforeValidator,
    ConfigDict,
    Field,
    StringConstraints,
    model_validator,
)
from pydantic.json_schema import SkipJsonSchema, WithJsonSchema

from conversations.context import Block, text_of
from conversations.formats import openai, providers, tags
from conversations.formats.providers import anthropic, errors
from costs.usage import Usage
from ctxkit.inputs import MAX_ID_LENGTH, Identifier, Label

MAX_MESSAGES = 100_000
UNKNOWN_USER = "unknown"
REBUILT_FROM = "rebuilt_from"  # Marks usage that was put together from a span's counts.
YEARS = range(1970, 3000)

_TAGS_SCHEMA = {
    "description": "An object, or a list of `key:value` strings or bare words.",
    "anyOf": [{"type": "object"}, {"type": "array", "items": {"type": "string"}}],
}
_NO_MODEL = (
    "the response names no model. Send the request too, or add `model` to the call: "
    "the `modelId` for Bedrock, or the model in the URL for Gemini"
)
_REQUEST_ID = "The response's `request-id` header. Claude Code's telemetry names a call by that alone."
_NO_ID = "The response has no id, so sending it again would charge it again. Give the call a `key`."


def _aware(time: datetime) -> datetime:
    """A time with no zone is in the process's own, which Django sets to CTXADMIN_TIME_ZONE."""
    if time.year not in YEARS:
        raise ValueError(f"the year must be from {YEARS[0]} to {YEARS[-1]}, not {time.year}")
    return time if time.tzinfo else time.astimezone()


def _valid_usage(usage: dict[str, Any]) -> dict[str, Any]:
    Usage.model_validate(usage)
    return usage


def _plain_text(prompt: Any) -> Any:
    return (
        text_of(prompt) if isinstance(prompt, list) and all(isinstance(b, dict) for b in prompt) else prompt
    )


Role = Literal["user", "assistant", "system"]
Count = Annotated[int, Field(ge=0, lt=2**31)]
Milliseconds = Annotated[float, Field(ge=0, lt=2**31 - 1)]
Time = Annotated[datetime, AfterValidator(_aware)]
RawUsage = Annotated[dict[str, Any], BeforeValidator(providers.convert_usage), AfterValidator(_valid_usage)]
# A list stops at its first fault: a report on each of millions of bad items would take gigabytes.
Content = str | Annotated[list[Block], Field(fail_fast=True)]
Tools = Annotated[list[Block], Field(fail_fast=True), BeforeValidator(openai.convert_tools)]
_MESSAGE_LIMIT = Field(max_length=MAX_MESSAGES, fail_fast=True)
_MessageList = (_MESSAGE_LIMIT, BeforeValidator(openai.convert_messages))


class Record(BaseModel):
    """Unknown keys are no error, a null is the same as leaving the key out, and an id may be a number."""

    model_config = ConfigDict(coerce_numbers_to_str=True)

    @model_validator(mode="before")
    @classmethod
    def _without_nulls(cls, fields: Any) -> Any:
        if not isinstance(fields, dict):
            return fields
        return {name: value for name, value in fields.items() if value is not None}


class Tagged(Record):
    tags: Annotated[dict[str, str], WithJsonSchema(_TAGS_SCHEMA)] = Field(default_factory=dict)
    warnings: SkipJsonSchema[list[str]] = Field(default_factory=list)
    """What was lost in reading the record, for the answer to report."""

    @model_validator(mode="before")
    @classmethod
    def _read(cls, fields: Any) -> Any:
        if not isinstance(fields, dict):
            return fields
        fields = cls._convert({**fields, "warnings": []})
        if "tags" in fields:
            fields["tags"], lost = tags.read(fields["tags"])
            fields["warnings"] += lost
        return fields

    @classmethod
    def _convert(cls, fields: dict[str, Any]) -> dict[str, Any]:
        return fields


class ChatMessage(BaseModel):
    """A message as a request holds it. Keys not named here are kept as they came."""

    model_config = ConfigDict(extra="allow")

    role: Role
    content: Content


class MessageIn(Record, ChatMessage):
    model_config = ConfigDict(extra="ignore")

    id: str | UUID | None = Field(None, description="A UUID is kept as the message's id, if it is free.")
    created_at: Time | None = None
    model: Label = Field("", validation_alias=AliasChoices("model", "model_used"))
    usage: RawUsage | None = Field(None, description="A message that carries usage makes a charge.")
    charge_key: Identifier | None = Field(None, description="The call's response id, so it is billed once.")
    provider_request_id: Label = Field("", description=_REQUEST_ID)
    partial: bool = Field(False, description="The stream broke off before its final usage.")
    input_tokens: Count | None = None
    output_tokens: Count | None = None
    metadata: dict[str, Any] = Field(default_factory=dict)
    pinned: bool = False
    stop_reason: SkipJsonSchema[Any] = Field(None, exclude=True)
    stop_details: SkipJsonSchema[Any] = Field(None, exclude=True)

    def note_refusals(self, default_model: str = "") -> None:
        """Add to the usage what decides whether a refusal or a declined attempt is billed."""
        if self.usage:
            self.usage = anthropic.billed_usage(
                self.usage, self.model or default_model, self.content, self.stop_reason, self.stop_details
            )


class MessagesIn(Record):
    messages: Annotated[list[MessageIn], *_MessageList]

    @model_validator(mode="after")
    def _note_refusals(self) -> Self:
        for message in self.messages:
            message.note_refusals()
        _share_final_usage(self.messages)
        return self


class ConversationIn(Tagged):
    id: str | UUID | None = Field(None, description="A UUID is kept. Another id stands in for `session_id`.")
    user_id: Identifier
    session_id: Label = ""
    app: Label = ""
    title: Annotated[str, StringConstraints(max_length=500)] = ""
    system_prompt: Annotated[str, BeforeValidator(_plain_text)] = Field(
        "", validation_alias=AliasChoices("system_prompt", "system")
    )
    model: Label = ""
    tools: Tools = Field(default_factory=list)
    metadata: dict[str, Any] = Field(default_factory=dict)
    created_at: Time | None = None
    last_updated: Time | None = None
    is_archived: bool = False
    is_sample: bool = Field(False, description="Sample data causes no mail and no paid call.")
    messages: Annotated[list[MessageIn], *_MessageList] = Field(default_factory=list)

    @model_validator(mode="after")
    def _prepare_charges(self) -> Self:
        for message in self.messages:
            message.note_refusals(self.model)
            # A message with a charge's key comes from an export, and names the model that was billed.
            if message.usage and message.model and not message.charge_key:
                message.model = anthropic.billed_model(self.model, message.model)
        _share_final_usage(self.messages)
        return self

    @model_validator(mode="after")
    def _normalise(self) -> Self:
        prompts = [text_of(message.content) for message in _leading_system(self.messages)]
        self.messages = self.messages[len(prompts) :]
        if self.system_prompt and self.system_prompt not in prompts:
            prompts.insert(0, self.system_prompt)
        self.system_prompt = "\n\n".join(prompts)
        if self.id and not as_uuid(self.id):
            self.session_id = self.session_id or str(self.id)[:MAX_ID_LENGTH]
        return self


class RequestIn(BaseModel):
    """The arguments of `messages.create`. Those not named here are kept as they came, nulls too."""

    model_config = ConfigDict(extra="allow", coerce_numbers_to_str=True)

    model: Label = ""
    system: Content = ""
    tools: Tools = Field(default_factory=list)
    messages: Annotated[
        list[ChatMessage], _MESSAGE_LIMIT, BeforeValidator(openai.convert_request_messages)
    ] = Field(default_factory=list)

    @model_validator(mode="before")
    @classmethod
    def _without_named_nulls(cls, fields: Any) -> Any:
        if not isinstance(fields, dict) or None not in fields.values():
            return fields
        return {
            name: value for name, value in fields.items() if value is not None or name not in cls.model_fields
        }

    @model_validator(mode="after")
    def _lift_system_prompt(self) -> Self:
        if not self.system and (prompts := _leading_system(self.messages)):
            self.system = "\n\n".join(text_of(prompt.content) for prompt in prompts)
            self.messages = self.messages[len(prompts) :]
        return self


class ResponseIn(Record):
    """A Messages API response."""

    id: Label = ""
    model: Label = ""
    content: Content = Field(default_factory=list)
    stop_reason: Annotated[str, StringConstraints(max_length=50)] = ""
    usage: RawUsage
    # An odd value in one of these must not cost the call its charge.
    stop_details: Any = None
    context_management: Any = None
    input_transformations: Any = None
    diagnostics: Any = None


class Failure(Record):
    """Why a call failed. It may come as text, or as the provider's own error body."""

    status: int | None = Field(None, ge=0, le=999)
    type: str = "error"
    message: str = ""

    @model_validator(mode="before")
    @classmethod
    def _unwrap(cls, error: Any) -> Any:
        return errors.read(error)


class GatewayNote(Record):
    """What the gateway did with a call."""

    outcome: Annotated[str, StringConstraints(max_length=20)] = ""
    trial: Count | None = None
    is_treated: bool = False
    follows_policy: bool = False
    policy: Count | None = None
    sent: RequestIn | None = None
    """What went upstream, where a policy chose other messages than the bot's."""
    rejection: str = ""
    own_model: Label = ""
    """The one that the bot asked for, where a spent budget chose a cheaper one."""


def _if_made_here(note: Any) -> GatewayNote | None:
    """A note can start paid work and sway a trial, so one that came as JSON is ignored."""
    return note if isinstance(note, GatewayNote) else None


class CallIn(Tagged):
    """One model call. Its request and response may be any provider's, and are kept in Anthropic's form."""

    user_id: Identifier
    session_id: Label = ""
    app: Label = ""
    request: RequestIn | None = Field(None, description="Without it, only the charge is recorded.")
    response: ResponseIn | None = None
    error: Failure | None = Field(None, description="In place of `response`, or beside a partial one.")
    partial: bool = Field(False, description="The stream broke off before its final usage.")
    key: Label = Field("", description="Tells a repeat from a new call when there is no response id.")
    alias: Label = Field("", description="The `key` under which another report of this call may come.")
    provider_request_id: Label = Field("", description=_REQUEST_ID)
    created_at: Time | None = None
    latency_ms: Milliseconds | None = None
    first_token_ms: Milliseconds | None = Field(None, description="How long a stream took to begin.")
    agent: Label = Field(
        "", description="`main` for the customer's thread, or a side call's name. Inferred when absent."
    )
    agent_name: Label = Field("", description="Names the agent, and leaves its role to be inferred.")
    requested_model: Label = Field(
        "",
        validation_alias=AliasChoices("model", "modelId"),
        description="The model that was asked for, where the request is left out or names none.",
    )
    provider: Label = Field("", description="Told by the bodies' format when absent.")
    is_embedding: SkipJsonSchema[bool] = False
    """An embeddings call is charged, and has no messages."""
    previous_response_id: SkipJsonSchema[Label] = ""
    """The response that this call goes on from, where the provider holds the history."""
    has_server_history: SkipJsonSchema[bool] = False
    is_usage_only: SkipJsonSchema[bool] = False
    """Its request was left out, because its app keeps usage only."""
    is_cut: SkipJsonSchema[bool] = False
    """A tracer cut its messages short, so the model saw more than the request shows."""
    gateway: SkipJsonSchema[Annotated[GatewayNote | None, BeforeValidator(_if_made_here)]] = None

    @classmethod
    def _convert(cls, fields: dict[str, Any]) -> dict[str, Any]:
        return providers.read_call(fields)

    @model_validator(mode="after")
    def _check(self) -> Self:
        if self.response is None and self.error is None:
            raise ValueError("a call needs a response or an error")
        self.requested_model = self.requested_model or (self.request.model if self.request else "")
        if self.response and not self.model:
            raise ValueError(_NO_MODEL)
        if self.is_embedding and self.request:
            self.request = RequestIn.model_validate({"model": self.model})
        if self.response and not (self.response.id or self.key or self._is_anthropic):
            self.warnings.append(_NO_ID)
        return self

    @property
    def model(self) -> str:
        return (self.response.model if self.response else "") or self.requested_model

    @property
    def billed_model(self) -> str:
        """The model whose rates apply."""
        return anthropic.billed_model(self.requested_model, self.model)[:MAX_ID_LENGTH]

    @property
    def billed_usage(self) -> dict[str, Any]:
        """The usage that the charge keeps. With `billed_model`, it is all that the price depends on."""
        if (response := self.response) is None:
            return {}
        return anthropic.billed_usage(
            response.usage, self.model, response.content, response.stop_reason, response.stop_details
        )

    @property
    def details(self) -> dict[str, Any]:
        """What the provider says about the prompt that the model saw. Empty for an ordinary call."""
        details: dict[str, Any] = {
            "server_history": self.has_server_history or bool(self.previous_response_id),
            "content_cut": self.is_cut,
            "gateway_rejection": self.gateway and self.gateway.rejection,
            "own_model": self.gateway and self.gateway.own_model,
            "provider": "" if self._is_anthropic else self.provider,
        }
        if response := self.response:
            details["diagnostics"] = anthropic.diagnostics(response.diagnostics)
            details["context_edits"] = anthropic.context_edits(
                response.content, response.usage, response.context_management, response.input_transformations
            )
        return {name: value for name, value in details.items() if value}

    @property
    def _is_anthropic(self) -> bool:
        return self.provider in ("", anthropic.PROVIDER)


def fidelity(usage: dict[str, Any]) -> int:
    """Of two reports of a call, the higher is billed: the API's own, then the SDK's span, then any other."""
    return {"span": 0, "sdk_span": 1}.get(str(usage.get(REBUILT_FROM)), 2)


def as_uuid(value: str | UUID | None) -> UUID | None:
    try:
        return UUID(str(value))
    except ValueError:
        return None


def _share_final_usage(messages: list[MessageIn]) -> None:
    """A reply that was logged in several rows has its usage so far in each. The fullest is the call's."""
    keyed = [each for each in messages if each.charge_key and each.usage]
    by_output = sorted(keyed, key=lambda each: int((each.usage or {}).get("output_tokens") or 0))
    final = {each.charge_key: each for each in by_output}
    for message in keyed:
        message.usage, message.partial = final[message.charge_key].usage, final[message.charge_key].partial


def _leading_system(messages: list[ChatMessage] | list[MessageIn]) -> list[ChatMessage]:
    return list(takewhile(lambda message: message.role == "system", messages))
