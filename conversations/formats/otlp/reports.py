"""What one span reports about a model call."""

from dataclasses import dataclass
from typing import Any

from conversations.formats import providers
from conversations.formats.otlp.spans import Json, parsed
from conversations.formats.providers.values import as_object, given
from conversations.formats.records import REBUILT_FROM
from ctxkit.errors import Refused

CUT = "[cut by the tracer]"
LIFETIMES = ("ephemeral_5m_input_tokens", "ephemeral_1h_input_tokens")


@dataclass
class Report:
    """Nothing here is validated yet. None is what the span does not say."""

    response_id: Any = None
    model: Any = None
    usage: Json | None = None
    stop_reason: Any = None
    request: Json | None = None
    reply: Any = None
    error: Json | None = None
    requested_model: Any = None
    max_tokens: Any = None
    refusal_category: Any = None
    provider: Any = None
    first_token_ms: float | None = None
    is_embedding: bool | None = None
    is_cut: bool | None = None
    """The sender cut the messages short."""
    lacks_tool_ids: bool | None = None
    """Its sender leaves them out of a reply."""
    is_detached: bool | None = None
    """Its tracer is never the current one, so the SDK's own span of this call is in another trace."""

    def fill(self, other: "Report") -> "Report":
        """Take from another report of the call whatever this one lacks."""
        vars(self).update({name: value for name, value in vars(other).items() if not getattr(self, name)})
        return self

    @property
    def counts(self) -> tuple[int, Any] | None:
        """The whole prompt's tokens, and the reply's."""
        if not self.usage:
            return None
        names = ("input_tokens", "cache_read_input_tokens", "cache_creation_input_tokens")
        prompt = sum(count for name in names if isinstance(count := self.usage.get(name), int))
        return prompt, self.usage.get("output_tokens")


def of_response(response: Any) -> Report:
    """From a provider's whole response. Anything else says nothing."""
    if not isinstance(response, dict):
        return Report()
    if not (response.get("role") == "assistant" and "content" in response):
        try:
            converted = providers.read_call({"response": response})
        except ValueError:
            return Report()
        if converted.get("provider") in (None, providers.anthropic.PROVIDER):
            return Report()
        response = converted["response"]
    content = response.get("content")
    return Report(
        response_id=response.get("id"),
        model=response.get("model"),
        usage=providers.convert_usage(as_object(response.get("usage"))) or None,
        stop_reason=response.get("stop_reason"),
        refusal_category=as_object(response.get("stop_details")).get("category"),
        # An SDK's dump has a null for each field that the API left out.
        reply=[given(as_object(block)) for block in content] if isinstance(content, list) else content,
    )


def rebuilt_usage(
    prompt: Any, output: Any, read: Any = None, written: Any = None, *, includes_cache: bool = True
) -> Json | None:
    """Most tracers count cached tokens inside the prompt's figure, and the API beside it."""
    if prompt is None and output is None:
        return None
    prompt, output, read, written = map(count, (prompt, output, read, written))
    if includes_cache and prompt is not None and prompt >= (cached := (read or 0) + (written or 0)):
        prompt -= cached
    return {
        "input_tokens": prompt,
        "output_tokens": output,
        "cache_read_input_tokens": read,
        "cache_creation_input_tokens": written,
        REBUILT_FROM: "span",
    }


def cache_split(counts: Json, prefix: str = "") -> Json:
    """The part of a usage that says how long its cache writes last."""
    split = {name: count(counts[prefix + name]) for name in LIFETIMES if counts.get(prefix + name)}
    return {"cache_creation": split} if split else {}


def of_embedding(model: Any, tokens: Any) -> Report:
    return Report(model=model, usage=None if tokens is None else rebuilt_usage(tokens, 0), is_embedding=True)


def is_cut_json(value: Any) -> bool:
    """OTEL_ATTRIBUTE_VALUE_LENGTH_LIMIT keeps the start of a value, and leaves no mark."""
    return isinstance(value, str) and value.startswith(('{"', "[{")) and parsed(value) is None


def count(value: Any) -> int | None:
    try:
        return None if value is None else int(value)
    except (TypeError, ValueError, OverflowError):
        raise Refused(f"{value!r:.40} is not a token count.") from None
