"""Keeping the totals, and the versions' own rows, in step with the profiles."""

from collections.abc import Collection, Iterable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from datetime import date
from itertools import groupby
from operator import add
from typing import Any
from uuid import UUID

from django.db.models import Exists, OuterRef, QuerySet, Subquery

from conversations.analysis import token_parts
from conversations.models import (
    CacheMiss,
    CallProfile,
    ConversationTotal,
    MissTotal,
    PartTotal,
    PromptVersion,
    ToolTotal,
    VersionTotal,
)
from conversations.models.profiles import Total
from ctxkit import locks, upserts

TABLES: list[type[Total]] = [VersionTotal, ConversationTotal, MissTotal, PartTotal, ToolTotal]


class Changes:
    def __init__(self) -> None:
        self._rows: dict[type[Total], dict[tuple[Any, ...], list[int]]] = {table: {} for table in TABLES}
        self._versions: set[int] = set()
        self._has_removed = False
        self.tool_names: dict[int, str] = {}  # By digest. A row that is new needs its name.

    def add(self, profile: CallProfile, misses: Iterable[CacheMiss], sign: int = 1) -> None:
        key = profile.version_id, profile.day
        self._versions.add(profile.version_id)
        self._has_removed |= sign < 0
        is_unpriced = profile.is_billed and profile.cost_nanos is None
        counts = [1, profile.is_failed, profile.is_billed, profile.is_comparable, is_unpriced]
        amounts = [profile.cost_nanos or 0, profile.prompt_tokens, profile.read_tokens]
        self._count(VersionTotal, key, [*counts, *amounts], sign)
        for miss in misses:
            sums = [1, miss.nanos is None, miss.is_diagnosed, miss.tokens, miss.nanos or 0]
            self._count(MissTotal, (*key, str(miss.cause), str(miss.kind)), sums, sign)
        for part, sizes in profile.parts.items():
            self._count(PartTotal, (*key, str(part)), [1, *sizes], sign)
        for digest, *use in token_parts.unpack_tools(profile.tools, profile.parts):
            self._count(ToolTotal, (*key, digest), [1, *use], sign)

    def remove(self, profiles: QuerySet[CallProfile]) -> list[tuple[CallProfile, list[CacheMiss]]]:
        """Take them off the totals, and return them. Their rows stay."""
        found = [(profile, list(profile.misses.all())) for profile in profiles.prefetch_related("misses")]
        for profile, misses in found:
            self.add(profile, misses, -1)
        return found

    def count_conversations(self, conversation_ids: Collection[UUID], sign: int) -> None:
        profiles = CallProfile.objects.filter(conversation_id__in=conversation_ids)
        days = sorted(profiles.values_list("conversation_id", "version", "day").distinct())
        for (_, version), own in groupby(days, lambda row: row[:2]):
            before = date.min
            for *_, day in own:
                self._count(ConversationTotal, (version, day, str(before)), [1], sign)
                before = day

    def save(self) -> None:
        upserts.run(self._upsert(table, rows) for table, rows in self._rows.items())
        versions = PromptVersion.objects.filter(pk__in=self._versions)
        profiles = CallProfile.objects.filter(version=OuterRef("pk"))
        for table, rows in self._rows.items():
            if lowered := [key for key, sums in rows.items() if sums[0] < 0]:
                ids, days, *_ = map(set, zip(*lowered, strict=True))
                table._default_manager.filter(version__in=ids, day__in=days, calls=0).delete()
        if self._has_removed:
            versions.filter(~Exists(profiles)).delete()
        times = profiles.values("created_at")
        versions.update(
            first_seen=Subquery(times.order_by("created_at")[:1]),
            last_seen=Subquery(times.order_by("-created_at")[:1]),
        )

    def _count(self, table: type[Total], key: tuple[Any, ...], sums: Sequence[int], sign: int) -> None:
        rows, signed = self._rows[table], [sign * each for each in sums]
        rows[key] = list(map(add, rows[key], signed)) if key in rows else signed

    def _upsert(self, table: type[Total], rows: Mapping[tuple[Any, ...], list[int]]) -> upserts.Upsert:
        name, unique = table._meta.db_table, ["version_id", "day", *table.KEY]
        cells = [[version, str(day), *key, *sums] for (version, day, *key), sums in rows.items() if any(sums)]
        columns = [*unique, *table.SUMS]
        if table is ToolTotal:
            columns, cells = (
                [*columns, "name"],
                [[*row, name] for row, name in zip(cells, self._names(cells), strict=True)],
            )
        additions = ", ".join(f"{column} = {name}.{column} + excluded.{column}" for column in table.SUMS)
        return upserts.Upsert(table, columns, cells, f"({', '.join(unique)}) DO UPDATE SET {additions}")

    def _names(self, cells: Sequence[Sequence[Any]]) -> list[str]:
        """Calls that move to another version bring only the digests of their tools."""
        if unknown := {row[2] for row in cells if row[3] > 0} - self.tool_names.keys():
            stored = ToolTotal.objects.filter(version__in=self._versions, digest__in=unknown)
            self.tool_names |= dict(stored.values_list("digest", "name").distinct())
        return [self.tool_names.get(row[2], "") for row in cells]


@contextmanager
def changing(conversation_ids: Collection[UUID]) -> Iterator[Changes]:
    """A transaction in which these conversations' profiles may change. Take their users' locks first."""
    with locks.holding(locks.ANALYSIS):
        changes = Changes()
        changes.count_conversations(conversation_ids, -1)
        yield changes
        changes.count_conversations(conversation_ids, 1)
        changes.save()


def drop_all_deleted() -> None:
    while drop_deleted():
        pass


def drop_deleted(most: int = 500) -> int:
    """Take some deleted calls off the totals, and return how many."""
    orphans = CallProfile.objects.filter(exchange=None)
    if not (found := dict(orphans.values_list("pk", "conversation_id")[:most])):
        return 0
    with changing(set(found.values())) as changes:
        chosen = CallProfile.objects.filter(pk__in=found)
        changes.remove(chosen)
        chosen.only("pk").delete()
    locks.pause()
    return len(found)
