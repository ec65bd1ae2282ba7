"""Lets a view say what it changed, for the audit log, where its URL does not."""

from django.http import HttpRequest


def set_audit_note(request: HttpRequest, note: str) -> None:
    """The note must hold no user's data, since the log outlives an erasure."""
    request.audit_note = note  # type: ignore[attr-defined]
