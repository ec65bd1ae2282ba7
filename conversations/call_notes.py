"""What a provider said about the prompt that the model saw, in words for a page."""

from collections.abc import Iterator
from typing import Any, NamedTuple

from conversations.formats.providers.values import as_object
from conversations.models import Exchange
from conversations.models.rollout import FALLBACKS, Outcome

_EDITS = {
    "clear_tool_uses": "Tool results cleared",
    "clear_thinking": "Thinking cleared",
    "compaction": "Compacted",
    "thinking_dropped": "Thinking dropped",
}


class Note(NamedTuple):
    label: str
    explanation: str
    tone: str = ""
    changes_prompt: bool = False  # The model did not see just what the request held.


def notes_of(call: Exchange) -> list[Note]:
    return [*_gateway_notes(call), *(_notes(call, call.details) if call.details else [])]


def _gateway_notes(call: Exchange) -> Iterator[Note]:
    if call.gateway_outcome not in Outcome.values:
        return
    outcome = Outcome(call.gateway_outcome)
    if outcome in FALLBACKS:
        said = (call.details or {}).get("gateway_rejection")
        reason = f" The API said: {said}" if said else ""
        yield Note(
            "Gateway fallback", f"This call {outcome.label}, so the bot's own went out.{reason}", "warn"
        )
    elif outcome == Outcome.BUILT:
        yield Note("Built by a policy", "The gateway sent the messages that the policy picked.")
    elif outcome == Outcome.UNBOUND:
        yield Note("Thinking dropped", f"This call {outcome.label}.", "warn", changes_prompt=True)


def _notes(call: Exchange, details: dict[str, Any]) -> Iterator[Note]:
    if own_model := details.get("own_model"):
        yield Note("Cheaper model", f"The bot asked for {own_model}, but a budget had no room left.", "warn")
    if provider := details.get("provider"):
        yield Note(str(provider), "The API that this call was made to.")
    if call.has_server_history:
        held = "The provider held the earlier messages, so the request left them out and nothing was dropped."
        yield Note("History on the server", held, changes_prompt=True)
    if call.is_cut:
        cut = "The tracer cut this request short, so what it lacks here may well have been sent."
        yield Note("Cut by the tracer", cut, "warn", changes_prompt=True)
    edits = details.get("context_edits")
    for edit in map(as_object, edits if isinstance(edits, list) else []):
        kind = str(edit.get("type"))
        label = next((label for prefix, label in _EDITS.items() if kind.startswith(prefix)), "Context edited")
        edited = (
            f"The server edited the prompt, so the model saw less than the request held ({_described(edit)})."
        )
        yield Note(label, edited, "warn", changes_prompt=True)
    if reason := as_object(as_object(details.get("diagnostics")).get("cache_miss_reason")):
        label = f"Cache miss: {_words(reason.get('type', 'unknown'))}"
        yield Note(label, f"The API's own diagnosis ({_described(reason)}).", "warn")


def _described(fields: dict[str, Any]) -> str:
    return "; ".join(
        f"{_words(name)}: {value:,}" if isinstance(value, int) else _words(value)
        for name, value in fields.items()
    )


def _words(name: object) -> str:
    return str(name).replace("_", " ")
