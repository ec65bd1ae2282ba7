"""Sentences and search terms, in languages with and without spaces."""

import re
import threading

from Stemmer import Stemmer

from conversations import patterns
from conversations.unicode import fold_case

UNSPACED = "\u3040-\u30ff\u3400-\u9fff"
MAX_CHARACTERS = 500_000  # Of a text that its terms are taken from. Those of 40 MB would fill gigabytes.

_SENTENCE_END = re.compile(r"(?<=[.!?])(?<!\b\d\.)(?<!\b[A-Z]\.)(?<!\b[MD]r\.)\s+|(?<=[。！？])|\n")
_WORD = re.compile(rf"([{UNSPACED}]+)|[^\W_{UNSPACED}]+")
_FILLER = """
a about again all also am an and any are as at be been being both but by can could d did do does doing for
from had has have having he her here hers him his how i if in into is it its just ll m me might my no not of
on or our re s she should so some such t than that the their them then there these they this those
to too us ve very was we were what when where which who whom why will with would you your
的 了 是 我 你 您 他 她 它 们 吗 呢 吧 啊 在 有 和 也 就 都 很 这 那 什 么 什么 我们 一 个
"""
_STOP_WORDS = frozenset(_FILLER.split())


class _Stemmers(threading.local):
    def __init__(self) -> None:
        self.english = Stemmer("english", 0)  # Not thread-safe. Its cache would keep users' words.


_stemmers = _Stemmers()


def sentences(text: str) -> list[str]:
    return [sentence for piece in patterns.split(_SENTENCE_END, text) if (sentence := piece.strip())]


def terms(text: str) -> list[str]:
    """Stems. Chinese has no spaces, so its terms are its characters and their pairs."""
    words = []
    for match in _WORD.finditer(fold_case(text[:MAX_CHARACTERS])[:MAX_CHARACTERS]):
        if run := match[1]:
            words += [*run, *(run[at : at + 2] for at in range(len(run) - 1))]
        else:
            words.append(match[0])
    stems: list[str] = _stemmers.english.stemWords([word for word in words if word not in _STOP_WORDS])
    return stems
