"""Sentences and search terms, in languages with and without spaces."""

import re
import threading
from collections.abc import Callable

from Stemmer import Stemmer

from conversations import patterns
from conversations.context import particles
from conversations.unicode import fold_spelling

UNSPACED = "\u3040-\u30ff\u3400-\u9fff"
MAX_CHARACTERS = 500_000  # Of a text that its terms are taken from. Those of 40 MB would fill gigabytes.

_SENTENCE_END = re.compile(r"(?<=[.!?])(?<!\b\d\.)(?<!\b[A-Z]\.)(?<!\b[MD]r\.)\s+|(?<=[。！？؟।])|\n")
_SCRIPTS = {
    "unspaced": UNSPACED,
    "thai": "\u0e01-\u0e4e\u0e81-\u0ecd\u1000-\u103f\u1780-\u17d3",  # With Lao, Burmese and Khmer.
    "korean": particles.HANGUL,
    "arabic": particles.ARABIC,
    "hebrew": particles.HEBREW,
    "cyrillic": "\u0400-\u0481\u048a-\u052f",
    "greek": "\u03b1-\u03c9",
    "indic": "\u0900-\u0963\u0971-\u0df3",  # To `re`, their vowel signs are no part of a word.
}
_WORD = re.compile(
    rf"[^\W_{''.join(_SCRIPTS.values())}]+|"
    + "|".join(f"(?P<{name}>[{letters}]+)" for name, letters in _SCRIPTS.items())
)
_FILLER = """
a about again all also am an and any are as at be been being both but by can could d did do does doing for
from had has have having he her here hers him his how i if in into is it its just ll m me might my no not of
on or our re s she should so some such t than that the their them then there these they this those
to too us ve very was we were what when where which who whom why will with would you your
的 了 是 我 你 您 他 她 它 们 吗 呢 吧 啊 在 有 和 也 就 都 很 这 那 什 么 什么 我们 一 个
في من الي علي عن مع هو هي انا هل ما هذا هذه ان
को का की के है हैं में से पर और
"""
_STOP_WORDS = frozenset(_FILLER.split())


class _Stemmers(threading.local):
    def __init__(self) -> None:
        # They are not thread-safe. Their caches would keep users' words.
        self.english, self.russian, self.greek, self.hindi, self.tamil = (
            Stemmer(language, 0) for language in ("english", "russian", "greek", "hindi", "tamil")
        )


_stemmers = _Stemmers()


def sentences(text: str) -> list[str]:
    return [sentence for piece in patterns.split(_SENTENCE_END, text) if (sentence := piece.strip())]


def terms(text: str) -> list[str]:
    """Stems. Chinese has no spaces, so its terms are its characters and their pairs."""
    words = []
    for match in _WORD.finditer(fold_spelling(text[:MAX_CHARACTERS])[:MAX_CHARACTERS]):
        word, script = match[0], match.lastgroup
        if script is None:
            words.append(word)
        elif word not in _STOP_WORDS:
            words += _TERMS_OF[script](word)
    stems: list[str] = _stemmers.english.stemWords([word for word in words if word not in _STOP_WORDS])
    return stems


def _runs(text: str, length: int) -> list[str]:
    return [text[at : at + length] for at in range(len(text) - length + 1)]


_TERMS_OF: dict[str, Callable[[str], list[str]]] = {
    "unspaced": lambda run: [*run, *_runs(run, 2)],
    "thai": lambda run: _runs(run, 3) or [run],
    "korean": particles.korean,
    "arabic": particles.arabic,
    "hebrew": particles.hebrew,
    "cyrillic": lambda word: [_stemmers.russian.stemWord(word)],
    "greek": lambda word: [_stemmers.greek.stemWord(word)],
    "indic": lambda word: [_stemmers.tamil.stemWord(_stemmers.hindi.stemWord(word))],
}
