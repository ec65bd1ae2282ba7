"""Builds a call's request from the stored transcript, as a policy says. It uses the ORM."""

from dataclasses import dataclass, replace
from itertools import pairwise, takewhile

from django.utils import timezone

from conversations.context import (
    Content,
    Context,
    Entry,
    History,
    Settings,
    Source,
    build,
    starts_turn,
    text_of,
)
from conversations.context.betas import THINKING_BINDING
from conversations.context.blocks import blocks_of, without_thinking
from conversations.context.validity import RequestMessage, repaired
from conversations.formats.records import CallIn, GatewayNote, RequestIn
from conversations.models import Policy
from conversations.models.rollout import Outcome
from conversations.recording import digests
from conversations.recording.match.calls import is_prefill
from conversations.recording.match.messages import Incoming
from conversations.recording.preview import Preview, preview
from conversations.sources import source_of
from ctxadmin.gateway import samples, splicing
from ctxadmin.gateway.calls import Call, Json

RECORD_TOKENS = 1500  # For what older messages held, where the budget leaves no room for it.


class NotMended(Exception):
    """The policy has no request for this call. It may still have a record to add to the bot's."""

    def __init__(self, outcome: Outcome, record: str = "") -> None:
        self.outcome, self.record = outcome, record


@dataclass(frozen=True)
class Mended:
    request: Json
    betas: list[str]


def can_rebuild(request: Json) -> bool:
    """A request that resumes a reply, or whose history the server holds, has no turn to answer afresh."""
    match request:
        case {"model": str(), "messages": [{"role": "user" | "assistant"}, *_] as messages}:
            is_plain = all(isinstance(each, dict) and each.keys() == {"role", "content"} for each in messages)
            asked = _split_prefill(messages)[0] if is_plain else []
            spoken = [each["role"] for each in asked if each["role"] != "system"]
            return spoken[-1:] == ["user"] and not request.get("thread")
    return False


def _split_prefill(messages: list[Json]) -> tuple[list[Json], list[Json]]:
    role, content = messages[-1]["role"], messages[-1]["content"]
    is_readable = isinstance(content, str) or (
        isinstance(content, list) and all(isinstance(block, dict) for block in content)
    )
    return (messages[:-1], messages[-1:]) if is_readable and is_prefill(role, content) else (messages, [])


def mend(call: Call, policy_id: int | None) -> Mended:
    """The conversation's own policy outranks the app's, and that the default one."""
    asked, prefill = _split_prefill(call.request["messages"])
    if not (filed := preview(_unanswered(call, asked), is_sample=call.key is samples.KEY)):
        raise NotMended(Outcome.SIDE)
    conversation = filed.conversation
    conversation.model = call.model
    of_app = Policy.objects.filter(pk=policy_id).first() if policy_id else None
    settings = (conversation.policy or of_app or Policy.objects.default()).settings()
    with source_of(conversation) as stored:
        prompt, tools = text_of(call.request.get("system") or ""), call.request.get("tools") or []
        source = replace(stored, system_prompt=prompt, tools=tools)
        entries = _entries(filed, stored.history)
        # System messages may follow the user's. They are for this call, so they go as they came.
        closing = list(takewhile(lambda each: each["role"] == "system", reversed(asked)))
        context = _build(source, settings, entries[: len(entries) - len(closing)], filed.stored)
        if context.over_budget and context.is_truncated:
            raise NotMended(Outcome.OVER_BUDGET, context.record_within(RECORD_TOKENS))
        request = splicing.splice(
            call.request, context.request, _lead(filed, entries, context), closing[::-1] + prefill
        )
    betas = [beta for beta in context.betas if beta != THINKING_BINDING]
    if splicing.holds_bound_thinking(request) and not _says_the_same(request, call.request):
        # An edit to the summary, or a call that fell back, changes the prefix in the middle of a turn.
        return Mended(splicing.dropping_stale_thinking(request), [*betas, THINKING_BINDING])
    return Mended(request, betas)


def _unanswered(call: Call, messages: list[Json]) -> CallIn:
    labels = call.labels
    try:
        request = RequestIn.model_validate(call.request | {"messages": messages})
    except ValueError:
        raise NotMended(Outcome.UNSUITED) from None
    return CallIn.model_construct(
        user_id=labels.user_id,
        session_id=labels.session_id,
        app=labels.app,
        agent=labels.agent,
        request=request,
        requested_model=request.model,
        gateway=GatewayNote(own_model=call.own_model),
    )


def _entries(filed: Preview, history: History) -> list[Entry]:
    """The transcript up to the new message. The turn in progress must pair with the bot's own results."""
    now = timezone.localtime()
    entries = history.entries[: filed.stored] + [
        history.entries[each] if isinstance(each, int) else Entry.of(each.role, each.content, now)
        for each in filed.added
    ]
    for message, position in reversed(filed.request):
        if position is not None and not _stands_for(entry := entries[position], message):
            entries[position] = Entry.of(message.role, message.content, entry.created_at, entry.pinned)
        if starts_turn(message.role, message.content):
            break
    return entries


def _stands_for(stored: Entry, sent: Incoming) -> bool:
    """Bots drop or add keys when they send a reply back, and what counts is its words, ids and signatures."""
    if stored.content is sent.content:
        return True
    is_alike = digests.of_message(stored.role, stored.content) == sent.digest
    return is_alike and _ids(sent.content) <= _ids(stored.content)


def _ids(content: Content) -> set[str]:
    names = ("id", "tool_use_id", "signature", "data")
    return {str(block[name]) for block in blocks_of(content) for name in names if block.get(name)}


def _build(source: Source, settings: Settings, entries: list[Entry], unmoved: int) -> Context:
    """Most calls add one message to the stored history, whose indexes are then reused."""
    if entries == source.history.entries:  # The call is being tried again.
        return build(source, settings)
    if entries[:-1] == source.history.entries:
        return build(source, settings, message=entries[-1].content)
    # What cites a message by its position holds only as far as the messages have kept theirs.
    summaries = [each for each in source.summaries if each.covers <= unmoved]
    memory = [each for each in source.memory if each.position < unmoved]
    source = replace(source, history=History(entries[:-1]), summaries=summaries, memory=memory)
    return build(source, settings, message=entries[-1].content)


def _lead(filed: Preview, entries: list[Entry], context: Context) -> list[Json]:
    """What the bot keeps ahead of its window, such as examples or its own summary, and the context lacks."""
    made_up = [message for message, _ in takewhile(lambda each: each[1] is None, filed.request)]
    placed = [(message, at) for message, at in filed.request[len(made_up) :] if at is not None]
    if len(made_up) + len(placed) < len(filed.request):
        raise NotMended(Outcome.UNSUITED)  # No place in the transcript is right for such a message.
    steps = enumerate(pairwise(at for _, at in placed), 1)
    kept = next((count for count, (at, then) in steps if _holds_a_turn(entries[at + 1 : then])), 0)
    lead = made_up + [message for message, at in placed[:kept] if at < context.plan.cut.start]
    if not lead or context.scene.compacted:
        return []
    messages = repaired(RequestMessage(each.role, without_thinking(each.content)) for each in lead)
    return [message._asdict() for message in messages]


def _holds_a_turn(entries: list[Entry]) -> bool:
    return any(each.starts_turn for each in entries) and any(each.role == "assistant" for each in entries)


def _says_the_same(request: Json, own: Json) -> bool:
    def gist(each: Json) -> list[object]:
        messages = [
            (digests.of_message(m["role"], m["content"]), _ids(m["content"])) for m in each["messages"]
        ]
        return [text_of(each.get("system") or ""), *messages]

    return gist(request) == gist(own)
