"""Other ways to fit a history into a budget. Each gives the text that it would send."""

import re
from functools import cache

import numpy as np
from langchain_core.messages import convert_to_messages, trim_messages
from rank_bm25 import BM25Okapi

from conversations.context import count_text
from conversations.context.blocks import as_json
from conversations.context.words import terms

IDENTIFIER = re.compile(r"(?<![\w-])(?=[\w-]*\d)[\w-]{5,40}(?![\w-])")
NEIGHBOUR_SHARES = {1: 0.4, 2: 0.25}


@cache
def tokens(text):
    return count_text(text) + 3


def text(message):
    return message.text + "".join(as_json(call["args"]) for call in getattr(message, "tool_calls", []))


def texts(messages):
    return [text(message) for message in convert_to_messages(messages)]


def langchain(messages, budget):
    def count(some):
        return sum(tokens(text(message)) for message in some)

    kept = trim_messages(convert_to_messages(messages), max_tokens=budget, token_counter=count)
    return "\n".join(map(text, kept))


def identifier_list(messages, budget):
    """Half the budget for the newest messages, and half for a bare list of identifiers, the newest first."""
    found = dict.fromkeys(reversed(IDENTIFIER.findall("\n".join(texts(messages)))))
    return langchain(messages, budget // 2) + "\n" + _filled(found, budget // 2)


class Bm25:
    """The question, and the earlier messages that score best for it. The stems are ctxadmin's own."""

    def __init__(self, messages):
        self.texts = texts(messages)
        self.index = BM25Okapi([terms(each) for each in self.texts])

    def plain(self, question, budget):
        return self._best(self.index.get_scores(terms(question)), question, budget)

    def with_neighbours(self, question, budget):
        """Each message also gets a share of the better score next to it, and of the better one two away."""
        own = self.index.get_scores(terms(question))
        scores = own.copy()
        for distance, share in NEIGHBOUR_SHARES.items():
            padded = np.pad(own, distance)
            scores += share * np.maximum(padded[: len(own)], padded[2 * distance :])
        return self._best(scores, question, budget)

    def _best(self, scores, question, budget):
        ranked = np.argsort(scores, kind="stable")[::-1]  # Of equals, the newest first.
        return _filled([question, *(self.texts[at] for at in ranked)], budget)


def _filled(pieces, budget):
    """Those that still fit when their turn comes."""
    kept = []
    for piece in pieces:
        if tokens(piece) <= budget:
            kept.append(piece)
            budget -= tokens(piece)
    return "\n".join(kept)
