"""A call's user, session, tags and agent: what each span says, and what holds for a call under them."""

import re
from collections.abc import Iterator, Sequence
from operator import attrgetter
from typing import Any

from conversations.formats import tags
from conversations.formats.otlp.spans import Attributes, Json, Labels, Resource, evaluated, parsed
from conversations.formats.providers.values import as_object
from ctxkit.inputs import MAX_ID_LENGTH, clean_text

_USER = ("user.id", "enduser.id", "langfuse.user.id", "litellm.end_user.id", "llm.user")
_SESSION = ("session.id", "langfuse.session.id", "gen_ai.conversation.id")
_USER_KEYS = ("user_id", "userId", "langfuse_user_id", "langfuseUserId", "end_user_id")
_SESSION_KEYS = (
    *(f"{name}{id}" for name in ("session", "conversation", "chat", "thread") for id in ("_id", "Id")),
    *("langfuse_session_id", "langfuseSessionId"),
)
_TAG_LISTS = ("ctxadmin.tags", "tag.tags", "langfuse.trace.tags", "langsmith.span.tags")
_METADATA = (
    "metadata",
    "langfuse.trace.metadata",
    "metadata.requester_metadata",
    "metadata.spend_logs_metadata",
)
_METADATA_PREFIXES = (
    "traceloop.association.properties.",
    "langfuse.trace.metadata.",
    "langsmith.metadata.",
    "ai.telemetry.metadata.",
    "ai.settings.context.",
)
# Metadata also holds who is talking, which is personal, and each framework's own bookkeeping.
_NOT_A_TAG = re.compile(
    r"(?:(?:langfuse_?)?(?:end_?)?user|(?:langfuse_?)?session|conversation|chat|thread|run|revision)_?id$"
    r"|_|ls_|lc_|langgraph_|langsmith_|langchain_|checkpoint_|anthropic_"
    r"|(?:seq|graph|model|model_name|model_kwargs|max_tokens|max_retries|stream|streaming|usage_metadata)$",
    re.IGNORECASE,
)
_KINDS = {
    "invoke_agent": "agent",
    "execute_tool": "tool",
    "ai.toolCall": "tool",
    "agent": "agent",
    "tool": "tool",
}
_KIND = ("gen_ai.operation.name", "ai.operationId", "openinference.span.kind", "traceloop.span.kind")


def read(span: Attributes, name: str = "") -> Labels:
    metadata = _metadata(span)
    labels = Labels(
        user=_text(span.get(*_USER) or _named(metadata, _USER_KEYS)),
        session=_text(span.get(*_SESSION) or _named(metadata, _SESSION_KEYS)),
        fallback_user=_text(span.get("metadata.user_api_key_end_user_id", "metadata.user_api_key_user_id")),
        tags=[list(pair) for pair in _tags(span, metadata)],
        agent_label=_text(span.get("ctxadmin.agent"))[:MAX_ID_LENGTH],
    )
    if "gen_ai.agent.call.id" in span.keys:  # pydantic-ai makes up a conversation id if it is given none.
        labels.fallback_session = _text(span.get("gen_ai.conversation.id"))
        labels.session = _text(span.get("session.id") or _named(metadata, _SESSION_KEYS))
    if name.startswith("claude_code."):  # Its `user.id` names an installation.
        labels.user = _text(span.get("enduser.id", "user.email", "user.account_uuid"))
        labels.fallback_user = _text(span.get("user.id"))
        return labels
    kind = str(span.get(*_KIND, "langfuse.observation.type"))
    labels.kind = _KINDS.get(kind) or _KINDS.get(kind.lower(), "")
    entity = span.get("traceloop.entity.name")
    agent = span.get("gen_ai.agent.name", "agent.name") or (entity if labels.kind == "agent" else None)
    labels.agent = _text(agent)[:MAX_ID_LENGTH]
    if labels.kind:
        tool = span.get("gen_ai.tool.name", "tool.name", "ai.toolCall.name") or entity
        labels.name = _text((labels.kind == "tool" and tool) or name)[:MAX_ID_LENGTH]
    return labels


def resource_of(attributes: Attributes) -> Resource:
    service = _text(attributes.get("service.name"))
    return Resource("" if service.startswith("unknown_service") else service, read(attributes))


def first(places: Sequence[Labels], name: str) -> str:
    return next(filter(None, map(attrgetter(name), places)), "")


def agent_fields(steps: Sequence[Labels]) -> dict[str, str]:
    """`agent` and `agent_name`, from a call's spans, their ancestors and the resource, innermost first."""
    if not any(step.agent_label or step.agent or step.kind for step in steps):
        return {"agent": "", "agent_name": ""}
    # A label outside a tool is its caller's, and not for the calls inside it.
    reach = next((at + 1 for at, step in enumerate(steps) if step.kind == "tool"), None)
    label = first(steps[:reach], "agent_label")
    at = next((at for at, step in enumerate(steps) if step.agent or step.kind == "agent"), None)
    if at is None:
        return {"agent": label, "agent_name": ""}
    name = steps[at].agent or steps[at].name
    # A name may be handed down to every span under the agent's own, even to a tool's.
    own = next((at for at, step in enumerate(steps) if step.kind == "agent"), at)
    tool = next((step for step in steps[: own + 1] if step.kind == "tool"), None)
    if tool and steps[own].agent in ("", name):  # The agent's tool made this call.
        name, is_side = tool.name, True
    else:
        # Some tracers mark a whole workflow as an agent, so an outer span counts only if it names one.
        is_side = any(step.kind == "tool" or step.agent not in ("", name) for step in steps[at + 1 :])
    return {"agent": label or (name if is_side else ""), "agent_name": name}


def tag_list(places: Sequence[Labels]) -> list[Any]:
    """Tags as `CallIn` takes them. Where two spans give one key, the inner one holds."""
    found: list[Any] = []
    seen: set[str] = set()
    for place in places:
        found += [{key: value} for key, value in place.tags if key not in seen]
        seen.update(key for key, _ in place.tags)
    return found


def _metadata(span: Attributes) -> Json:
    metadata: Json = {}
    if not span.has_any(("metadata", "traceloop.", "ai.settings.")):
        return metadata
    for name in _METADATA:
        metadata |= as_object(evaluated(span.get(name)))
    for name in span.names(_METADATA_PREFIXES):
        prefix = next(each for each in _METADATA_PREFIXES if name.startswith(each))
        value = span.get(name)
        is_json = prefix.startswith("langfuse") and parsed(value) is not None
        metadata[clean_text(name.removeprefix(prefix))] = parsed(value) if is_json else value
    return metadata


def _named(metadata: Json, keys: Sequence[str]) -> Any:
    return next(filter(None, map(metadata.get, keys)), None) if metadata else None


def _tags(span: Attributes, metadata: Json) -> Iterator[tuple[str, Any]]:
    for name in _TAG_LISTS:
        if name in span.keys and (given := span.get(name)):
            pairs = tags.pairs(parsed(given) or given)
            yield from (pair for pair in pairs if name == "ctxadmin.tags" or not _NOT_A_TAG.match(pair[0]))
    for key, value in metadata.items():
        if key == "tags" and isinstance(value, list):
            yield from tags.pairs(value)
        elif isinstance(value, str | int | float) and not _NOT_A_TAG.match(key):
            yield key, value


def _text(value: Any) -> str:
    """LiteLLM writes None as text."""
    return "" if value in (None, "None", False) else str(value)
