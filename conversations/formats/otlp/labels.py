"""A call's agent and tags, from its own spans and those around them."""

import re
from collections.abc import Iterator, Sequence
from typing import Any, NamedTuple

from conversations.formats import tags
from conversations.formats.otlp.spans import Attributes, Json, Span, parsed
from ctxkit.inputs import MAX_ID_LENGTH

ASSOCIATED = "traceloop.association.properties"

_TAG_LISTS = ("ctxadmin.tags", "tag.tags", "langfuse.trace.tags", "langsmith.span.tags")
_TAG_PREFIXES = (
    f"{ASSOCIATED}.",
    "langfuse.trace.metadata.",
    "langsmith.metadata.",
    "ai.telemetry.metadata.",
)
# Metadata also holds who is talking, which is personal, and each framework's own bookkeeping.
_NOT_A_TAG = re.compile(
    r"(?:(?:langfuse_)?(?:end_?)?user|session|conversation|chat|thread|run|revision)_?id$"
    r"|_|ls_|lc_|langgraph_|langsmith_|checkpoint_|anthropic_"
    r"|(?:seq|graph|model|model_kwargs|max_tokens|max_retries|streaming|usage_metadata)$",
    re.IGNORECASE,
)


class _Step(NamedTuple):
    """What one span says about the agent at work."""

    agent: str
    """The name in an attribute."""
    kind: str
    """`agent`, `tool` or another."""
    name: str


def agent_fields(spans: Sequence[Span]) -> dict[str, str]:
    """`agent` and `agent_name`, from a call's spans and their ancestors, the innermost first."""
    steps = [_step(span) for span in spans]
    places = [*(span.attributes for span in spans), spans[-1].resource]
    # A label outside a tool is its caller's, and not for the calls inside it.
    reach = next((at + 1 for at, step in enumerate(steps) if step.kind == "tool"), None)
    label = next(filter(None, (place.get("ctxadmin.agent") for place in places[:reach])), "")
    at = next((at for at, step in enumerate(steps) if step.agent or step.kind == "agent"), None)
    if at is None:
        return {"agent": str(label)[:MAX_ID_LENGTH]}
    name = steps[at].agent or steps[at].name
    # A name may be handed down to every span under the agent's own, even to a tool's.
    own = next((at for at, step in enumerate(steps) if step.kind == "agent"), at)
    tool = next((step for step in steps[: own + 1] if step.kind == "tool"), None)
    if tool and steps[own].agent in ("", name):  # The agent's tool made this call.
        name, is_side = tool.name, True
    else:
        # Some tracers mark a whole workflow as an agent, so an outer span counts only if it names one.
        is_side = any(step.kind == "tool" or step.agent not in ("", name) for step in steps[at + 1 :])
    name = name[:MAX_ID_LENGTH]
    return {"agent": str(label)[:MAX_ID_LENGTH] or (name if is_side else ""), "agent_name": name}


def tag_list(spans: Sequence[Span]) -> list[Any]:
    """Tags as `CallIn` takes them. Where two spans give one key, the inner one holds."""
    found: list[Any] = []
    seen: set[str] = set()
    for place in (*(span.attributes for span in spans), spans[-1].resource):
        new = [(key, value) for key, value in _tags_in(place) if key not in seen]
        found += [{key: value} for key, value in new]
        seen.update(key for key, _ in new)
    return found


def _tags_in(place: Attributes) -> Iterator[tuple[str, Any]]:
    for name in _TAG_LISTS:
        if given := place.get(name):
            pairs = tags.pairs(parsed(given) or given)
            yield from (pair for pair in pairs if name == "ctxadmin.tags" or not _NOT_A_TAG.match(pair[0]))
    metadata: Json = found if isinstance(found := place.json("metadata"), dict) else {}
    for name in place.names(_TAG_PREFIXES):
        prefix = next(each for each in _TAG_PREFIXES if name.startswith(each))
        value = place.get(name)
        is_json = prefix.startswith("langfuse") and parsed(value) is not None
        metadata[name.removeprefix(prefix)] = parsed(value) if is_json else value
    for key, value in metadata.items():
        if isinstance(value, str | int | float) and not _NOT_A_TAG.match(key):
            yield key, value


def _step(span: Span) -> _Step:
    get = span.attributes.get
    operation = {"invoke_agent": "agent", "execute_tool": "tool"}.get(str(get("gen_ai.operation.name")))
    kind = operation or str(get("openinference.span.kind", "traceloop.span.kind")).lower()
    entity = get("traceloop.entity.name")
    agent = get("gen_ai.agent.name", "agent.name") or (entity if kind == "agent" else None)
    name = (get("gen_ai.tool.name", "tool.name") or entity) if kind == "tool" else None
    return _Step(str(agent or ""), kind, str(name or span.name))
