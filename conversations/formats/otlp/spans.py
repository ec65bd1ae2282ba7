"""A span, and what it says about whose work it is."""

import ast
import json
import math
from collections.abc import Sequence
from dataclasses import dataclass, field
from itertools import count
from operator import attrgetter
from typing import Any, NamedTuple

from opentelemetry.proto.common.v1.common_pb2 import AnyValue, KeyValue

from ctxkit import inputs
from ctxkit.errors import Refused

Json = dict[str, Any]

MAX_REPR_LENGTH = 200_000  # Python's parser takes a few hundred bytes for each character.

_key_of = attrgetter("key")


class Attributes:
    """Decoded on demand: most of a long chat's attributes repeat what one of them holds as JSON."""

    def __init__(self, pairs: Sequence[KeyValue] = ()) -> None:
        self._pairs = pairs
        # Indexes, since an object for each of a long chat's pairs is costly to hold.
        self._indexes = dict(zip(map(_key_of, pairs), count(), strict=False))
        self.keys = self._indexes.keys()

    def get(self, *names: str) -> Any:
        """The value of the first of these that has one."""
        for name in names:
            if name in self._indexes:
                value = self._pairs[self._indexes[name]].value
                if text := value.string_value:
                    return inputs.clean_text(text)
                if (other := plain(value)) not in (None, ""):
                    return other
        return None

    def json(self, *names: str) -> Any:
        """A value that came structured or as JSON text. None for other text, cut-off JSON too."""
        return parsed(self.get(*names))

    def names(self, prefixes: str | tuple[str, ...]) -> list[str]:
        return [name for name in self._indexes if name.startswith(prefixes)]

    def has_any(self, words: Sequence[str]) -> bool:
        """Whether a name holds one of these. It is much quicker than `names`."""
        return any(map(" ".join(self._indexes).__contains__, words))

    def items(self, prefix: str) -> list[Json]:
        """The list that was flattened to `prefix.0.a.b`, `prefix.1.a.b`…, as `[{"a.b": …}, {"a.b": …}]`."""
        return items({name: self.get(name) for name in self.names(prefix)}, prefix)

    def as_dict(self) -> Json:
        return {inputs.clean_text(name): self.get(name) for name in self._indexes}


class Event(NamedTuple):
    """A span's event, or a log record that belongs to a span."""

    name: str
    time: int
    fields: Json


@dataclass
class Labels:
    """What one span or resource says. A fallback holds only where no span around it names a better one."""

    user: str = ""
    session: str = ""
    fallback_user: str = ""
    fallback_session: str = ""
    tags: list[Any] = field(default_factory=list)
    """Pairs of a key and a value."""
    agent_label: str = ""
    agent: str = ""
    kind: str = ""
    """`agent`, `tool` or nothing."""
    name: str = ""
    """Of that agent's span, or of that tool."""

    def __bool__(self) -> bool:
        return any(vars(self).values())


class Resource(NamedTuple):
    app: str = ""
    labels: Labels = Labels()


@dataclass(eq=False)
class Span:
    """Times are in nanoseconds. A span that was kept from an earlier export has no name or attributes."""

    trace: str
    key: str
    parent_key: str
    start: int
    end: int
    resource: Resource
    labels: Labels
    name: str = ""
    attributes: Attributes = field(default_factory=Attributes)
    events: list[Event] = field(default_factory=list)
    error: str | None = None
    """The status message, if it failed."""
    is_client: bool = False
    is_log: bool = False
    dropped_attributes: int = 0
    dropped_events: int = 0


def span_key(trace: str, span_id: bytes) -> str:
    return f"span:{trace}:{span_id.hex()}" if span_id else ""


def parsed(value: Any) -> Any:
    try:
        return inputs.loads(value) if isinstance(value, str) else value
    except Refused:
        return None


def evaluated(value: Any) -> Any:
    """A list or dictionary that a Python tracer wrote with `str`, or as JSON."""
    if not isinstance(value, str) or not value.startswith(("{", "[")):
        return value
    if (found := parsed(value)) is not None or len(value) > MAX_REPR_LENGTH:
        return found
    try:
        return inputs.loads(json.dumps(ast.literal_eval(value)))
    except (ValueError, TypeError, SyntaxError, RecursionError, MemoryError, Refused):
        return None


def items(flat: Json, prefix: str) -> list[Json]:
    found: dict[int, Json] = {}
    for name, value in flat.items():
        index, _, rest = name.removeprefix(f"{prefix}.").partition(".")
        if name.startswith(prefix) and index.isdecimal():
            found.setdefault(int(index), {})[rest] = value
    return [found[index] for index in sorted(found)]


def plain(value: AnyValue) -> Any:
    match value.WhichOneof("value"):
        case "string_value":
            return inputs.clean_text(value.string_value)
        case "array_value":
            return [plain(each) for each in value.array_value.values]
        case "kvlist_value":
            return {inputs.clean_text(pair.key): plain(pair.value) for pair in value.kvlist_value.values}
        case "int_value" | "bool_value" as kind:
            return getattr(value, kind)
        case "double_value":
            return value.double_value if math.isfinite(value.double_value) else str(value.double_value)
    return None
