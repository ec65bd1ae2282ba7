"""Substring search over conversations, in any script and letter case."""

from conversations.search.finding import (
    MAX_QUERY_LENGTH,
    first_matches,
    matching,
    messages_with,
    page,
    some_messages,
)
from conversations.search.indexing import index, reindex, retitle

__all__ = [
    "MAX_QUERY_LENGTH",
    "first_matches",
    "index",
    "matching",
    "messages_with",
    "page",
    "reindex",
    "retitle",
    "some_messages",
]
