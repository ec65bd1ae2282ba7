"""Two prompt versions side by side."""

import math
from collections.abc import Callable
from typing import Any, NamedTuple

from conversations.analysis import releases
from conversations.analysis.releases import Release, Sample
from conversations.models.flags import FlagKind
from ctxkit.templatetags.kit import UNKNOWN, latency, number, percent, usd

LEAST_CONVERSATIONS = 10  # On each side, before a change is called better or worse.
LEAST_CHANGE = 0.1
CLEAR = 1.96  # Standard errors.


class Row(NamedTuple):
    label: str
    before: str
    after: str
    change: str = ""
    verdict: str = ""  # "better", "worse", or empty where it is neither or cannot be told.


class _Side(NamedTuple):
    release: Release
    sample: Sample


def rows(old: Release | None, new: Release) -> list[Row]:
    before, after = old and _Side(old, releases.sample(old.version)), _Side(new, releases.sample(new.version))
    is_telling = min(old.conversations if old else 0, new.conversations) >= LEAST_CONVERSATIONS

    def amount(
        label: str, value: Callable[[_Side], float | None], shown: Callable[[Any], str], good: int = 0
    ) -> Row:
        """`good` is the sign of a change for the better."""
        was, now = value(before) if before else None, value(after)
        if not was or now is None:
            return Row(label, shown(was), shown(now))
        change = now / was - 1
        is_clear = is_telling and abs(change) >= LEAST_CHANGE
        return Row(
            label, shown(was), shown(now), _signed(f"{change:+,.0%}"), _verdict(good * change * is_clear)
        )

    def rate(label: str, counts: Callable[[_Side], tuple[int, int]]) -> Row:
        was, now = counts(before) if before else (0, 0), counts(after)
        shown_was, shown_now = (
            f"{part / whole:.1%} ({part:,} of {whole:,})" if whole else UNKNOWN for part, whole in (was, now)
        )
        if not (was[1] and now[1]):
            return Row(label, shown_was, shown_now)
        change, pooled = now[0] / now[1] - was[0] / was[1], (was[0] + now[0]) / (was[1] + now[1])
        is_clear = abs(change) > CLEAR * math.sqrt(pooled * (1 - pooled) * (1 / was[1] + 1 / now[1]))
        return Row(
            label,
            shown_was,
            shown_now,
            _signed(f"{100 * change:+.1f} points"),
            _verdict(-change * (is_telling and is_clear)),
        )

    def cached() -> Row:
        was, now = old.cached_share if old else None, new.cached_share
        row = Row("Prompt read from the cache", percent(was), percent(now))
        if was is None or now is None:
            return row
        is_clear = is_telling and abs(now - was) >= LEAST_CHANGE
        return row._replace(
            change=_signed(f"{100 * (now - was):+.0f} points"), verdict=_verdict((now - was) * is_clear)
        )

    def flagged(kind: FlagKind) -> Row:
        return rate(f"Flag: {kind.label}", lambda side: (side.sample.flags[kind], side.sample.conversations))

    kinds = [kind for kind in FlagKind if any(side.sample.flags[kind] for side in (before, after) if side)]
    return [
        Row("Conversations", number(old.conversations if old else None), number(new.conversations)),
        Row("Calls", number(old.calls if old else None), number(new.calls)),
        amount("Cost a conversation", lambda side: side.release.nanos_a_conversation, usd, -1),
        amount("Cost a call", lambda side: side.release.nanos_a_call, usd, -1),
        amount(
            "Calls a conversation",
            lambda side: side.release.calls / (side.release.conversations or 1),
            _tenths,
        ),
        amount("Prompt tokens a call", lambda side: side.release.prompt_tokens_a_call, number),
        cached(),
        amount("Median latency", lambda side: releases.percentile(side.sample.latencies, 50), latency, -1),
        amount("95th percentile", lambda side: releases.percentile(side.sample.latencies, 95), latency, -1),
        amount(
            "First token, median", lambda side: releases.percentile(side.sample.first_tokens, 50), latency, -1
        ),
        rate("Failed calls", lambda side: (side.release.failed_calls, side.release.calls)),
        rate("Flagged conversations", lambda side: (side.sample.flagged, side.sample.conversations)),
        *map(flagged, kinds),
    ]


def _verdict(gain: float) -> str:
    return "better" if gain > 0 else "worse" if gain < 0 else ""


def _signed(text: str) -> str:
    return text.replace("-", "−") if any(digit in text for digit in "123456789") else "None"


def _tenths(value: float | None) -> str:
    return UNKNOWN if value is None else f"{value:,.1f}"
