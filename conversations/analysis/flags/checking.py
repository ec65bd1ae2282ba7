"""Bringing stored flags up to date.

A writer counts its change in `Conversation.unchecked_changes`, in its own transaction. A sweep checks those
conversations, and so does a reader that is about to filter by flag. A flag that still holds keeps its review.
"""

import time
from collections import defaultdict
from collections.abc import Iterable, Sequence
from typing import Any
from uuid import UUID

from django.db.models import F, QuerySet

from conversations.analysis.flags.finding import Found, find
from conversations.models import Conversation, Flag
from conversations.models.conversation import LARGE_FIELDS, NEWEST_FIRST
from conversations.models.flags import FlagKind
from costs import ledger
from ctxkit import bulk, locks

AT_ONCE = 20
SWEEP_SECONDS = 5.0
MOST_COUNTED = 10_000
_OF_MESSAGES = {FlagKind.TOOL_ERROR, FlagKind.LOOP, FlagKind.WANTS_HUMAN, FlagKind.SECRET, FlagKind.REFUSAL}


def mark_due(conversations: QuerySet[Conversation]) -> None:
    conversations.update(unchecked_changes=F("unchecked_changes") + 1)


def catch_up(seconds: float = SWEEP_SECONDS, among: QuerySet[Conversation] | None = None) -> None:
    """Check the conversations that are due, the newest first, for about that long."""
    due = (Conversation.objects.all() if among is None else among).filter(unchecked_changes__gt=0)
    newest = due.select_related(None).defer(None).defer(*LARGE_FIELDS, "metadata").order_by(*NEWEST_FIRST)
    deadline = time.monotonic() + seconds
    while conversations := list(newest[:AT_ONCE]):
        found = []
        for each in find(conversations):
            found.append(each)
            if time.monotonic() >= deadline:
                break
        _save(found)
        if time.monotonic() >= deadline:
            return
        locks.pause()


def count_due() -> int:
    return Conversation.objects.filter(unchecked_changes__gt=0)[:MOST_COUNTED].count()


def _save(found: Sequence[Found]) -> None:
    """The text was read without the lock, so a result counts only if no other has been saved since."""
    marks = ("user_id", "revision", "flag_checks")
    with ledger.locked(*{each.conversation.user_id for each in found}):
        rows = Conversation.objects.filter(pk__in=[each.conversation.pk for each in found])
        current = {row["pk"]: row for row in rows.values("pk", "unchecked_changes", *marks)}
        stored = _stored_flags(current)
        changes: dict[Any, dict[str, Any]] = {}
        for each in found:
            read, now = each.conversation, current.get(each.conversation.pk)
            if now and all(now[name] == getattr(read, name) for name in marks):
                is_whole = each.end == read.message_count
                changes[read.pk] = {
                    "flag_kinds": _replace_flags(each, stored[read.pk]),
                    "flagged_revision": read.revision,
                    "flagged_up_to": each.end,
                    "flag_checks": read.flag_checks + 1,
                    "unchecked_changes": now["unchecked_changes"] - read.unchecked_changes * is_whole,
                }
        bulk.update(Conversation, changes)


def _stored_flags(pks: Iterable[UUID]) -> dict[UUID, list[Any]]:
    rows = Flag.objects.filter(conversation__in=pks)
    stored = defaultdict(list)
    for flag in rows.annotate(at=F("message__position"), is_replaced=F("message__superseded")):
        stored[flag.conversation_id].append(flag)
    return stored


def _replace_flags(found: Found, stored: Iterable[Any]) -> list[str]:
    """Returns the kinds that the conversation then has."""
    wanted = {_identity(flag): flag for flag in reversed(found.flags)}
    kinds, gone, moved = {flag.kind for flag in found.flags}, [], {}
    for flag in stored:
        if again := wanted.pop(_identity(flag), None):
            if again.exchange_id != flag.exchange_id and flag.kind != FlagKind.NEAR_WINDOW:
                moved[flag.pk] = {"exchange_id": again.exchange_id}
        elif (
            flag.kind in _OF_MESSAGES and flag.is_replaced is False and not found.start <= flag.at < found.end
        ):
            kinds.add(flag.kind)
        else:
            gone.append(flag.pk)
    for start in range(0, len(gone), 500):
        Flag.objects.filter(pk__in=gone[start : start + 500]).delete()
    bulk.update(Flag, moved)
    bulk.insert(list(reversed(wanted.values())))
    return [kind for kind in FlagKind.values if kind in kinds]


def _identity(flag: Flag) -> tuple[object, ...]:
    """A conversation comes near its window once, and stays there."""
    return (flag.kind,) if flag.kind == FlagKind.NEAR_WINDOW else (flag.kind, flag.subject, flag.message_id)
