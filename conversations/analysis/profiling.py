"""Analysing the calls that are due: the prompt version, the token parts and the cache misses of each.

All the reading and comparing is done without a lock. One short transaction then replaces the profiles of a
batch, changes the totals and marks the calls as done, so the work is safe to repeat, and to do twice at once.
"""

import time
from collections import defaultdict
from collections.abc import Collection
from dataclasses import dataclass, field
from uuid import UUID

from django.db.models import Q
from django.utils import timezone

from conversations.analysis import (
    comparing,
    due,
    findings,
    neighbours,
    one_offs,
    token_parts,
    totals,
    versioning,
    waste,
)
from conversations.analysis.causes import EXPECTED, RELEASED, Cause, Kind
from conversations.analysis.comparing import Comparison, Miss
from conversations.analysis.neighbours import Neighbour, Neighbours
from conversations.analysis.outlines import HOUR
from conversations.analysis.stored_calls import Reader, StoredCall
from conversations.lab.cache import min_cacheable_tokens
from conversations.models import CacheMiss, CallProfile, Exchange, PromptVersion
from costs import ledger
from costs.pricing import PriceList
from costs.reports.selection import Selection
from ctxkit import bulk, locks

BATCH = 200


def catch_up(selection: Selection | None = None, *, seconds: float) -> bool:
    """Analyse the calls that bear on the selection, or all, and return whether none is left.

    It starts no batch after that many seconds. Calls that are stored meanwhile are left for the next time.
    """
    deadline = time.monotonic() + seconds
    waiting = due.calls(selection)
    if selection:  # A call just before the period can decide whether its first one was a cold start.
        waiting = waiting.filter(created_at__gte=findings.during(selection)["created_at__gte"] - HOUR)
    waiting = waiting.filter(pk__lte=Exchange.objects.order_by("pk").values_list("pk", flat=True).last() or 0)
    while totals.drop_deleted() or _analyse_some(list(waiting.values_list("pk", flat=True)[:BATCH])):
        if time.monotonic() > deadline:
            return not (waiting.exists() or CallProfile.objects.filter(exchange=None).exists())
    return True


def _analyse_some(ids: Collection[int]) -> int:
    if ids:
        Batch(ids).save()
        locks.pause()
    return len(ids)


@dataclass
class _Result:
    call: StoredCall
    profile: CallProfile
    misses: list[CacheMiss] = field(default_factory=list)


class Batch:
    """Some calls, read and compared. Nothing is written until `save`."""

    def __init__(self, ids: Collection[int]) -> None:
        self._marks: dict[int, tuple[int, UUID, str]] = {}  # How due each was, its conversation and its user.
        self._reader = Reader()
        self._others: dict[int, StoredCall] = {}  # Stored calls that these are compared with.
        self._calls = self._read(ids)
        self._calls |= self._read(neighbours.followers(self._calls.values()))
        calls = sorted(self._calls.values(), key=lambda call: (call.at, call.pk))
        by_series = defaultdict(list)
        for call in calls:
            by_series[call.series].append(call)
        self._versions = {series: versioning.find(own, self._reader) for series, own in by_series.items()}
        self._results = [_Result(call, _profile(call)) for call in calls]
        around = self._neighbours()
        moved = (prompt for found in self._versions.values() for prompt in found.moved)
        self._new_kinds = dict.fromkeys(around.shown_to_be_releases(moved), Kind.RELEASE)  # Of stored misses.
        self._find_misses(around)
        self._find_one_offs()

    def _read(self, ids: Collection[int]) -> dict[int, StoredCall]:
        """The marks are read first, so that a change during the reading leaves its call due."""
        marks = Exchange.objects.filter(pk__in=ids).values_list(
            "pk", "profile_due", "conversation", "conversation__user_id"
        )
        self._marks |= {pk: (mark, conversation, user) for pk, mark, conversation, user in marks}
        return self._reader.calls(ids)

    def _neighbours(self) -> Neighbours:
        versions = {
            (series, *key): each
            for series, found in self._versions.items()
            for key, each in found.by_prompt.items()
        }
        families = {pk: to for found in self._versions.values() for pk, to in found.families.items()}
        return Neighbours(self._calls.values(), versions, families)

    def _find_misses(self, around: Neighbours) -> None:
        prices = PriceList.load()
        placed = [(result, around.add(result.call, result.profile)) for result in self._results]
        in_thread = {
            own.exchange_id: around.in_thread(own, is_main=result.call.exchange.is_main)
            for result, own in placed
            if _may_miss(result.call)
        }
        self._others = self._reader.calls(
            {each.exchange_id for each in in_thread.values() if each} - self._calls.keys()
        )
        for result, own in placed:
            call, earlier, found = result.call, in_thread.get(own.exchange_id), list[Miss]()
            if _may_miss(call):
                comparison = self._compared(call, earlier, in_thread=True)
                if comparison is None or comparison.is_cold:
                    tried = (
                        (each, self._compared(call, each, in_thread=False))
                        for each in around.latest_alike(own)
                    )
                    earlier, comparison = next((pair for pair in tried if pair[1]), (None, None))
                found = comparison.misses() if comparison else []
            if call.charge and (found := comparing.with_diagnosis(call, found)):
                if earlier and found[0].cause in RELEASED and around.is_release(own, earlier):
                    found[0] = found[0]._replace(kind=Kind.RELEASE)
                before = around.missed_before(own) if found[0].dropped else []
                earlier_missed = earlier.missed_tokens if earlier else 0
                wasted = waste.wasted_nanos(call.charge, found, prices, earlier_missed, before)
                where = {
                    "series": own.series,
                    "created_at": call.at,
                    "earlier": earlier and earlier.exchange_id,
                }
                result.misses = [
                    CacheMiss(
                        cause=miss.cause,
                        kind=miss.kind,
                        tokens=miss.tokens,
                        is_diagnosed=miss.is_diagnosed,
                        nanos=nanos,
                        **where,
                    )
                    for miss, nanos in zip(found, wasted, strict=True)
                ]
                own.missed_tokens = result.profile.missed_tokens = sum(miss.tokens for miss in found)

    def _find_one_offs(self) -> None:
        """Among the new misses, and among stored ones that only the new calls show to be such."""
        missed = {each.call.pk for each in self._results if each.misses}
        missed = missed.union(*(found.missed for found in self._versions.values()))
        kinds = {
            (pk, cause): kind
            for found in self._versions.values()
            for (pk, cause), kind in one_offs.find(found.uses, missed).items()
            if pk in missed
        }
        settled = [*EXPECTED, Kind.REORDERED]
        for each in self._results:
            for miss in each.misses:
                if miss.kind not in settled:
                    miss.kind = kinds.get((each.call.pk, Cause(miss.cause)), miss.kind)
        stored = CacheMiss.objects.filter(profile__exchange__in={pk for pk, _ in kinds} - self._calls.keys())
        for pk, call, cause in stored.exclude(kind__in=settled).values_list(
            "pk", "profile__exchange", "cause"
        ):
            if kind := kinds.get((call, Cause(cause))):
                self._new_kinds.setdefault(pk, kind)

    def _compared(self, call: StoredCall, earlier: Neighbour | None, *, in_thread: bool) -> Comparison | None:
        if not (earlier and earlier.is_comparable):
            return None
        if (pk := earlier.exchange_id) not in self._calls and pk not in self._others:
            self._others |= self._reader.calls([pk])
        if (other := self._calls.get(pk) or self._others.get(pk)) is None or not other.is_comparable:
            return None
        if not in_thread and other.model != call.model:  # A conversation may start on any model.
            return None
        return Comparison(call, other, in_thread=in_thread, earlier_missed=earlier.missed_tokens)

    def save(self) -> None:
        moved = {key: user for found in self._versions.values() for key, user in found.moved.items()}
        users = {user for *_, user in self._marks.values()} | set(moved.values())
        conversations = {pk for _, pk, _ in self._marks.values()} | {pk for pk, _ in moved}
        if not users:
            return
        with ledger.locked(*users), totals.changing(conversations) as changes:
            now = Exchange.objects.filter(pk__in=self._marks).values_list(
                "pk", "profile_due", "conversation", "conversation__user_id"
            )
            unchanged = {pk for pk, *mark in now if tuple(mark) == self._marks[pk]}
            replaced = CallProfile.objects.filter(exchange__in=unchanged)
            if changes.remove(replaced):
                replaced.only("pk").delete()
            saved = _SavedVersions()
            self._change_kinds(changes)
            self._move(changes, saved)
            results = [each for each in self._results if each.call.pk in unchanged]
            for each in results:
                profile = each.profile
                profile.version_id = saved.id_of(
                    self._versions[profile.series].by_prompt[profile.conversation_id, profile.wording]
                )
                changes.add(profile, each.misses)
            names = {tool.name for each in results for tool in each.call.outline.tools.units}
            changes.tool_names |= {token_parts.name_digest(name): name for name in names}
            bulk.insert([each.profile for each in results])
            for each in results:
                for miss in each.misses:
                    miss.profile_id = each.profile.pk
            bulk.insert([miss for each in results for miss in each.misses])
            Exchange.objects.filter(pk__in=unchanged).update(profile_due=0)

    def _change_kinds(self, changes: totals.Changes) -> None:
        changed = CacheMiss.objects.filter(pk__in=self._new_kinds).values("profile")
        for profile, misses in changes.remove(CallProfile.objects.filter(pk__in=changed)):
            for miss in misses:
                if miss.pk in self._new_kinds:
                    miss.kind = self._new_kinds[miss.pk]
                    miss.save(update_fields=["kind"])
            changes.add(profile, misses)

    def _move(self, changes: totals.Changes, saved: "_SavedVersions") -> None:
        """Give stored calls the versions that the new ones have shown them to have."""
        for series, found in self._versions.items():
            if not found.moved:
                continue
            ids, wordings = map(set, zip(*found.moved, strict=True))
            alike = CallProfile.objects.filter(
                Q(series=series, conversation_id__in=ids, wording__in=wordings)
            )
            moves = {}
            for profile, misses in changes.remove(alike):
                if (prompt := (profile.conversation_id, profile.wording)) in found.moved:
                    profile.version_id = saved.id_of(found.by_prompt[prompt])
                    moves[profile.pk] = {"version_id": profile.version_id}
                changes.add(profile, misses)
            bulk.update(CallProfile, moves)


class _SavedVersions:
    def __init__(self) -> None:
        self._ids: dict[tuple[int, int], int] = {}

    def id_of(self, version: PromptVersion) -> int:
        if (key := (version.series, version.digest)) not in self._ids:
            stored = PromptVersion.objects.filter(series=version.series, digest=version.digest).first()
            if stored is None:
                version.save()
            elif version.is_settled > stored.is_settled or version.has_many_users > stored.has_many_users:
                stored.is_settled, stored.has_many_users = (
                    True,
                    stored.has_many_users or version.has_many_users,
                )
                stored.save(update_fields=["is_settled", "has_many_users"])
            self._ids[key] = (stored or version).pk
        return self._ids[key]


def _may_miss(call: StoredCall) -> bool:
    charge = call.charge
    return bool(charge and call.is_comparable and charge.prompt_tokens >= min_cacheable_tokens(call.model))


def _profile(call: StoredCall) -> CallProfile:
    exchange, charge, parts = call.exchange, call.charge, token_parts.split(call)
    return CallProfile(
        exchange_id=exchange.pk,
        conversation_id=exchange.conversation_id,
        series=call.series,
        family=exchange.agent_id,
        wording=call.outline.wording,
        setup=call.setup,
        created_at=call.at,
        day=charge.day if charge else timezone.localdate(call.at),
        is_failed=exchange.error is not None,
        is_billed=charge is not None,
        is_comparable=call.is_comparable,
        cost_nanos=charge.cost_nanos if charge else None,
        prompt_tokens=charge.prompt_tokens if charge else 0,
        read_tokens=charge.cache_read_tokens if charge else 0,
        parts=parts,
        tools=token_parts.pack_tools(call),
    )
