"""What a call could have read from the cache, given an earlier call, and why it did not.

The billed usage says what was read and written. The two requests only say how much they share, and where they
first differ.
"""

from collections import Counter
from datetime import timedelta
from itertools import accumulate
from typing import NamedTuple

from django.utils.functional import cached_property

from conversations.analysis.causes import Cause, Kind
from conversations.analysis.outlines import FIVE_MINUTES, HOUR, Level, Outline, Part
from conversations.analysis.stored_calls import StoredCall
from conversations.lab.cache import LOOKBACK_BLOCKS, min_cacheable_tokens
from costs.pricing import names

LEAST_MISSED = 50  # Tokens.
LEAST_MISSED_ELSEWHERE = 300  # Other providers cache in steps of 128 tokens.
LEAST_TRIMMED = 20  # Tokens. A history that shrinks by fewer was only reworded.
SHORT = 1024  # Tokens. Fewer behind the last marker make no finding by themselves.
SHORT_SHARE = 0.2  # Unless they are this share of the cached prompt, and so cost twice as much as it.
LEAST_PROMPT = 300  # Of a system prompt that a new thread missed, behind tools that it read.
SURELY_READ = 0.7  # Of a prefix's estimated size. A read of as much is taken to be that prefix.
STEP = 0.7  # A cut that leaves at most this share of the history is deliberate.
FIRST_TOKEN = timedelta(seconds=1)  # An entry can be read once its call has begun to answer.

_DIAGNOSES = {
    "model_changed": Cause.MODEL,
    "system_changed": Cause.SYSTEM,
    "tools_changed": Cause.TOOLS,
    "messages_changed": Cause.HISTORY,
}
_OF_MESSAGES = (Cause.HISTORY, Cause.NO_MARKER)

Reason = tuple[Cause, Kind]


class Miss(NamedTuple):
    cause: Cause
    kind: Kind
    tokens: int
    is_diagnosed: bool = False
    dropped: int = 0  # Tokens that it cut from the history, which a cure would go on sending for a while.
    shortened: int = 0  # Tokens of history before the cut, as earlier cuts left them.
    changed: int = 0  # Tokens of new text in its system prompt, which a cure would not write to the cache.


class _Billed:
    """A call's outline beside its billed prompt."""

    def __init__(self, call: StoredCall) -> None:
        assert call.charge
        self.call, self.outline, self.units = call, call.outline, call.outline.units
        self.prompt, self.read = call.charge.prompt_tokens, call.charge.cache_read_tokens
        self.written = call.charge.cache_write_tokens
        # Other providers cache all that they can, unasked, and most report no writes.
        self.is_automatic = not (names.parse(call.charge.model).is_claude or call.outline.markers)
        self.cached = self.prompt if self.is_automatic else self.read + self.written
        self.scale = self.prompt / (call.outline.tokens or 1)

    @cached_property
    def sizes(self) -> list[float]:
        """The estimated tokens before each unit, and then of all."""
        return [0, *accumulate(unit.tokens * self.scale for unit in self.units)]

    @cached_property
    def covered(self) -> int:
        """How many units it read or wrote."""
        if self.cached and self.outline.markers:
            return max(self.outline.markers) + 1
        return self.units_in(self.cached)

    def units_in(self, tokens: float) -> int:
        return min(range(len(self.sizes)), key=lambda count: abs(self.sizes[count] - tokens))

    @property
    def wrote_for_an_hour(self) -> bool:
        return bool(self.call.usage and self.call.usage.tokens().cache_write_1h)


class Comparison:
    """A call and the one before it in its thread, or else the agent's latest. Both must be comparable.

    `earlier_missed` is how many tokens the earlier call itself missed.
    """

    def __init__(
        self, call: StoredCall, earlier: StoredCall, *, in_thread: bool, earlier_missed: int
    ) -> None:
        self._now, self._then = _Billed(call), _Billed(earlier)
        self._in_thread, self._earlier_missed = in_thread, earlier_missed
        self._gap, self._least = call.at - earlier.at, min_cacheable_tokens(call.model)
        self._common = common_units(call.outline, earlier.outline)
        self._compared = len(self._now.units) if in_thread else self._shared_opening()
        self._has_prompt_in_message = not in_thread and self._is_prompt_in_message()
        self._compared += self._has_prompt_in_message

    @property
    def is_cold(self) -> bool:
        """Whether no entry of the earlier call was to be expected, so that this comparison shows nothing."""
        if self._gap <= self._lifetime:
            return False
        if not (self._in_thread and self._then.cached) or self._then.is_automatic:
            return True
        return self._gap > HOUR and self._change() is not None

    def misses(self) -> list[Miss]:
        """First the shared tokens that it wrote again, then those that it left outside the cache."""
        if self.is_cold or self._reusable() < self._least:
            return []
        found = Counter[Reason]()
        rewritten = self._rewritten()
        if rewritten >= self._tolerance and (reason := self._change() or self._other_reason()):
            found[reason] += rewritten
        found.update(self._uncached())
        if self._has_prompt_in_message:
            found = Counter(
                {
                    (cause, Kind.OPENING if cause in _OF_MESSAGES else kind): tokens
                    for (cause, kind), tokens in found.items()
                }
            )
        return [
            Miss(
                cause,
                kind,
                tokens,
                dropped=self._dropped() if kind in (Kind.SLID, Kind.TRIMMED) else 0,
                shortened=self._shortened() if kind == Kind.TRIMMED else 0,
                changed=self._changed(rewritten) if cause == Cause.SYSTEM else 0,
            )
            for (cause, kind), tokens in found.items()
            if tokens >= LEAST_MISSED
        ]

    def _dropped(self) -> int:
        """How much shorter the earlier call's messages have become."""
        ours, theirs = self._now.units[self._common :], self._then.units[self._common :]
        ends = [at + 1 for at, unit in enumerate(ours) if theirs and unit.key == theirs[-1].key]
        end = max(ends, default=len(theirs))
        shorter = sum(unit.tokens for unit in theirs) - sum(unit.tokens for unit in ours[:end])
        return max(0, round(shorter * self._now.scale))

    def _shortened(self) -> int:
        return round(self._now.sizes[self._common] - self._now.sizes[self._now.outline.head])

    def _changed(self, rewritten: int) -> int:
        """What it wrote besides the shared tokens and its new messages. 0 where that cannot be told."""
        now, before = self._now, self._then.outline.messages
        end = now.outline.head + len(before)
        is_carried_on = before and end <= len(now.units) and now.units[end - 1].key == before[-1].key
        if not (self._in_thread and is_carried_on):
            return 0
        return max(0, round(min(now.cached, now.sizes[end])) - now.read - rewritten)

    @property
    def _tolerance(self) -> int:
        if not self._in_thread and self._now.read:  # What follows the part that it read may be a user's own.
            return self._least if self._units_read > len(self._now.outline.tools.units) else LEAST_PROMPT
        return LEAST_MISSED_ELSEWHERE if self._now.is_automatic else LEAST_MISSED

    @cached_property
    def _lifetime(self) -> timedelta:
        markers = self._then.outline.markers
        within = [lifetime for at, lifetime in sorted(markers.items()) if at < self._compared]
        if within or markers:
            return within[-1] if within else max(markers.values())
        return HOUR if self._then.wrote_for_an_hour or self._now.wrote_for_an_hour else FIVE_MINUTES

    @property
    def _is_extension(self) -> bool:
        """Then the earlier call's billed size says exactly what the two share."""
        same_tokenizer = self._now.call.model == self._then.call.model
        return self._in_thread and same_tokenizer and self._common == len(self._then.units)

    def _shared_opening(self) -> int:
        """Threads share their prompt and tools, and any long run of messages that they all open with."""
        now = self._now
        head, common = now.outline.head, min(self._common, len(now.units) - 1)
        return common if common > head and now.sizes[common] - now.sizes[head] >= self._least else head

    def _is_prompt_in_message(self) -> bool:
        """Whether it has too short a system prompt to cache, and may have its instructions in a message."""
        now, head = self._now, self._now.outline.head
        return (
            not now.read
            and self._compared == head < len(now.units)
            and now.sizes[head] < self._least <= now.sizes[head + 1] - now.sizes[head]
            and now.call.exchange.conversation_id != self._then.call.exchange.conversation_id
        )

    def _shared(self, start: int, *, among: int | None = None) -> float:
        """The tokens from this unit on that the earlier call held too, `among` its first units."""
        theirs = self._then.units[:among]
        same = min(self._common, len(theirs), self._compared)
        ours, theirs = self._now.units[max(start, same) : self._compared], theirs[same:]
        keys, held = {unit.key for unit in ours}, {unit.key for unit in theirs}
        passages = Counter(key for unit in theirs if unit.key not in keys for key, _ in unit.passages)
        tokens = 0.0
        for unit in ours:
            if unit.key in held:
                tokens += unit.tokens
            elif unit.passages:
                kept = 0
                for key, length in unit.passages:
                    kept += length if passages[key] > 0 else 0
                    passages[key] -= 1
                tokens += unit.tokens * kept / sum(length for _, length in unit.passages)
        return max(0, self._now.sizes[same] - self._now.sizes[start]) + tokens * self._now.scale

    def _reusable(self) -> float:
        return self._then.prompt if self._is_extension else self._shared(0)

    def _rewritten(self) -> int:
        now, then = self._now, self._then
        room = now.cached - now.read
        if self._is_extension:
            return min(then.cached - now.read, room)
        if not (room and then.cached):
            return 0
        return min(round(self._shared(self._units_read, among=then.covered)), room)

    @cached_property
    def _units_read(self) -> int:
        now, then = self._now, self._then
        start = now.units_in(now.read)
        entries = [at + 1 for at in then.outline.markers] or [then.outline.head]
        for end in entries:  # Estimates are too rough to find a small miss at the end of a prefix.
            if (
                start < end <= min(self._common, now.outline.head)
                and now.read >= SURELY_READ * now.sizes[end]
            ):
                start = end
        return start

    def _uncached(self) -> dict[Reason, int]:
        now = self._now
        outside, markers = now.prompt - now.cached, now.outline.markers
        if not outside or (now.cached and now.covered == len(now.units)) or self._gap > self._lifetime:
            return {}
        shared = self._then.prompt - now.cached if self._is_extension else self._shared(now.covered)
        tokens = min(round(shared), outside)
        if now.cached:
            kind = self._unmarked(tokens)
            return {(Cause.NO_MARKER, kind): tokens} if kind else {}
        if markers and now.sizes[max(markers) + 1] * SURELY_READ >= self._least:
            return {(Cause.UNKNOWN, Kind.IGNORED): tokens}
        if markers and max(markers) == len(now.units) - 1:
            return {}
        reason = Cause.NO_MARKER, Kind.TOO_EARLY if markers else Kind.PLAIN
        if (change := self._change()) is None or change[0] == Cause.SETTINGS:
            return {reason: tokens}
        # A marker would only have helped as far as the first difference.
        before = 0 if change[0] == Cause.MODEL else min(tokens, round(now.sizes[self._common]))
        before *= before >= self._least
        return {reason: before, change: tokens - before}

    def _unmarked(self, tokens: int) -> Kind | None:
        """What the shared tokens after its last marker are. None if they are too few to count."""
        covered, head = self._now.covered, self._now.outline.head
        if tokens >= min(self._least, SHORT):
            return Kind.PROMPT if covered < head and not self._in_thread else Kind.HISTORY
        if not (self._in_thread and covered == head):
            return None
        return Kind.HISTORY if tokens >= SHORT_SHARE * self._now.cached else Kind.SHORT_HISTORY

    def _change(self) -> Reason | None:
        """The first difference, in the order in which the API reads a request."""
        now, then, at = self._now, self._then, self._common
        if now.call.model != then.call.model:
            return Cause.MODEL, Kind.PLAIN
        end = then.covered if then.cached else len(then.units)
        levels = {each.units[at].level for each in (now, then) if at < min(len(each.units), end)}
        if Level.TOOLS in levels:
            return Cause.TOOLS, _tools_kind(now.outline, then.outline)
        if levels and self._in_thread and self._is_step():
            return Cause.HISTORY, Kind.STEPPED
        if Level.SYSTEM in levels:
            return Cause.SYSTEM, Kind.PLAIN
        if not self._in_thread:
            return None
        if now.outline.settings != then.outline.settings:
            return Cause.SETTINGS, Kind.PLAIN
        if levels and not self._is_another_try():
            if self._has_slid():
                return Cause.HISTORY, Kind.SLID
            return Cause.HISTORY, Kind.TRIMMED if self._dropped() >= LEAST_TRIMMED else Kind.PLAIN
        if (now.call.exchange.details or {}).get("context_edits"):
            return Cause.HISTORY, Kind.SERVER
        return None

    def _other_reason(self) -> Reason | None:
        """Why a request with no difference missed. None if a sound bot's would have too."""
        now, then = self._now, self._then
        took = timedelta(milliseconds=then.call.exchange.latency_ms or 0)
        if now.is_automatic or (self._in_thread and self._is_another_try()):
            return None
        if self._in_thread and self._gap + took > self._lifetime:
            return Cause.EXPIRED, Kind.LONG_PAUSE if self._gap > HOUR else Kind.PLAIN
        if not self._in_thread:
            is_in_flight = not then.read and self._gap < max(took, FIRST_TOKEN)
            if is_in_flight or self._gap + took > self._lifetime:
                return None
            if self._has_prompt_in_message and self._common < self._compared:
                return Cause.HISTORY, Kind.OPENING
            if then.outline.markers and self._compared - 1 not in then.outline.markers:
                return Cause.NO_MARKER, Kind.PROMPT
            return Cause.UNKNOWN, Kind.PLAIN
        if any(unit.has_image for unit in now.units) != any(unit.has_image for unit in then.units):
            return Cause.SETTINGS, Kind.IMAGES
        had_thinking = any(part == Part.THINKING for unit in then.units for part, _ in unit.parts)
        if had_thinking and now.read and now.units[-1].starts_turn:
            return None  # Some models drop the thinking of a turn when the next begins.
        following = min((at for at in now.outline.markers if at >= then.covered - 1), default=0)
        added = sum(unit.blocks for unit in now.units[then.covered : following + 1])
        return Cause.UNKNOWN, Kind.LOOKBACK if added >= LOOKBACK_BLOCKS else Kind.PLAIN

    def _is_another_try(self) -> bool:
        """A user has edited a message, or asked for another reply."""
        count = len(self._now.units)
        return count - 1 <= self._common < len(self._then.units) and self._common > self._now.outline.head

    def _has_slid(self) -> bool:
        """Whether it lacks a run of older messages, and has those that came after them."""
        ours, theirs = self._now.units[self._common :], self._then.units[self._common :]
        return len(ours) > 1 and any(unit.key == ours[0].key for unit in theirs[1:])

    def _is_step(self) -> bool:
        now, then = (sum(unit.tokens for unit in each.outline.messages) for each in (self._now, self._then))
        return now <= STEP * then and not self._earlier_missed and not self._is_another_try()


def common_units(one: Outline, other: Outline) -> int:
    """How many units the two begin with alike."""
    pairs = enumerate(zip(one.units, other.units, strict=False))
    return next((at for at, (a, b) in pairs if a.key != b.key), min(len(one.units), len(other.units)))


def with_diagnosis(call: StoredCall, found: list[Miss]) -> list[Miss]:
    """The API's own diagnosis outranks ours."""
    reason = ((call.exchange.details or {}).get("diagnostics") or {}).get("cache_miss_reason") or {}
    if not call.charge or (cause := _DIAGNOSES.get(reason.get("type", ""))) is None:
        return found
    given = reason.get("cache_missed_input_tokens")
    tokens = given if isinstance(given, int) else sum(miss.tokens for miss in found)
    tokens = min(tokens, call.charge.prompt_tokens - call.charge.cache_read_tokens)
    ours = next((miss for miss in found if miss.cause == cause), Miss(cause, Kind.PLAIN, 0))
    return [ours._replace(tokens=tokens, is_diagnosed=True, changed=0)] if tokens > 0 else found


def _tools_kind(now: Outline, then: Outline) -> Kind:
    ours, theirs = ({(unit.name, *unit.passages) for unit in each.tools.units} for each in (now, then))
    if ours == theirs:
        return Kind.REORDERED
    return (
        Kind.EDITED
        if {each.name for each in now.tools.units} == {each.name for each in then.tools.units}
        else Kind.PLAIN
    )
