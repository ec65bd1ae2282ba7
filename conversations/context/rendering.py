"""Turning a plan into the arguments of `messages.create`."""

from typing import Any

from conversations.context.betas import with_needed_betas
from conversations.context.blocks import THINKING, Block, blocks_of, kind_of, text_block, without_thinking
from conversations.context.pauses import Lifetime
from conversations.context.plan import Plan
from conversations.context.record import ACKNOWLEDGEMENT
from conversations.context.scene import Scene
from conversations.context.tokens import reply_tokens
from conversations.context.tools import anthropic_tools
from conversations.context.validity import RequestMessage, repaired, without_document_citations

Request = dict[str, Any]

MARKER = {"type": "ephemeral"}
_UNMARKABLE = (*THINKING, "compaction")


def render(scene: Scene, plan: Plan, *, keep_thinking: bool, lifetime: Lifetime | None = "5m") -> Request:
    settings, source = scene.settings, scene.source
    record, turn_record = plan.record.text, plan.turn_record.text
    # Nothing may come before a compaction block, and its tool calls may be all that there is after it.
    in_system = record if settings.placement == "system" or scene.first == scene.length else ""
    messages = repaired(_messages(scene, plan, "" if in_system else record, turn_record, keep_thinking))
    prompts = [text for text in (source.system_prompt, in_system) if text.strip()]
    tools = anthropic_tools(source.tools)

    request: Request = {
        "model": source.model,
        "max_tokens": settings.max_tokens or reply_tokens(source.model),
    }
    if prompts:
        request["system"] = (
            [_marked(text_block(text), lifetime) for text in prompts]
            if settings.cache
            else "\n\n".join(prompts)
        )
    if tools:
        request["tools"] = tools
    if settings.cache and lifetime:
        # The turn record changes with each turn, so what is cached ends before it.
        stable = next(
            (at for at, each in enumerate(messages) if turn_record and each.content is turn_record),
            len(messages),
        )
        _mark_last(messages, stable, lifetime)
    request["messages"] = [each._asdict() for each in messages]
    return with_needed_betas(request)


def _messages(
    scene: Scene, plan: Plan, record: str, turn_record: str, keep_thinking: bool
) -> list[RequestMessage]:
    cut = plan.cut
    thinking_from = 0 if keep_thinking else scene.turn_start(1)

    def message_at(position: int) -> RequestMessage:
        entry = scene.entry(position)
        content = entry.short_content if position < cut.whole_from else entry.content
        if cut.start or cut.whole_from:
            content = without_document_citations(content)
        return RequestMessage(entry.role, without_thinking(content) if position < thinking_from else content)

    question = max(scene.question, cut.start)
    return [
        *map(message_at, scene.compacted),
        *([RequestMessage("user", record), RequestMessage("assistant", ACKNOWLEDGEMENT)] if record else []),
        *map(message_at, range(cut.start, question)),
        *([RequestMessage("user", turn_record)] if turn_record else []),
        *map(message_at, [scene.question] if cut.with_question else []),
        *map(message_at, range(question, scene.length)),
    ]


def _mark_last(messages: list[RequestMessage], stop: int, lifetime: Lifetime) -> None:
    for at in reversed(range(stop)):
        role, content = messages[at]
        *earlier, last = blocks_of(content)
        if role != "system" and kind_of(last) not in _UNMARKABLE:
            messages[at] = RequestMessage(role, [*earlier, _marked(last, lifetime)])
            return


def _marked(block: Block, lifetime: Lifetime | None) -> Block:
    return {**block, "cache_control": MARKER | ({"ttl": "1h"} if lifetime == "1h" else {})}
