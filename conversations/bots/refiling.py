"""Filing an agent's calls again, after an operator has changed its name or its role."""

from collections.abc import Callable, Sequence
from typing import Any
from uuid import UUID

from django.db.models import Exists, OuterRef

from conversations.analysis import forgetting
from conversations.models import Agent, Conversation, Exchange
from conversations.recording import refiling, writer
from costs import ledger
from costs.models import Charge, DailyTotal, Purpose
from ctxkit import jobs, locks
from ctxkit.errors import Refused
from ctxkit.models import Job

MOST_LISTED = 20


def start(agent: Agent) -> None:
    """The job shows at once, and the trigger runs it again if it was running already."""
    refile_agent.enqueue(agent.pk)
    refile_agent.trigger(agent.pk)


@jobs.work("refile_agent")
def refile_agent(job: Job) -> dict[str, Any]:
    if (agent := Agent.objects.filter(pk=int(job.subject)).first()) is None:
        return {}
    moved: list[int] = []
    pks = list(agent.exchanges.values_list("conversation", flat=True).distinct())
    outcome = each_conversation(job, pks, lambda chat: moved.append(refiling.refile(chat).moved_calls))
    for name in set(agent.former_names) - {agent.name}:
        _rename_charges(agent, name)
    with locks.holding(locks.AGENTS):
        for current in Agent.objects.filter(pk=agent.pk):
            job.report(len(pks), len(pks))  # A worker that has lost the job must drop no name.
            current.former_names = current.former_names[len(agent.former_names) :]
            current.save(update_fields=["former_names"])
    return {"conversations": len(moved), "calls": sum(moved), **outcome}


def each_conversation(
    job: Job, pks: Sequence[UUID], change: Callable[[Conversation], None]
) -> dict[str, Any]:
    """Each is changed in a transaction of its own. Those that are refused are returned for `job.result`."""
    refused = []
    for done, pk in enumerate(pks):
        job.report(done, len(pks))
        try:
            with writer.locked_conversation(pk) as conversation:
                change(conversation)
        except Refused as error:
            if error.status != 404:  # One that was deleted meanwhile needs nothing.
                refused.append([str(pk), str(error)])
        forgetting.check_due([pk])
        locks.pause()
    return {"refused": len(refused), "refusals": refused[:MOST_LISTED]}


def _rename_charges(agent: Agent, old: str) -> None:
    """Those with no exchange: usage that came without its request, and calls of deleted conversations.

    Only their name says whose they are. Of agents that shared it, they stay with the labelled one.
    """
    namesakes = Agent.objects.filter(app=agent.app, name=old)
    if (namesakes.exclude(label="") if agent.label else namesakes).exists():
        return
    labels = {"app": agent.app, "agent": old, "purpose": Purpose.CHAT}
    bare = Charge.objects.filter(~Exists(Exchange.objects.filter(charge=OuterRef("pk"))), **labels)
    for day in list(DailyTotal.objects.filter(**labels).values_list("day", flat=True).distinct()):
        pks = list(bare.filter(day=day).order_by("user_id").values_list("pk", flat=True))
        for first in range(0, len(pks), ledger.BATCH):
            rows = bare.filter(pk__in=pks[first : first + ledger.BATCH])
            with ledger.locked_owners(rows):
                charges = list(rows)
                for charge in charges:
                    charge.agent = agent.name
                ledger.amend(charges)
            locks.pause()
