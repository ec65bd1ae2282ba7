"""Noticing that the same thing is said several times running, in the same words or in others."""

import re
from dataclasses import dataclass
from functools import cached_property

from conversations.context import terms

REPEATS = 3
SHORTEST = 20  # Bytes. "Yes" and "You're welcome" are repeated in sound chats.
LONGEST_REWORDED = 300  # Characters
FEWEST_TERMS = 2

_VALUE = re.compile(r"\w*\d\w*", re.ASCII)
_NOT_UNDERSTOOD = re.compile(
    r"(?:didn't|did not|don't|do not|couldn't|not sure i) (?:quite |fully )?"
    r"(?:understand|understood|catch|follow|get that)\b"
    r"|not sure what you(?: mean|'re asking)|(?:you|please) rephrase"
    r"|say (?:that|it) (?:another way|differently)"
    r"|no (?:te |le |lo )?(?:he )?ent(?:iendo|endí|endido)|não (?:entendi|compreendi)|pas (?:bien )?compris"
    r"|nicht (?:ganz )?verstanden|non ho capito|не понял|没有?(?:听懂|明白|理解)|理解できません|이해하지 못"
)
_FILLER = frozenset(
    terms("please sorry hi hello thanks thank still said asked really now tell know want need")
)


@dataclass
class _Utterance:
    text: str  # In lower case, with single spaces.

    @cached_property
    def subject(self) -> frozenset[str]:
        return frozenset(terms(self.text)) - _FILLER

    def is_repeated_by(self, later: "_Utterance") -> bool:
        if self.text == later.text:
            return True
        if max(len(self.text), len(later.text)) > LONGEST_REWORDED:
            return False
        if set(_VALUE.findall(self.text)) != set(_VALUE.findall(later.text)):
            return False
        # One may add a word or two. Where each has a word of its own, it may be another question.
        fewer, more = sorted((self.subject, later.subject), key=len)
        return len(fewer) >= FEWEST_TERMS and fewer <= more and 2 * len(fewer) >= len(more)


class Run:
    """The latest texts of one speaker that say the same."""

    def __init__(self) -> None:
        self._texts: list[_Utterance] = []

    def becomes_a_loop_with(self, text: str) -> bool:
        said = _Utterance(text)
        if not (self._texts and self._goes_on_with(said)):
            self._texts = []
        self._texts.append(said)
        return len(self._texts) == REPEATS and len(text.encode()) >= SHORTEST

    def _goes_on_with(self, said: _Utterance) -> bool:
        return self._texts[0].is_repeated_by(said)


class Replies(Run):
    """All ways of saying "I did not understand" count as the same."""

    def _goes_on_with(self, said: _Utterance) -> bool:
        pair = self._texts[0].text, said.text
        are_fallbacks = all(len(text) <= LONGEST_REWORDED and _NOT_UNDERSTOOD.search(text) for text in pair)
        return are_fallbacks or super()._goes_on_with(said)
