"""What a message offers to be remembered: people's own words, picked out by phrasing."""

import re
from collections.abc import Iterator
from dataclasses import dataclass

from conversations.context import sentences
from conversations.context.capitals import is_code
from conversations.models import MemoryItem
from conversations.summaries.memory import assertions, denials, phrases
from conversations.summaries.memory.store import MAX_ITEM_CHARACTERS
from conversations.summaries.reading import Passage

Kind = MemoryItem.Kind

# Longer than this, a message is a pasted document, and its "I" is somebody else.
MAX_MESSAGE_CHARACTERS = 4000


@dataclass(frozen=True)
class Candidate:
    kind: str
    text: str
    topic: str = ""


def sentences_in(passage: Passage) -> list[str]:
    """The sentences that a person said, each with the reason that follows it."""
    if passage.speaker not in ("user", "assistant") or len(passage.text) > MAX_MESSAGE_CHARACTERS:
        return []
    said: list[str] = []
    for sentence in sentences(assertions.own_words(passage.text.replace("’", "'"))):
        if said and phrases.REASON.match(sentence):
            said[-1] += f" {sentence}"
        elif '{"' not in sentence:  # A tool call's arguments.
            said.append(sentence)
    return [sentence for sentence in said if len(sentence) <= MAX_ITEM_CHARACTERS]


def candidates_in(sentence: str, passage: Passage) -> list[Candidate]:
    stated = (kind for kind, pattern in phrases.STATEMENTS.items() if holds(pattern.search(sentence)))
    kind = next(stated, None)
    if phrases.NOT_ASSERTED.search(sentence):
        kind = Kind.UNRESOLVED if phrases.LASTING_QUESTION.search(sentence) else None
    if assertions.CUT in sentence:
        kind = None
    if passage.speaker == "assistant":
        return (
            [Candidate(kind, f"Assistant: {sentence}")] if kind in (Kind.DECISIONS, Kind.UNRESOLVED) else []
        )
    slots = list(slots_in(sentence))
    # The sentence would repeat a slot's value, and go on saying it after a correction.
    if kind is None or (slots and kind in (Kind.CONTEXT, *(slot.kind for slot in slots))):
        return slots
    return [*slots, Candidate(kind, sentence)]


def slots_in(sentence: str) -> Iterator[Candidate]:
    taken: set[int] = set()
    for slot in phrases.SLOTS:
        for match in slot.pattern.finditer(sentence):
            text = match[0].strip()
            letters = match.groupdict().get("letters")
            if letters and not is_code(letters, match["label"]):
                continue
            if holds(match) and assertions.CUT not in text and taken.isdisjoint(range(*match.span())):
                yield Candidate(
                    slot.kind, text[0].upper() + text[1:], slot.topic.format(**match.groupdict()).lower()
                )
            taken.update(range(*match.span()))


def holds(match: re.Match[str] | None) -> bool:
    """Whether it is meant, and not taken back before the sentence ends."""
    if match is None or not assertions.is_stated(match):
        return False
    return not any(cue.search(match.string, match.end()) for cue in (denials.NEVER_MIND, denials.NOT_TRUE))
