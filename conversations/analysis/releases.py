"""Prompt versions as operators see them: numbered, with their figures and their text."""

import math
from collections import Counter, defaultdict
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass
from datetime import date, timedelta
from itertools import groupby
from typing import NamedTuple
from uuid import UUID

from django.db.models import Exists, OuterRef, Sum

from conversations import hash_sets
from conversations.analysis import findings, lasting_lines, prompt_lines
from conversations.analysis.flags import checking
from conversations.context import mask, text_of
from conversations.models import (
    Conversation,
    ConversationTotal,
    Exchange,
    Flag,
    MissTotal,
    PromptVersion,
    VersionTotal,
)
from conversations.models.prompts import PartTexts
from costs.models.charge import MAIN_AGENT
from costs.reports.selection import NO_APP, Selection
from ctxkit.charts import Mark

MOST_SAMPLED = 500  # A version's newest calls, for its latency and its flags.
MOST_COMPARED = 20
MOST_MARKS = 50
FLAGGING_SECONDS = 0.3
VARIES = "‹text that varies›"


@dataclass(frozen=True)
class Release:
    """A version with its figures for a period. Its `number` counts the agent's versions from 1."""

    version: PromptVersion
    number: int
    calls: int = 0
    failed_calls: int = 0
    billed_calls: int = 0
    comparable_calls: int = 0
    unpriced_calls: int = 0
    cost_nanos: int = 0
    prompt_tokens: int = 0
    read_tokens: int = 0
    conversations: int = 0
    wasted_nanos: int = 0

    @property
    def known_nanos(self) -> int | None:
        return self.cost_nanos if self.unpriced_calls < self.billed_calls or not self.billed_calls else None

    @property
    def nanos_a_conversation(self) -> int | None:
        is_known = self.conversations and self.billed_calls and not self.unpriced_calls
        return self.cost_nanos // self.conversations if is_known else None

    @property
    def nanos_a_call(self) -> int | None:
        priced = self.billed_calls - self.unpriced_calls
        return self.cost_nanos // priced if priced else None

    @property
    def prompt_tokens_a_call(self) -> float | None:
        return self.prompt_tokens / self.billed_calls if self.billed_calls else None

    @property
    def cached_share(self) -> float | None:
        return self.read_tokens / self.prompt_tokens if self.prompt_tokens else None

    @property
    def error_rate(self) -> float | None:
        return self.failed_calls / self.calls if self.calls else None


@dataclass(frozen=True)
class Sample:
    """What a version's newest calls show."""

    calls: int
    latencies: Sequence[int]
    first_tokens: Sequence[int]
    conversations: int  # That have been checked for flags.
    flagged: int
    flags: Counter[str]  # Conversations, by kind.


class Text(NamedTuple):
    text: str
    example: Exchange


def in_period(selection: Selection) -> list[Release]:
    """The versions that had calls on those days, newest first."""
    rows = findings.totals(VersionTotal, selection).values_list("version")
    sums = {
        pk: list(map(int, sums)) for pk, *sums in rows.annotate(*(Sum(each) for each in VersionTotal.SUMS))
    }
    begun = findings.totals(ConversationTotal, selection).filter(
        day_before__lt=max(selection.first, date.min + timedelta(days=1))
    )
    conversations = dict(begun.values_list("version").annotate(Sum("calls")))
    wasted = dict(findings.totals(MissTotal, selection).values_list("version").annotate(Sum("nanos")))
    return [
        Release(
            version,
            number,
            **dict(zip(VersionTotal.SUMS, sums[version.pk], strict=True)),
            conversations=int(conversations.get(version.pk, 0)),
            wasted_nanos=int(wasted.get(version.pk, 0)),
        )
        for version, number in reversed(_numbered(findings.versions(selection).defer("lines")))
        if version.pk in sums
    ]


def of_agent(version: PromptVersion) -> list[Release]:
    """All the versions of this one's agent, over their whole lives, newest first."""
    everything = Selection(date.min, date.max, app=version.app, agent=version.agent)
    return [each for each in in_period(everything) if each.version.series == version.series]


def replaced_by(version: PromptVersion) -> PromptVersion | None:
    """The latest earlier version that is much like it, since the main thread may have several prompts."""
    earlier = PromptVersion.objects.filter(series=version.series, first_seen__lt=version.first_seen)
    latest, lines = list(earlier.order_by("-first_seen")[:MOST_COMPARED]), hash_sets.unpack(version.lines)
    alike = (each for each in latest if lasting_lines.are_alike(lines, hash_sets.unpack(each.lines)))
    return next(alike, latest[0] if latest else None)


def marks(selection: Selection) -> list[Mark]:
    """The versions that followed another on those days, for charts."""
    versions = findings.versions(selection).defer("lines")
    period = {name.replace("created_at", "first_seen"): at for name, at in findings.during(selection).items()}
    earlier = versions.filter(series=OuterRef("series"), first_seen__lt=OuterRef("first_seen"))
    new = versions.filter(Exists(earlier), **period).order_by("-first_seen")[:MOST_MARKS]
    if not (shown := dict(new.values_list("pk", "series"))):
        return []
    return [
        Mark(each.first_seen, f"v{number}", f"{each.app or NO_APP}, {each.agent}: prompt version {number}")
        for each, number in _numbered(versions.filter(series__in=shown.values()))
        if each.pk in shown
    ]


def sample(version: PromptVersion) -> Sample:
    """A flag counts for the version of the call that it points at, or else for all of its conversation's."""
    newest = version.profiles.order_by("-created_at")[:MOST_SAMPLED]
    columns = ["exchange", "conversation_id", "is_failed", "exchange__latency_ms", "exchange__first_token_ms"]
    rows = list(newest.values_list(*columns))
    conversations = Conversation.objects.filter(pk__in={row[1] for row in rows})
    checking.catch_up(FLAGGING_SECONDS, conversations)
    checked = conversations.filter(unchecked_changes=0)
    ids, flagged = {row[0] for row in rows}, defaultdict[str, set[UUID]](set)
    for kind, conversation, call in Flag.objects.filter(conversation__in=checked).values_list(
        "kind", "conversation", "exchange"
    ):
        if call is None or call in ids or version.agent != MAIN_AGENT:
            flagged[kind].add(conversation)
    answered = [row for row in rows if not row[2]]
    return Sample(
        len(rows),
        sorted(row[3] for row in answered if row[3]),
        sorted(row[4] for row in answered if row[4]),
        checked.count(),
        len(set().union(*flagged.values())),
        Counter({kind: len(each) for kind, each in flagged.items()}),
    )


def percentile(ordered: Sequence[int], percent: int) -> int | None:
    return ordered[math.ceil(len(ordered) * percent / 100) - 1] if ordered else None


def text_of_version(version: PromptVersion) -> Text | None:
    """Its prompt and tools, from its newest call, with whatever varies left out."""
    newest = (
        version.profiles.exclude(exchange=None).order_by("-created_at").select_related("exchange").first()
    )
    if newest is None or (call := newest.exchange) is None:
        return None
    head, lasting = call.head(call.read_fragments(), PartTexts()), hash_sets.unpack(version.lines)
    lines = list(_lasting_text(text_of(head.get("system") or ""), "", lasting))
    for tool in sorted(head.get("tools") or [], key=prompt_lines.tool_name):
        lines += ["", *_lasting_text(prompt_lines.tool_text(tool), prompt_lines.tool_name(tool), lasting)]
    shown: list[str] = []
    for line in lines:  # A run of text that varies is shown once, whatever its length.
        if line == VARIES and VARIES in (shown[-1:] if shown[-1:] != [""] else shown[-2:]):
            shown = shown[:-1] if shown[-1] == "" else shown
        else:
            shown.append(line)
    return Text(mask("\n".join(shown).strip()), call)


def _lasting_text(text: str, tool: str, lasting: frozenset[int]) -> Iterator[str]:
    for line in text.split("\n"):
        sentences = (
            prompt_lines.blanked(each) if prompt_lines.digest(each, tool) in lasting else VARIES
            for each in prompt_lines.split(line)
        )
        runs = ([key] if key == VARIES else list(run) for key, run in groupby(sentences))
        yield " ".join(each for run in runs for each in run)


def _numbered(versions: Iterable[PromptVersion]) -> list[tuple[PromptVersion, int]]:
    """Oldest first."""
    counts, numbered = Counter[int](), []
    for version in sorted(versions, key=lambda each: (each.first_seen, each.pk)):
        counts[version.series] += 1
        numbered.append((version, counts[version.series]))
    return numbered
