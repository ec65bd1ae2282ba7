"""Counting failed calls in the error rate. One that was billed in part is counted through its charge."""

from collections.abc import Collection
from hashlib import sha256
from uuid import UUID

from django.db.models import QuerySet

from conversations.models import Exchange
from costs import failures
from costs.models import FailedCall


def count(calls: Collection[tuple[Exchange, str]], *, is_sample: bool) -> None:
    """Count the failures among saved exchanges, each given with its app."""
    failures.add(
        [
            FailedCall(
                key=_key(call),
                app=app,
                model=call.model,
                status=failures.status_of(call.error),
                created_at=call.created_at,
                is_sample=is_sample,
            )
            for call, app in calls
            if call.error is not None and call.charge_id is None
        ]
    )


def uncount(calls: QuerySet[Exchange]) -> list[FailedCall]:
    """Take back calls that were never made, or that are about to be recorded again."""
    failed = calls.filter(error__isnull=False, charge=None).only("failure_key", "created_at")
    return failures.remove([_key(call) for call in failed])


def move_to_app(conversation_id: UUID, app: str) -> None:
    calls = uncount(Exchange.objects.filter(conversation=conversation_id))
    for call in calls:
        call.app = app
    failures.add(calls)


def _key(call: Exchange) -> str:
    """It is stored, so it must never change."""
    return sha256((call.failure_key or f"{call.pk} {call.created_at.timestamp()}").encode()).hexdigest()
