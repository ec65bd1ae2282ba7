"""Substring search over conversations, in any script and letter case."""

from conversations.search.finding import first_matches, matching, messages_with, page, some_messages
from conversations.search.folding import MAX_QUERY_LENGTH
from conversations.search.indexing import index, reindex, reindex_message, retitle, unindex

__all__ = [
    "MAX_QUERY_LENGTH",
    "first_matches",
    "index",
    "matching",
    "messages_with",
    "page",
    "reindex",
    "reindex_message",
    "retitle",
    "some_messages",
    "unindex",
]
