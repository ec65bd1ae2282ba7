"""Turning a plan into the arguments of `messages.create`."""

from typing import Any

from conversations.context.blocks import THINKING, Block, blocks_of, kind_of, text_block, without_thinking
from conversations.context.plan import Plan
from conversations.context.record import ACKNOWLEDGEMENT
from conversations.context.scene import Scene
from conversations.context.validity import Said, mended, unmarked

Request = dict[str, Any]

MARKER = {"type": "ephemeral"}
_UNMARKABLE = (*THINKING, "compaction")


def render(scene: Scene, plan: Plan, *, keep_thinking: bool) -> Request:
    settings, source = scene.settings, scene.source
    record, aside = plan.record.text, plan.aside.text
    in_system = record if settings.placement == "system" else ""
    messages = mended(_messages(scene, plan, "" if in_system else record, aside, keep_thinking))
    prompts = [text for text in (source.system_prompt, in_system) if text.strip()]
    tools = [unmarked(tool) for tool in source.tools]

    request: Request = {"model": source.model, "max_tokens": settings.max_tokens}
    if prompts:
        request["system"] = (
            [_marked(text_block(text)) for text in prompts] if settings.cache else "\n\n".join(prompts)
        )
    if tools:
        request["tools"] = tools
    if settings.cache:
        # The aside changes with each turn, so what is cached ends before it.
        stable = next(
            (at for at, said in enumerate(messages) if aside and said.content is aside), len(messages)
        )
        _mark_last(messages, stable)
    request["messages"] = [said._asdict() for said in messages]
    return request


def _messages(scene: Scene, plan: Plan, record: str, aside: str, keep_thinking: bool) -> list[Said]:
    cut = plan.cut
    messages = [] if scene.compaction is None else [Said("assistant", scene.entry(scene.compaction).content)]
    if record:
        messages += [Said("user", record), Said("assistant", ACKNOWLEDGEMENT)]
    positions = [*([scene.question] if cut.with_question else []), *range(cut.start, scene.length)]
    for position in positions:
        entry = scene.entry(position)
        content = entry.short_content if position < cut.whole_from else entry.content
        if position < scene.question and not keep_thinking:
            content = without_thinking(content)
        if aside and position >= scene.question:
            messages.append(Said("user", aside))
            aside = ""
        messages.append(Said(entry.role, content))
    return messages


def _mark_last(messages: list[Said], stop: int) -> None:
    for at in reversed(range(stop)):
        role, content = messages[at]
        *earlier, last = blocks_of(content)
        if role != "system" and kind_of(last) not in _UNMARKABLE:
            messages[at] = Said(role, [*earlier, _marked(last)])
            return


def _marked(block: Block) -> Block:
    return {**block, "cache_control": dict(MARKER)}
