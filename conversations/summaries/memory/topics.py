"""What makes two items the same, or two values of the same thing."""

import re

from conversations.context import terms
from conversations.summaries.memory.phrases import pattern

_WHAT = r"(?P<what>(?:(?! (?:and|but|because|now|any ?more|instead|these days)\b)[^,.;!?，。；！？了]){1,80})"
_LIKES = pattern(rf"(?:\b(?:like|love|enjoy|hate|dislike)s? |喜欢|讨厌|爱吃){_WHAT}")
_PREFERS = pattern(rf"\bprefers? {_WHAT}")


def normalised(text: str) -> str:
    return " ".join(re.findall(r"\w+", text.casefold()))


def topic_of(kind: str, topic: str, text: str) -> str:
    """The stored topic, if there is one. "I prefer window seats" is about seats, and "I love jazz" jazz."""
    if topic or kind != "preferences":
        return topic
    if prefers := _PREFERS.search(text):
        matter, *rest = re.split(r" (?:by|via|in|on|at) ", prefers["what"], maxsplit=1)
        words = terms(matter)
        if re.search(r"\w (?:to|over) ", matter):
            return f"prefers one of {' '.join(sorted(words))}"
        return f"prefers {words[-1]}" if len(words) > (0 if rest else 1) else ""
    words = terms(likes["what"]) if (likes := _LIKES.search(text)) else []
    return f"likes {' '.join(words)}" if words else ""
