"""A span, and what it reports about a model call."""

from collections.abc import Iterable
from dataclasses import dataclass
from typing import Any

from opentelemetry.proto.common.v1.common_pb2 import AnyValue, KeyValue
from opentelemetry.proto.trace.v1 import trace_pb2

from conversations.formats.records import REBUILT_FROM
from ctxkit import inputs
from ctxkit.errors import Refused

Json = dict[str, Any]


class Attributes:
    """Decoded on demand: most of a long chat's attributes repeat what one of them holds as JSON."""

    def __init__(self, pairs: Iterable[KeyValue]) -> None:
        self._pairs = {pair.key: pair for pair in pairs}

    def get(self, *names: str) -> Any:
        """The value of the first of these that has one."""
        for name in names:
            if name in self._pairs and (value := _plain(self._pairs[name].value)) not in (None, ""):
                return value
        return None

    def json(self, name: str) -> Any:
        """A value that came structured or as JSON text. None for other text, cut-off JSON too."""
        return parsed(self.get(name))

    def names(self, prefixes: tuple[str, ...]) -> list[str]:
        return [name for name in self._pairs if name.startswith(prefixes)]

    def items(self, prefix: str) -> list[Json]:
        """The list that was flattened to `prefix.0.a.b`, `prefix.1.a.b`…, as `[{"a.b": …}, {"a.b": …}]`."""
        wanted = (name for name in self._pairs if name.startswith(prefix))
        return items({name: self.get(name) for name in wanted}, prefix)


@dataclass
class Span:
    proto: trace_pb2.Span
    resource: Attributes

    def __post_init__(self) -> None:
        trace, parent = self.proto.trace_id.hex(), self.proto.parent_span_id.hex()
        self.key = f"span:{trace}:{self.proto.span_id.hex()}" if self.proto.span_id else ""
        self.parent_key = f"span:{trace}:{parent}" if parent else ""
        self.attributes = Attributes(self.proto.attributes)

    @property
    def name(self) -> str:
        return inputs.clean_text(self.proto.name)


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
    refusal_category: Any = None
    is_embedding: bool | None = None


def rebuilt_usage(prompt: Any, output: Any, read: Any, written: Any) -> Json | None:
    """Tracers count cached tokens inside the prompt's figure, and the API beside it."""
    if prompt is None and output is None:
        return None
    prompt, output, read, written = map(_count, (prompt, output, read, written))
    if prompt is not None and prompt >= (cached := (read or 0) + (written or 0)):
        prompt -= cached
    return {
        "input_tokens": prompt,
        "output_tokens": output,
        "cache_read_input_tokens": read,
        "cache_creation_input_tokens": written,
        REBUILT_FROM: "span",
    }


def embedding_report(model: Any, tokens: Any) -> Report:
    usage = None if tokens is None else rebuilt_usage(tokens, 0, None, None)
    return Report(model=model, usage=usage, is_embedding=True)


def parsed(value: Any) -> Any:
    try:
        return inputs.loads(value) if isinstance(value, str) else value
    except Refused:
        return None


def items(flat: Json, prefix: str) -> list[Json]:
    found: dict[int, Json] = {}
    for name, value in flat.items():
        index, _, rest = name.removeprefix(f"{prefix}.").partition(".")
        if name.startswith(prefix) and index.isdecimal():
            found.setdefault(int(index), {})[rest] = value
    return [found[index] for index in sorted(found)]


def _count(value: Any) -> int | None:
    try:
        return None if value is None else int(value)
    except (TypeError, ValueError, OverflowError):
        raise Refused(f"{value!r:.40} is not a token count.") from None


def _plain(value: AnyValue) -> Any:
    match value.WhichOneof("value"):
        case "string_value":
            return inputs.clean_text(value.string_value)
        case "array_value":
            return [_plain(each) for each in value.array_value.values]
        case "kvlist_value":
            return {inputs.clean_text(pair.key): _plain(pair.value) for pair in value.kvlist_value.values}
        case "int_value" | "double_value" | "bool_value" as kind:
            return inputs.clean(getattr(value, kind))
    return None
