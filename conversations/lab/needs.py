"""Which facts each reply needed from earlier messages, and whether a context held them."""

from bisect import bisect_left
from collections import defaultdict
from collections.abc import Iterable, Sequence
from dataclasses import dataclass

from cachetools import LRUCache

from conversations.lab.mentions import Mention, MentionFinder


@dataclass(frozen=True)
class Need:
    fact: str
    kind: str
    text: str  # As it was last written before the reply.
    said_at: int


class Needs:
    """The facts of one conversation. `fixed` is what every request has: the system prompt and tools."""

    def __init__(self, roles: Sequence[str], texts: Sequence[str], fixed: str) -> None:
        given = (text for role, text in zip(roles, texts, strict=True) if role != "assistant")
        self._finder = MentionFinder(given, [fixed, *texts])
        self._facts: LRUCache[str, frozenset[str]] = LRUCache(4096)
        self._fixed_facts = self._facts_in(fixed)
        self._mentions = [self._read_mentions(text) for text in texts]
        self._positions: dict[str, list[int]] = defaultdict(list)
        for position, mentions in enumerate(self._mentions):
            for fact in mentions:
                self._positions[fact].append(position)

    def of(self, reply: range, answered: int) -> list[Need]:
        """What the messages in `reply` reuse from before position `answered`, where its question begins.

        A fact in the question itself is left out: every strategy sends that, so it would only pad the scores.
        """
        used = {fact: mention for at in reply for fact, mention in self._mentions[at].items() if mention.kind}
        needs = []
        for fact, mention in used.items():
            said_at = self._last_said(fact, reply.start)
            if 0 <= said_at < answered and fact not in self._fixed_facts:
                needs.append(Need(fact, mention.kind, self._mentions[said_at][fact].text, said_at))
        return needs

    def is_held(self, need: Need, spans: Iterable[range], texts: Iterable[str]) -> bool:
        """Whether it is in a run of stored messages, or in text that a strategy wrote."""
        if any(self._last_said(need.fact, span.stop) >= span.start for span in spans):
            return True
        # By the line, since most of a record's lines are the same from one call to the next.
        return any(need.fact in self._facts_in(line) for text in texts for line in text.splitlines())

    def _last_said(self, fact: str, before: int) -> int:
        positions = self._positions[fact]
        earlier = bisect_left(positions, before)
        return positions[earlier - 1] if earlier else -1

    def _read_mentions(self, text: str) -> dict[str, Mention]:
        mentions: dict[str, Mention] = {}
        for mention in self._finder.mentions(text):
            if mention.kind or mention.fact not in mentions:
                mentions[mention.fact] = mention
        return mentions

    def _facts_in(self, text: str) -> frozenset[str]:
        facts = self._facts.get(text)
        if facts is None:
            facts = self._facts[text] = frozenset(mention.fact for mention in self._finder.mentions(text))
        return facts
