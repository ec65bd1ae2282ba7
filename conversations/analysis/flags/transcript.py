"""The flags that a transcript shows by itself. Nothing here reads a database."""

from collections.abc import Iterable, Iterator
from typing import NamedTuple

from conversations.analysis.flags.refusals import is_refusal
from conversations.analysis.flags.repeats import Replies, Run
from conversations.analysis.flags.requests_for_people import asks_for_person
from conversations.analysis.flags.tool_calls import ToolCalls
from conversations.context.blocks import Content, block_text, blocks_of, kind_of, starts_turn
from conversations.models.flags import FlagKind

SAME_REPLY, SAME_QUESTION = "the same reply", "the same question"
OF_WORDS = (SAME_REPLY, SAME_QUESTION)  # The subject of any other loop is a tool.


class Finding(NamedTuple):
    position: int
    kind: FlagKind
    subject: str = ""


def find(messages: Iterable[tuple[int, str, Content]], start: int = 0) -> Iterator[Finding]:
    """Each message is a position, role and content, in order. Those before `start` may only begin a loop."""
    tools, questions, replies = ToolCalls(), Run(), Replies()
    for position, role, content in messages:
        blocks, is_new = blocks_of(content), position >= start
        said = "\n".join(block_text(block) for block in blocks if kind_of(block) == "text")
        words = " ".join(said.lower().replace("’", "'").split())
        found = []
        if starts_turn(role, content):
            tools.start_turn()
            if words and questions.becomes_a_loop_with(words):
                found.append((FlagKind.LOOP, SAME_QUESTION))
        if is_new and role == "user" and asks_for_person(said):
            found.append((FlagKind.WANTS_HUMAN, ""))
        found += tools.read(blocks)
        if role == "assistant" and words and not any(kind_of(block) == "tool_use" for block in blocks):
            if replies.becomes_a_loop_with(words):
                found.append((FlagKind.LOOP, SAME_REPLY))
            if is_new and is_refusal(words):
                found.append((FlagKind.REFUSAL, ""))
        if is_new:
            yield from (Finding(position, *each) for each in dict.fromkeys(found))
