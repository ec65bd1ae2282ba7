"""Removing the agents, policies and alerts that an import led to, once its calls and charges are gone."""

from django.db import transaction
from django.db.models import Exists, OuterRef, Q

from conversations.models import Agent, Conversation, Exchange, ImportedObject, Policy, Rollout, Upload
from conversations.transfer.undoing.outcome import Outcome
from costs.alerts import thresholds
from ctxkit import locks

WHAT_STAYS = (
    "Mail and posts that were sent, and alerts of anomalies.",
    "ctxadmin's own charges, such as for summaries of the imported conversations.",
    "A system prompt, tools or metadata that the file overwrote.",
    "Pins, facts, memory, summaries and reviews that an export added to an earlier conversation.",
    "Agents and policies that are now in use, and what the import taught about earlier agents.",
)


def undo(upload: Upload) -> None:
    """What an earlier undoing had to keep for this import goes now too."""
    made = ImportedObject.objects.filter(Q(upload=upload) | Q(upload__undone_at__isnull=False))
    Outcome(alerts=thresholds.withdraw_raised_since(upload.created_at)).add_to(upload)
    agents = Agent.objects.filter(pk__in=made.values("agent"))
    with locks.holding(locks.AGENTS):
        _, deleted = agents.filter(~Exists(Exchange.objects.filter(agent=OuterRef("pk")))).delete()
        Outcome(agents=deleted.get(Agent._meta.label, 0)).add_to(upload)
    unused = Policy.objects.filter(
        ~Exists(Conversation.objects.filter(policy=OuterRef("pk"))),
        ~Exists(Rollout.objects.filter(Q(policy=OuterRef("pk")) | Q(rest_policy=OuterRef("pk")))),
        is_default=False,
    )
    with transaction.atomic():
        _, deleted = unused.filter(pk__in=made.values("policy")).delete()
        Outcome(policies=deleted.get(Policy._meta.label, 0)).add_to(upload)
