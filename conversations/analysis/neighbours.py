"""Choosing the earlier call that a call is compared with, among the stored profiles and the new ones."""

from collections import Counter, defaultdict
from collections.abc import Collection, Iterable, Sequence
from dataclasses import dataclass
from datetime import datetime, timedelta
from itertools import islice
from typing import Any
from uuid import UUID

from django.db import connection
from django.db.models import Max

from conversations.analysis.causes import RELEASED, Kind
from conversations.analysis.outlines import HOUR
from conversations.analysis.stored_calls import StoredCall
from conversations.models import CacheMiss, CallProfile, PromptVersion
from ctxkit.selects import Select

MOST_RECENT = 20
MOST_TRIED = 5  # Of those, in search of one that went to the same model.
MOST_SETUPS = 3  # Among that many calls. An agent with more has no one setup that a release could replace.
IN_USE_FOR = timedelta(minutes=30)  # A setup that changes after this long was replaced by a release.

_COPIED = [
    *("exchange_id", "conversation_id", "series", "family", "setup", "wording"),
    *("created_at", "missed_tokens", "is_comparable"),
]
_PROFILES = Select(CallProfile, [*_COPIED, "version_id"])


@dataclass(slots=True)
class Neighbour:
    exchange_id: int
    conversation_id: UUID
    series: int
    family: int | None
    setup: int
    wording: int
    created_at: datetime
    missed_tokens: int
    is_comparable: bool
    version: int  # Its digest.
    traits: Any = None

    @property
    def order(self) -> tuple[datetime, int]:
        return self.created_at, self.exchange_id


class Neighbours:
    """The billed calls around some new ones. `add` each new call, in time order, before asking about any."""

    def __init__(
        self,
        calls: Collection[StoredCall],
        versions: dict[tuple[int, UUID, int], PromptVersion],
        families: dict[int | None, int],
    ) -> None:
        self._families = families
        self._new_ids, self._versions = {call.pk for call in calls}, versions
        self._new: dict[int, list[Neighbour]] = defaultdict(list)
        self._threads: dict[tuple[UUID, int], list[Neighbour]] = defaultdict(list)
        self._setups: dict[tuple[int, datetime], set[int]] = {}
        uses = {(each.digest, conversation) for (_, conversation, _), each in versions.items()}
        self._conversations = Counter(digest for digest, _ in uses)  # Of each version.
        known = PromptVersion.objects.filter(series__in={call.series for call in calls})
        self._digests = dict(known.values_list("pk", "digest"))
        stored = CallProfile.objects.filter(
            conversation_id__in={call.exchange.conversation_id for call in calls}, is_billed=True
        )
        columns = [*_COPIED, "version_id", "exchange__traits"]
        for each in self._stored(stored.filter(exchange__isnull=False).values_list(*columns)):
            self._threads[each.conversation_id, each.series].append(each)

    def add(self, call: StoredCall, profile: CallProfile) -> Neighbour:
        values = {name: getattr(profile, name) for name in _COPIED}
        version = self._versions[profile.series, profile.conversation_id, profile.wording]
        new = Neighbour(**values, version=version.digest, traits=call.exchange.traits)
        new.family = self._families.get(new.family, new.family)
        if profile.is_billed:
            self._new[new.series].append(new)
            self._threads[new.conversation_id, new.series].append(new)
        return new

    def in_thread(self, call: Neighbour, *, is_main: bool) -> Neighbour | None:
        earlier = [
            each for each in self._threads[call.conversation_id, call.series] if each.order < call.order
        ]
        if call.traits is None:  # 0.1.0 took side calls for main ones. They have other prompts.
            earlier = [each for each in earlier if each.version == call.version]
        elif not is_main:
            carried = call.traits[1]
            answered = [each for each in earlier if each.traits and each.traits[0] in carried[:1]]
            earlier = answered or [each for each in earlier if carried and each.family == call.family]
        return max(earlier, key=lambda each: each.order, default=None)

    def missed_before(self, call: Neighbour) -> list[bool]:
        """Whether each earlier call of its conversation missed the cache, newest first."""
        earlier = (
            each for each in self._threads[call.conversation_id, call.series] if each.order < call.order
        )
        return [each.missed_tokens > 0 for each in sorted(earlier, key=lambda each: each.order, reverse=True)]

    def latest_alike(self, call: Neighbour) -> list[Neighbour]:
        """Of the agent's last few calls, the latest that had just this setup, or else its latest ones."""
        recent = [each for each in self._before(call.series, call.order) if each.is_comparable]
        recent = [each for each in recent if call.created_at - each.created_at <= HOUR]
        same = (each for each in recent if each.setup == call.setup)
        alike = (
            each
            for each in recent
            if each.version == call.version or (call.family is not None and each.family == call.family)
        )
        return list(islice(same, 1)) or list(islice(alike, MOST_TRIED))

    def is_release(self, call: Neighbour, earlier: Neighbour) -> bool:
        """Whether the earlier call had another version, or a setup that had long been the only one."""
        if self._has_new_version(call, earlier):
            return True
        key = call.series, (call.created_at - IN_USE_FOR).replace(second=0, microsecond=0)
        if key not in self._setups:
            self._setups[key] = {each.setup for each in self._before(call.series, (key[1], 0))}
        setups = self._setups[key]
        return earlier.setup in setups and call.setup not in setups and len(setups) <= MOST_SETUPS

    def shown_to_be_releases(self, moved: Iterable[tuple[UUID, int]]) -> set[int]:
        """The stored misses of these prompts that came of a release, which only later calls have shown."""
        if not (ids := {conversation for conversation, _ in moved}):
            return set()
        misses = CacheMiss.objects.filter(
            profile__conversation_id__in=ids, cause__in=RELEASED, earlier__isnull=False
        ).exclude(kind=Kind.RELEASE)
        if not (pairs := list(misses.values_list("pk", "profile__exchange", "earlier"))):
            return set()
        profiles = CallProfile.objects.filter(exchange__in={pk for _, *both in pairs for pk in both})
        calls = {
            each.exchange_id: each for each in self._stored(profiles.values_list(*_COPIED, "version_id"))
        }
        return {
            pk
            for pk, call, earlier in pairs
            if call in calls and earlier in calls and self._has_new_version(calls[call], calls[earlier])
        }

    def _has_new_version(self, call: Neighbour, earlier: Neighbour) -> bool:
        is_shared = self._conversations[earlier.version] > 1
        return is_shared and call.version != earlier.version and call.family == earlier.family

    def _before(self, series: int, order: tuple[datetime, int]) -> list[Neighbour]:
        """The last few calls of a series, newest first."""
        rows = _PROFILES.rows(
            f"series = %s AND created_at <= %s AND is_billed AND exchange_id IS NOT NULL "
            f"ORDER BY created_at DESC LIMIT {MOST_RECENT}",
            series,
            connection.ops.adapt_datetimefield_value(order[0]),
        )
        earlier = (each for each in [*self._stored(rows), *self._new[series]] if each.order < order)
        return sorted(earlier, key=lambda each: each.order, reverse=True)[:MOST_RECENT]

    def _stored(self, rows: Iterable[Sequence[Any]]) -> Iterable[Neighbour]:
        for each in (Neighbour(*row) for row in rows if row[0] not in self._new_ids):
            moved = self._versions.get((each.series, each.conversation_id, each.wording))
            each.version = moved.digest if moved else self._digests.get(each.version, 0)
            each.family = self._families.get(each.family, each.family)
            yield each


def followers(calls: Collection[StoredCall]) -> set[int]:
    """The analysed calls that should have been compared with these, had these not arrived late."""
    versions = PromptVersion.objects.filter(series__in={call.series for call in calls})
    newest = dict(versions.values_list("series").annotate(Max("last_seen")))
    late = [call for call in calls if call.series in newest and call.at < newest[call.series]]
    found = set()
    for call in late:
        rows = _PROFILES.rows(
            "series = %s AND created_at > %s AND created_at <= %s AND is_billed ORDER BY created_at LIMIT 1",
            call.series,
            *map(connection.ops.adapt_datetimefield_value, (call.at, call.at + HOUR)),
        )
        found |= {row[0] for row in rows}
    stored = CallProfile.objects.filter(conversation_id__in={call.exchange.conversation_id for call in late})
    threads = defaultdict[tuple[Any, ...], list[tuple[datetime, int]]](list)
    for *thread, at, pk in stored.filter(is_billed=True).values_list(
        "conversation_id", "series", "created_at", "exchange"
    ):
        threads[tuple(thread)] += [(at, pk)] if pk else []
    for call in late:
        later = [
            each for each in threads[call.exchange.conversation_id, call.series] if each > (call.at, call.pk)
        ]
        found |= {min(later)[1]} if later else set()
    return found - {None} - {call.pk for call in calls}
