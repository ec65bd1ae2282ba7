"""Regular expressions over long texts.

One call of `re` holds the GIL until it returns, so other users' requests wait for it. These functions give it
a window of the text at a time. Only a match longer than `OVERLAP` can be cut short or missed.
"""

import re
from collections.abc import Callable, Iterator

WINDOW = 200_000
OVERLAP = 20_000


def finditer(pattern: re.Pattern[str], text: str) -> Iterator[re.Match[str]]:
    return pattern.finditer(text) if len(text) <= WINDOW else _in_windows(pattern, text)


def split(pattern: re.Pattern[str], text: str) -> Iterator[str]:
    done = 0
    for match in finditer(pattern, text):
        yield text[done : match.start()]
        done = match.end()
    yield text[done:]


def sub(pattern: re.Pattern[str], replace: Callable[[re.Match[str]], str], text: str) -> str:
    pieces, done = [], 0
    for match in finditer(pattern, text):
        pieces += [text[done : match.start()], replace(match)]
        done = match.end()
    return "".join(pieces) + text[done:]


def _in_windows(pattern: re.Pattern[str], text: str) -> Iterator[re.Match[str]]:
    start = 0
    while start <= len(text):
        stop = start + WINDOW
        for match in pattern.finditer(text, start, stop + OVERLAP):
            if match.start() >= stop:
                break
            yield match
            start = match.end()
        start = max(start, stop)
