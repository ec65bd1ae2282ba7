"""Reading the evidence of a call's thread from its request and reply."""

import re
from collections.abc import Iterator, Sequence
from contextlib import suppress
from itertools import islice
from typing import Any

from pydantic_core import from_json

from conversations.context.blocks import blocks_of, kind_of, starts_turn
from conversations.recording import digests
from conversations.recording.match.calls import DISTINCTIVE, Traits
from conversations.recording.match.messages import Incoming

MOST_CARRIED = 3  # Replies that are noted, so that a thread holds together where calls are missing.
SHORT_REPLY_LIMIT = 300  # max_tokens
EDGE = 300  # Characters at each end of a prompt or a message, where an instruction would stand.

_CHAT = r"(?:chat|conversation|thread|dialogue|transcript)"
_PROPOSE = r"(?:suggest|propose|generate|write|give|list|predict)\w* (?:\S+ ){0,4}?"
_NEXT_QUESTIONS = r"(?:next|suggested|quick) (?:questions|replies|prompts)|questions (?:that )?the"
# A customer may ask for a summary or a title too, so a message must be plainer than a system prompt.
_IN_MESSAGE = {
    "title": rf"title \w+ (?:this|our|the following) {_CHAT}|this {_CHAT} a (?:\w+ )?title",
    "suggestions": rf"{_PROPOSE}(?:follow.?up (?:question|prompt|suggest)|follow.?ups\b|{_NEXT_QUESTIONS})",
    "rewrite": r"(?:standalone|stand-alone|self-contained) (?:search )?(?:question|query)",
    "guardrail": r"(?:classify|moderate) (?:this|the (?:following|last|above|user))|safe or unsafe",
}
_IN_PROMPT = {
    "title": r"(?:writ|generat|creat|giv|suggest|mak|produc)\w* (?:\S+ ){0,4}?titles?\b"
    r"|title (?:gen|writ|for|this)",
    "suggestions": rf"{_PROPOSE}(?:follow.?up|{_NEXT_QUESTIONS})",
    "rewrite": rf"(?:rewrit|rephras|reformulat|condens)\w* (?:\S+ ){{0,5}}?(?:quer|question)"
    rf"|{_IN_MESSAGE['rewrite']}",
    "guardrail": r"you are an? (?:\w+ ){0,2}(?:guardrail|moderator|classifier|filter)"
    r"|^(?:classify|moderate|guardrail)|safe or unsafe"
    r"|(?:answer|reply|respond)(?: only| with)* .?yes.? or .?no\b",
    "summary": rf"(?:^|you )summari[sz]e (?:\S+ ){{0,2}}?{_CHAT}",
}
# Each of those patterns needs one of these, which are far quicker to look for.
_TASK_WORDS = (
    *("title", "follow", "question", "repl", "prompt", "message", "quer"),
    *("classif", "moderat", "guardrail", "filter", "unsafe", "yes", "summari"),
)
_OUTPUT_RULE = re.compile(
    r"nothing else|(?:one|single) word|(?:return|reply|respond|answer|output) (?:with )?only"
)
_ABOUT_THE_CHAT = re.compile(rf"\b(?:this|the|above) {_CHAT}\b")
_THIRD_PERSON = re.compile(
    r"(?:^|[.:] |\n\W*)(?:the (?:customer|user)|customer|user) (?:\w+ed|wants|has|is|was)\b"
)
_SPEAKER = re.compile(r"^\W{0,3}(user|human|customer|assistant|ai|bot|agent)\W{0,3}:", re.MULTILINE)
_SMALL_MODEL = re.compile(r"haiku|mini\b|nano|flash|lite|micro")
_SENTENCE_END = re.compile(r"[.!?。！？؟।…]")
_LIST_ITEM = re.compile(r'\n|", ?"')
_THOUGHT = re.compile(r"think|thought|reason|scratchpad")
_END_OF_THOUGHT = re.compile(rf"</(?:{_THOUGHT.pattern})\w{{0,10}}>")
_TAG = re.compile(r"</?\w{1,30}>")
_LIMITS = ("max_tokens", "tool_choice", "output_config", "response_format", "thinking")


def _compile(patterns: dict[str, str]) -> re.Pattern[str]:
    return re.compile("|".join(f"(?P<{task}>{pattern})" for task, pattern in patterns.items()))


_TASK_IN_PROMPT, _TASK_IN_MESSAGE = _compile(_IN_PROMPT), _compile(_IN_MESSAGE)


def task_of(system: str, question: Incoming) -> str:
    """The side task that a request asks for in English, such as `title`. Most ask for none."""
    found = _find_task(_TASK_IN_PROMPT, _edges(system))
    if not found and starts_turn(question.role, question.content):
        found = _find_task(_TASK_IN_MESSAGE, _edges(question.text))
    return found


def read(
    head: dict[str, Any],
    messages: Sequence[Incoming],
    reply: Incoming | None,
    *,
    system: str,
    task: str,
    prompt: int,
) -> Traits:
    """`head` is the request without its messages, and `prompt` a digest of its prompt."""
    question = messages[-1]
    answers_tool = question.role == "user" and not starts_turn(question.role, question.content)
    calls_tool = reply is not None and any(kind_of(block) == "tool_use" for block in blocks_of(reply.content))
    asked = question.text[:5000].lower()
    is_forced = isinstance(choice := head.get("tool_choice"), dict) and choice.get("type") == "tool"
    signs = [
        3 * bool(task),
        not answers_tool and bool(_ABOUT_THE_CHAT.search(asked[:EDGE])),
        2 * (not answers_tool and len(set(_SPEAKER.findall(asked))) > 1),
        is_forced or "format" in str(head.get("output_config", "")) or "response_format" in head,
        isinstance(limit := head.get("max_tokens"), int) and limit <= SHORT_REPLY_LIMIT,
        is_forced or not head.get("tools"),
        bool(_SMALL_MODEL.search(str(head.get("model")))),
        bool(_OUTPUT_RULE.search(_edges(system))),
        0 if reply is None or calls_tool else _reply_signs(reply.text.strip()),
    ]
    return Traits(
        reply=_turn_digest(question, reply) if reply else None,
        carried=tuple(islice(_carried(messages), MOST_CARRIED)),
        question=question.digest,
        is_long_question=len(question.text) >= DISTINCTIVE,
        answers_tool=answers_tool,
        calls_tool=calls_tool and not is_forced,
        prompt=prompt,
        settings=digests.of_value([not head.get("tools"), *map(head.get, ("model", *_LIMITS))]) >> 32,
        side_score=sum(signs),
        reply_length=len(reply.text) if reply else 0,
    )


def _find_task(pattern: re.Pattern[str], text: str) -> str:
    found = pattern.search(text) if any(word in text for word in _TASK_WORDS) else None
    return (found and found.lastgroup) or ""


def _reply_signs(text: str) -> int:
    """A bot does not answer a customer with a label, JSON, a bare list of questions or a note about them."""
    if _THIRD_PERSON.search(text[:EDGE].lower()):
        return 2
    lines = [line for each in _LIST_ITEM.split(text[:2000]) if (line := each.strip(' \t",[]'))]
    if len(lines) > 1 and all(line.endswith(("?", "？", "؟")) for line in lines):
        return min(len(lines), 3)
    return text.startswith(("{", "[", "```json")) or (len(text) < 120 and not _SENTENCE_END.search(text))


def _carried(messages: Sequence[Incoming]) -> Iterator[int]:
    for index in reversed(range(len(messages))):
        if messages[index].role == "assistant":
            yield _turn_digest(messages[index - 1] if index else None, messages[index])


def _turn_digest(question: Incoming | None, reply: Incoming) -> int:
    """A short reply is known together with its question, so that a few-shot example is not taken for it."""
    if any("input" in block for block in blocks_of(reply.content)):
        return reply.digest
    shown = _unwrapped(reply.text)
    digest = digests.of_message(reply.role, shown) if shown else reply.digest
    return digest ^ (question.digest >> 1 if question and len(shown or reply.text) < DISTINCTIVE else 0)


def _unwrapped(text: str) -> str:
    """The answer in a reply of JSON or tags, which is all that many bots send back. Otherwise nothing."""
    text = text.strip()
    if text.startswith("<"):
        return _TAG.sub("", _END_OF_THOUGHT.split(text)[-1]).strip()
    if text.startswith("{"):
        with suppress(ValueError):
            fields = from_json(text).items()
            said = (each for name, each in fields if isinstance(each, str) and not _THOUGHT.search(name))
            return max(said, key=len, default="").strip()
    return ""


def _edges(text: str) -> str:
    return (text if len(text) <= 2 * EDGE else f"{text[:EDGE]}\n{text[-EDGE:]}").lower()
