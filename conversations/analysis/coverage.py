"""How much of a period's spend the analysis can speak for."""

from dataclasses import dataclass

from django.db.models import Sum

from conversations.analysis import due, findings
from conversations.models import VersionTotal
from costs.models import Purpose
from costs.reports.selection import Selection

EMBEDDINGS_AGENT = "embeddings"  # They have neither a cache nor parts.


@dataclass(frozen=True)
class Coverage:
    """The bots' billed calls, and those of them that have been analysed."""

    calls: int
    cost_nanos: int
    prompt_tokens: int
    read_tokens: int
    written_tokens: int
    analysed_calls: int
    analysed_nanos: int
    comparable_calls: int
    unpriced_calls: int
    pending_calls: int

    @classmethod
    def of(cls, selection: Selection) -> "Coverage":
        charged = selection.totals().filter(purpose=Purpose.CHAT).exclude(agent=EMBEDDINGS_AGENT)
        columns = ["calls", "cost_nanos", "input_tokens", "cache_read_tokens", "cache_write_tokens"]
        calls, cost, plain, read, written = charged.aggregate(*(Sum(each) for each in columns)).values()
        columns = ["billed_calls", "cost_nanos", "comparable_calls", "unpriced_calls"]
        analysed = findings.totals(VersionTotal, selection).aggregate(*(Sum(each) for each in columns))
        sums = [calls, cost, (plain or 0) + (read or 0) + (written or 0), read, written, *analysed.values()]
        return cls(*(int(each or 0) for each in sums), pending_calls=due.count(selection))  # type: ignore[misc]

    @property
    def has_more_pending(self) -> bool:
        return self.pending_calls >= due.MOST_COUNTED

    @property
    def calls_without_request(self) -> int:
        """While calls are pending, those that have none cannot be told from them."""
        return 0 if self.has_more_pending else max(0, self.calls - self.analysed_calls - self.pending_calls)

    @property
    def incomparable_calls(self) -> int:
        return self.analysed_calls - self.comparable_calls

    @property
    def is_unpriced(self) -> bool:
        return bool(self.unpriced_calls) and not self.cost_nanos

    @property
    def other_nanos(self) -> int:
        return self.cost_nanos - self.analysed_nanos

    @property
    def cached_share(self) -> float | None:
        return self.read_tokens / self.prompt_tokens if self.prompt_tokens else None

    def notes(self, *, of_cache: bool = False) -> list[str]:
        """What the figures lack."""
        notes = []
        if self.pending_calls:
            count = f"{'Over ' * self.has_more_pending}{self.pending_calls:,}"
            notes.append(f"{count} of these calls are still being analysed, and the figures lack them.")
        if count_without := self.calls_without_request:
            unknown = (
                "Their usage says how much was cached, but not how much could have been, or why not."
                if of_cache
                else "Their usage says what they cost, but not what their prompts held."
            )
            notes.append(
                f"{count_without:,} of {self.calls:,} calls came without their request, or it has been "
                f"deleted. {unknown}"
            )
        if of_cache and self.incomparable_calls:
            notes.append(
                f"{self.incomparable_calls:,} of {self.calls:,} calls cannot be compared: the server ran "
                "tools or held the history, or a tracer cut the request or left out the cache's counts."
            )
        if self.unpriced_calls:
            notes.append(f"{self.unpriced_calls:,} of these calls have no price, and the amounts lack them.")
        return notes
