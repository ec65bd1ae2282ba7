"""Each tracer's way of describing a model call. `read` gives None for a span that is something else."""

import re
from typing import Protocol

from conversations.formats.otlp.conventions import (
    claude_code,
    genai,
    langfuse,
    langsmith,
    litellm,
    openinference,
    vercel,
)
from conversations.formats.otlp.reports import Report
from conversations.formats.otlp.spans import Span


class Convention(Protocol):
    def wrote(self, span: Span) -> bool: ...
    def read(self, span: Span) -> Report | None: ...


# The first that knows a span reads it. Most also write some of GenAI's attributes, so that comes last.
CONVENTIONS: tuple[Convention, ...] = (
    vercel,
    openinference,
    langfuse,
    langsmith,
    litellm,
    claude_code,
    genai,
)

_TOKEN_COUNT = re.compile(
    r"(?<!max.)(?:prompt|completion|input|output)[._]?tokens|token[._]?(?:count|usage)", re.I
)
_MODEL_NAME = re.compile(r"model(?:[._]?(?:name|id))?$", re.I)
_PROMPT = re.compile(r"prompt|messages|completion|input", re.I)
_MODEL = re.compile(r"claude-|gpt-|gemini-")


def convention_of(span: Span) -> Convention | None:
    return next((each for each in CONVENTIONS if each.wrote(span)), None)


def looks_like_a_call(span: Span) -> bool:
    """For a span in no known convention: it has token counts, or a model's name and a prompt."""
    names, get = span.attributes.keys, span.attributes.get
    if "count_tokens" in span.name:
        return False
    if any(map(_TOKEN_COUNT.search, names)):
        return True
    has_model = any(_MODEL.search(str(get(name))) for name in names if _MODEL_NAME.search(name))
    return has_model and any(map(_PROMPT.search, names))
