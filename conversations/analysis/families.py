"""Telling which agents are one bot that chooses its tools for each call.

Recording takes calls with few tools in common for those of different agents, though they have one prompt.
"""

from collections.abc import Collection

from conversations import hash_sets
from conversations.models import Agent

SAME_PROMPT = 0.8  # The share of their pairs of words that two prompts have in common.


def merged(agent_ids: Collection[int | None]) -> dict[int | None, int]:
    """For each of these agents that has the prompt of an older one, that one's id."""
    found: dict[int | None, int] = {}
    if len(ids := set(filter(None, agent_ids))) < 2:
        return found
    oldest: dict[int, frozenset[int]] = {}
    for pk, packed in Agent.objects.filter(pk__in=ids).order_by("pk").values_list("pk", "word_pairs"):
        pairs = hash_sets.unpack(packed)
        alike = (other for other, its in oldest.items() if len(pairs & its) > SAME_PROMPT * len(pairs | its))
        if same := next(alike, None):
            found[pk] = same
        else:
            oldest[pk] = pairs
    return found
