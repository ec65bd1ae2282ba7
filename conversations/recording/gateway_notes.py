"""What a call's gateway mode leaves on its conversation: its group in a trial, and the policy in use."""

from collections.abc import Iterable
from dataclasses import asdict

from conversations.formats.records import GatewayNote
from conversations.models import Policy, Rollout, TrialMember
from conversations.models.rollout import FROM_POLICY
from conversations.recording.drafts import Draft
from conversations.recording.prepare import PreparedCall


def follow_policy(draft: Draft, call: PreparedCall) -> None:
    """Summaries and memory cost money, so they follow a conversation only while a policy builds its calls."""
    conversation, note = draft.conversation, call.record.gateway
    if note is None:
        return
    if note.outcome in FROM_POLICY:
        conversation.context_fetched_at = conversation.context_fetched_at or call.at
        follows_app = note.policy and not conversation.policy_id
        policy = Policy.objects.filter(pk=note.policy or 0).first() if follows_app else None
        conversation.fetched_settings = asdict(policy.settings()) if policy else None
    elif (
        conversation.context_fetched_at
        and not note.follows_policy
        and conversation.exchanges.filter(gateway_outcome__in=FROM_POLICY).exists()
    ):
        conversation.context_fetched_at = conversation.fetched_settings = None


def enrol(calls: Iterable[tuple[Draft, GatewayNote | None]]) -> None:
    """Put each conversation whose first call this is in the trial that was running. `calls` are in order."""
    first: dict[Draft, GatewayNote | None] = {}
    for draft, note in calls:
        first.setdefault(draft, note)
    members = [
        TrialMember(conversation_id=draft.conversation.pk, rollout_id=note.trial, is_treated=note.is_treated)
        for draft, note in first.items()
        if note and note.trial and not any(call.exchange_id for call in draft.session.calls)
    ]
    if members:
        trials = Rollout.objects.only("pk").in_bulk({member.rollout_id for member in members})
        known = [member for member in members if member.rollout_id in trials]
        TrialMember.objects.bulk_create(known, ignore_conflicts=True)
