"""Filing the conversations that 0.1.0 stored again, and previewing that. A job's subject is the app's name.

A job's result holds counts and ids. The page reads its examples afresh, so an erasure leaves no text there.
"""

from collections import Counter
from dataclasses import dataclass
from typing import Any, NamedTuple
from uuid import UUID

from django.db import transaction
from django.db.models import QuerySet
from django.db.models.functions import Left

from conversations.bots.refiling import MOST_LISTED, each_conversation
from conversations.models import Agent, Conversation, Exchange, Message
from conversations.recording import refiling
from ctxkit import jobs, locks
from ctxkit.errors import Refused
from ctxkit.models import Job

EXAMPLES_OF_ONE = 3
EXAMPLE_CHARACTERS = 300
WARNINGS = ("pins", "summaries", "memory_items")


def conversations(app: str) -> QuerySet[Conversation]:
    old = Exchange.objects.filter(traits__isnull=True, held_count__gt=0)
    return Conversation.objects.filter(app=app, pk__in=old.values("conversation"))


@jobs.work("preview_old_format")
def preview(job: Job) -> dict[str, Any]:
    changes = _Changes()
    agents: list[Agent] = []

    def try_out(conversation: Conversation) -> None:
        with transaction.atomic():
            _restore(agents)
            changes.refile(conversation)
            agents[:] = Agent.objects.filter(app=job.subject, label="").order_by("pk")
            transaction.set_rollback(True)

    return each_conversation(job, _longest_first(job.subject), try_out) | changes.result


@jobs.work("refile_old_format")
def apply(job: Job) -> dict[str, Any]:
    changes = _Changes()
    return each_conversation(job, _longest_first(job.subject), changes.refile) | changes.result


@dataclass
class Status:
    """Where an app stands: `job` is its newest preview, or the filing that followed it."""

    app: str
    job: Job | None

    @classmethod
    def of(cls, app: str) -> "Status":
        own = Job.objects.filter(subject=app, kind__in=[preview.kind, apply.kind])
        return cls(app, own.order_by("pk").last())

    @property
    def is_preview(self) -> bool:
        return self.job is not None and self.job.kind == preview.kind

    @property
    def result(self) -> dict[str, Any]:
        return self.job.result if self.job and self.job.state == Job.State.DONE else {}

    def start_preview(self) -> None:
        if not (self.job and self.job.is_active):
            preview.enqueue(self.app)

    def confirm(self, preview_id: str) -> None:
        if not (self.job and self.is_preview and self.result and str(self.job.pk) == preview_id):
            raise Refused("Nothing was changed: that is not the newest finished preview.", status=409)
        apply.enqueue(self.app)

    def examples(self) -> list[Message]:
        """The messages that would leave a transcript, of those that are still stored."""
        pks = self.result.get("examples", []) if self.is_preview else []
        found = Message.objects.filter(pk__in=pks).only("conversation", "position", "role")
        return list(
            found.annotate(opening=Left("content", EXAMPLE_CHARACTERS))
            .current()
            .order_by("conversation", "position")
        )

    def at_risk(self) -> list[Conversation]:
        """Conversations with a pin, a summary or memory that rests on such a message."""
        pks = self.result.get("at_risk", []) if self.is_preview else []
        return list(Conversation.objects.filter(pk__in=pks).only("title", "session_id"))


class _Shown(NamedTuple):
    position: int
    digest: int
    pinned: bool


class _Changes:
    """Files conversations again, and adds up what that changes."""

    def __init__(self) -> None:
        self._counts = Counter(
            dict.fromkeys(["examined", "conversations", "calls", "leaving", "returning", *WARNINGS], 0)
        )
        self._examples: dict[int, UUID] = {}  # By digest, so that each says something else.
        self._at_risk: list[UUID] = []

    @property
    def result(self) -> dict[str, Any]:
        ids = {"examples": list(self._examples.values()), "at_risk": self._at_risk}
        return {**self._counts, **{name: list(map(str, pks[:MOST_LISTED])) for name, pks in ids.items()}}

    def refile(self, conversation: Conversation) -> None:
        before = _transcript(conversation)
        cited = list(conversation.memory.current().values_list("message", flat=True))
        summary = conversation.summaries.newest_first().first()
        covered = summary.covers if summary else 0
        moved = refiling.refile(conversation, with_old_format=True).moved_calls
        after = _transcript(conversation)
        leaving = {pk: message for pk, message in before.items() if pk not in after}
        counts = {
            "examined": 1,
            "conversations": bool(moved),
            "calls": moved,
            "leaving": len(leaving),
            "returning": len(after.keys() - before.keys()),
            "pins": sum(message.pinned for message in leaving.values()),
            "summaries": any(message.position < covered for message in leaving.values()),
            "memory_items": sum(pk in leaving for pk in cited),
        }
        self._counts.update(counts)
        if any(counts[name] for name in WARNINGS):
            self._at_risk.append(conversation.pk)
        if len(self._examples) < MOST_LISTED:
            known = {*self._examples, *(message.digest for message in after.values())}
            new = {message.digest: pk for pk, message in leaving.items() if message.digest not in known}
            self._examples.update(list(new.items())[:EXAMPLES_OF_ONE])


def _transcript(conversation: Conversation) -> dict[UUID, _Shown]:
    rows = conversation.messages.current().values_list("pk", *_Shown._fields)
    return {pk: _Shown(*columns) for pk, *columns in rows}


def _longest_first(app: str) -> list[UUID]:
    """Long chats show which agents are main, and short ones need to know."""
    return list(conversations(app).order_by("-message_count", "pk").values_list("pk", flat=True))


def _restore(agents: list[Agent]) -> None:
    """Put back what earlier conversations taught, or the preview would differ from the real thing."""
    if not agents:
        return
    with locks.holding(locks.AGENTS):
        for agent in agents:
            agent.pk = None
        Agent.objects.bulk_create(
            agents,
            update_conflicts=True,
            unique_fields=["app", "label", "fingerprint"],
            update_fields=["learnt_role"],
        )
