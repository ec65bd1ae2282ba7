"""The failed and looping tools of sub-agents, whose messages are in their calls and not in the transcript."""

from collections import defaultdict
from collections.abc import Iterable, Iterator, Sequence
from datetime import datetime
from typing import Any, NamedTuple
from uuid import UUID

from django.db.models import F, Q

from conversations.analysis.flags import transcript
from conversations.models import Exchange, Fragment
from conversations.models.flags import FlagKind

READ_AT_ONCE = 500


class Step(NamedTuple):
    """A side call that sends the results of its agent's own tool calls."""

    pk: int
    message_id: UUID | None  # The transcript's newest at its time.
    position: int
    created_at: datetime
    follows: int | None  # Digests of the reply that called the tools, and of its own.
    reply: int | None
    fragments: tuple[int, int]  # The tool calls, and their results.


def steps_of(conversation_ids: Iterable[UUID], lookback: int) -> dict[UUID, list[Step]]:
    """Those from `lookback` messages before the first unchecked one, in order."""
    is_recent = Q(last__position__gte=F("conversation__flagged_up_to") - lookback)
    is_revised = ~Q(conversation__flagged_revision=F("conversation__revision"))
    calls = Exchange.objects.filter(
        Q(last=None) | (Q(last__superseded=False) & (is_recent | is_revised)),
        conversation__in=conversation_ids,
        is_main=False,
        traits__isnull=False,
    )
    columns = ("conversation", "pk", "last", "last__position", "created_at", "traits", "held_count", "extra")
    found = defaultdict(list)
    for conversation, pk, last, position, at, traits, held, extra in (
        calls.order_by("created_at", "pk").values_list(*columns).iterator()
    ):
        reply, carried, _, _, answers_tool, *_ = traits
        own = dict(extra.get("inserted", [])) if answers_tool else {}
        newest = held + len(own) - 1
        if newest in own and newest - 1 in own:
            fragments = own[newest - 1], own[newest]
            step = Step(pk, last, position or 0, at, next(iter(carried), None), reply, fragments)
            found[conversation].append(step)
    return found


def find(conversation_id: UUID, steps: Sequence[Step]) -> Iterator[tuple[Step, FlagKind, str]]:
    """Each with the tool's name."""
    for thread in _threads(steps):
        said = _messages(conversation_id, [digest for step in thread for digest in step.fragments])
        for at, kind, subject in transcript.find(said):
            if kind == FlagKind.TOOL_ERROR or (kind == FlagKind.LOOP and subject not in transcript.OF_WORDS):
                yield thread[at // 2], kind, subject


def _threads(steps: Iterable[Step]) -> list[list[Step]]:
    """Sub-agents that work side by side may each make the same call, which is no loop."""
    threads: list[list[Step]] = []
    by_reply: dict[int | None, list[Step]] = {}
    for step in steps:
        thread = by_reply.pop(step.follows, None) if step.follows else None
        if thread is None:
            threads.append(thread := [])
        thread.append(step)
        by_reply[step.reply] = thread
    return threads


def _messages(conversation_id: UUID, digests: Sequence[int]) -> Iterator[tuple[int, str, Any]]:
    for start in range(0, len(digests), READ_AT_ONCE):
        wanted = digests[start : start + READ_AT_ONCE]
        rows = Fragment.objects.filter(conversation=conversation_id, digest__in=wanted)
        values = dict(rows.values_list("digest", "value"))
        for at, digest in enumerate(wanted, start):
            if message := values.get(digest):
                yield at, message["role"], message["content"]
