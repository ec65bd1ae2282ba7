"""Finding the verbatim quotes of a message's old text in other text."""

import re
from collections.abc import Callable, Iterator
from functools import cache

from conversations.context import sentences
from conversations.context.corrections import REMOVED, Corrections, Replacement, holds
from conversations.context.edits import values_in
from conversations.context.words import UNSPACED

QUOTE_WORDS = 5  # Fewer words in a row are a common phrase, unless they are a whole sentence.

_WORD = re.compile(rf"[{UNSPACED}]|[^\W_{UNSPACED}]+")


class Quotes:
    """The sentences, runs of words, values and names of `old_text` that the conversation no longer holds."""

    def __init__(self, old_text: str, new_text: str, is_in_other_message: Callable[[str], bool]) -> None:
        self._new_text, self._new_words = new_text, spaced_words(new_text)
        self._is_in_other_message = cache(is_in_other_message)
        self._values = list(values_in(old_text))
        words = _words(old_text)
        self._runs = {tuple(words[at : at + QUOTE_WORDS]) for at in range(len(words) - QUOTE_WORDS + 1)}
        short = (tuple(_words(sentence)) for sentence in sentences(old_text))
        self._runs |= {run for run in short if 1 < len(run) < QUOTE_WORDS or list(run) == words}

    def is_still_said(self, value: str) -> bool:
        return holds(self._new_text, value) or self._is_in_other_message(value)

    def removed_from(self, text: str) -> str:
        for start, end in reversed(list(self._spans(text))):
            quote = text[start:end]
            if spaced_words(quote) not in self._new_words and not self._is_in_other_message(quote):
                text = f"{text[:start]}{REMOVED}{text[end:]}"
        gone = [value for value in self._values if holds(text, value) and not self.is_still_said(value)]
        return Corrections(replacements=tuple(Replacement(value, REMOVED) for value in gone)).apply(text)

    def _spans(self, text: str) -> Iterator[tuple[int, int]]:
        """Where each longest quote starts and ends."""
        matches = list(_WORD.finditer(text))
        words = [match[0].casefold() for match in matches]
        start = stop = 0
        for at in range(len(words)):
            lengths = range(min(QUOTE_WORDS, len(words) - at), 0, -1)
            if length := next((n for n in lengths if tuple(words[at : at + n]) in self._runs), 0):
                if at >= stop:
                    if stop:
                        yield matches[start].start(), matches[stop - 1].end()
                    start = at
                stop = max(stop, at + length)
        if stop:
            yield matches[start].start(), matches[stop - 1].end()


def spaced_words(text: str) -> str:
    """The words with a space around each, so that `in` compares whole words in any case and punctuation."""
    return f" {' '.join(_words(text))} "


def _words(text: str) -> list[str]:
    return [word.casefold() for word in _WORD.findall(text)]
