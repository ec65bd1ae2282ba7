"""The prompt cache at one call: how long its entries should last, and when it was last cold."""

from bisect import bisect_left, bisect_right
from functools import cached_property

from conversations.context.pauses import LIFETIMES, CallTimes, Lifetime, Pauses
from conversations.context.scene import UNLIMITED, Scene

RECENT_CALLS = 200
# What other conversations say counts as this many calls, so a conversation's own pauses soon outweigh it.
USUAL_CALLS = 8
BRISK = Pauses(short=4, long=1)  # Assumed where there are none, so that one pause is not taken for a habit.
MAX_NEW_SHARE = 0.2
LONG_PAUSES_TO_STOP_CACHING = 4

_NAMES = {"5m": "five-minute entries", "1h": "one-hour entries", None: "no entries"}


class Caching:
    """It goes by the times of messages, so it needs no record of what earlier contexts were."""

    def __init__(self, scene: Scene) -> None:
        self._scene, self._rates = scene, scene.source.cache_rates
        self._index = scene.history.index(CallTimes, scene.stored)
        self._call = bisect_left(self._index.replies, scene.stored)  # The one that is about to be made.
        pause = self._index.pause_before(self._call, scene.time)
        self._is_paused, self._is_long = (pause > lifetime for lifetime in LIFETIMES.values())

    @cached_property
    def lifetime(self) -> Lifetime | None:
        """None: an entry for the messages would cost more than it is likely to save."""
        return self._lifetime(self._call)

    @cached_property
    def cold_at(self) -> int:
        """How many messages there were at the latest call that found nothing cached, this one included."""
        if self._is_long or (self._is_paused and self._lifetime(self._call - 1) != "1h"):
            return self._scene.length
        cold = self._cold_calls()
        return self._index.replies[cold[bisect_left(cold, self._call) - 1]]

    @property
    def is_cold(self) -> bool:
        return self.cold_at == self._scene.length

    def tokens_until_cold(self) -> float:
        """What the history can be expected to gain from `cold_at` until the cache is cold again."""
        call = self._call_at(self.cold_at)
        return self._scene.weight(0, self.cold_at) / call * self._calls_until_cold(call) if call else 0

    def pays_to_rewrite(self, position: int, *, rewritten: int, removed: int) -> bool:
        """Whether to change a cached prefix at that message, rather than wait until the cache is cold."""
        call = self._call_at(position)
        loss = rewritten * (self._rates.write(self._lifetime(call) or "5m") - self._rates.read)
        return removed * self._rates.read * self._calls_until_cold(call) > loss

    @property
    def reason(self) -> str:
        if self._scene.settings.cache_ttl != "auto":
            return ""
        chosen_at, usual = self._last_paused(self._call), self._scene.source.usual_pauses
        if not (chosen_at or usual):
            return "Five-minute cache entries, since no pause of over five minutes is known."
        sources = ["this conversation"] if chosen_at else []
        sources += [f"the {usual.whose}'s earlier conversations"] if usual else []
        pauses, costs = self._expected(chosen_at), self._costs(chosen_at)
        prices = " and ".join(f"{cost:.0%} with {_NAMES[each]}" for each, cost in costs.items() if each)
        choice = f"Cached with {_NAMES[self.lifetime]}" if self.lifetime else "The messages are not cached"
        return (
            f"{choice}. Going by {' and '.join(sources)}, about {pauses.hit_rate('5m'):.0%} of calls come "
            f"within five minutes of the last, and {pauses.hit_rate('1h'):.0%} within an hour. "
            f"Against no caching, prompts should cost {prices}."
        )

    def _lifetime(self, call: int) -> Lifetime | None:
        """It is chosen after a pause, when five-minute entries have expired, and holds until the next."""
        if (fixed := self._scene.settings.cache_ttl) != "auto":
            return fixed
        chosen_at = self._last_paused(call)
        costs = self._costs(chosen_at)
        if call > chosen_at or self._own(call).long < LONG_PAUSES_TO_STOP_CACHING:
            del costs[None]
        return min(costs, key=costs.__getitem__)

    def _costs(self, call: int) -> dict[Lifetime | None, float]:
        scene, pauses = self._scene, self._expected(call)
        said = scene.weight(0, scene.length if call == self._call else self._index.replies[call])
        prompt = min(scene.source.head_tokens + said, scene.settings.token_budget or UNLIMITED)
        new_share = min(said / (call + 1) / max(prompt, 1), MAX_NEW_SHARE)
        return {each: pauses.cost(each, self._rates, new_share) for each in (*LIFETIMES, None)}

    def _expected(self, call: int) -> Pauses:
        usual = self._scene.source.usual_pauses
        return self._own(call).plus(usual.pauses if usual else BRISK, USUAL_CALLS)

    def _own(self, call: int) -> Pauses:
        first = max(call - RECENT_CALLS, 0)
        if call < self._call:
            return self._index.pauses(first, call)
        this = Pauses(not self._is_paused, self._is_paused and not self._is_long, self._is_long)
        return self._index.pauses(first, call - 1).plus(this, 1)

    def _calls_until_cold(self, call: int) -> float:
        return 1 / max(1 - self._expected(call).hit_rate(self._lifetime(call)), 1 / RECENT_CALLS)

    def _last_paused(self, call: int) -> int:
        if call == self._call and self._is_paused:
            return call
        paused = self._index.after_pause
        return paused[bisect_right(paused, min(call, self._call - 1)) - 1]

    def _call_at(self, position: int) -> int:
        return bisect_left(self._index.replies, position, hi=self._call)

    def _cold_calls(self) -> list[int]:
        """For each call after a pause, the latest cold call by then. The list is kept, and only grows."""
        scene, index = self._scene, self._index
        source, settings = scene.source, scene.settings
        key = (
            "cold",
            self._rates,
            source.usual_pauses,
            source.head_tokens,
            settings.token_budget,
            settings.cache_ttl,
        )
        cold: list[int] = scene.history.cached(key, list)
        for call in index.after_pause[len(cold) : bisect_left(index.after_pause, self._call)]:
            is_cold = index.pauses(call, call).long or self._lifetime(call - 1) != "1h"
            cold.append(call if is_cold else cold[-1])
        return cold
