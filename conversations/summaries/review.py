"""How good a summary is: how much it shrank its messages, what it cost, and which key facts it lost."""

import re
from collections.abc import Sequence
from dataclasses import dataclass
from functools import cache
from itertools import accumulate

from conversations.context import KeyFact, count_text, key_facts
from conversations.context.facts import corrected_facts
from conversations.corrections import corrected_summary, corrections_of
from conversations.models import Conversation, Summary
from conversations.sources import history_of
from costs.models import Charge

# A summary cannot hold every figure that a tool returned, so only the highest-ranked facts are expected.
FACTS_CHECKED = 20


@dataclass(frozen=True)
class Review:
    summary: Summary
    text: str  # With corrections applied.
    tokens: int
    covered_tokens: int
    charges: list[Charge]
    facts: list[KeyFact]

    @property
    def compression(self) -> float | None:
        """How many tokens of messages each of its tokens stands for."""
        return self.covered_tokens / self.tokens if self.covered_tokens and self.tokens else None

    @property
    def cost_nanos(self) -> int | None:
        """Unknown where a model wrote it, and a call is unpriced or was not recorded."""
        if self.summary.source != Summary.Source.MODEL:
            return 0
        costs = [charge.cost_nanos for charge in self.charges if charge.cost_nanos is not None]
        return sum(costs) if costs and len(costs) == len(self.summary.charge_keys) else None

    @property
    def lost_facts(self) -> list[KeyFact]:
        text = _comparable(self.text)
        return [fact for fact in self.facts if not _holds(text, _comparable(fact.value))]


def reviews(conversation: Conversation, summaries: Sequence[Summary]) -> list[Review]:
    if not summaries:
        return []
    keys = [key for summary in summaries for key in summary.charge_keys]
    charges = Charge.objects.in_bulk(keys, field_name="key")
    corrections = corrections_of(conversation)
    with history_of(conversation) as history:
        running = list(accumulate((entry.tokens for entry in history.entries), initial=0))
        facts = cache(
            lambda covers: list(corrected_facts(key_facts(history, covers, FACTS_CHECKED), corrections))
        )
        return [
            Review(
                summary,
                text=corrected_summary(summary, corrections).text,
                tokens=count_text(summary.summary),
                covered_tokens=0 if summary.is_redacted else running[summary.covers],
                charges=[charges[key] for key in summary.charge_keys if key in charges],
                facts=facts(summary.covers),
            )
            for summary in summaries
        ]


def _comparable(text: str) -> str:
    """So that $1,200.00 is $1200."""
    return re.sub(r"(?<=\d)(?:,(?=\d{3})|\.00\b)", "", text.casefold())


def _holds(text: str, value: str) -> bool:
    """Whole: a summary that says 482130 has lost 48213."""
    return bool(re.search(rf"(?<![0-9a-z]){re.escape(value)}(?![0-9a-z])", text))
