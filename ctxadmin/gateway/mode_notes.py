"""Adds to a spooled call's record what its mode and its budgets did with it."""

from contextlib import suppress

from conversations.formats.records import GatewayNote, RequestIn
from conversations.models.rollout import FROM_POLICY, Outcome
from ctxadmin.gateway.calls import Json, parse, without_credentials
from ctxadmin.gateway.entries import Entry

INVALID = (400, 413, 422)
MOST_OF_REJECTION = 300  # Characters.

_FALLBACKS = {"slow": Outcome.LATE, "failed": Outcome.FAILED, "rejected": Outcome.REJECTED}


def with_note(entry: Entry, fields: Json) -> Json:
    """The transcript is made of the bot's messages, and the exchange holds those that went upstream."""
    note = entry.mode_note | ({"own_model": entry.own_model} if entry.own_model else {})
    if entry.fallback == "rejected" and entry.status in INVALID:
        note["outcome"] = Outcome.INVALID
    elif entry.fallback:
        note |= {"outcome": _FALLBACKS[entry.fallback], "rejection": entry.rejection[:MOST_OF_REJECTION]}
    if not note:
        return fields
    noted = GatewayNote.model_validate(note)
    if fields["request"] and (sent := without_credentials(parse(entry.sent))):
        if noted.outcome not in FROM_POLICY:
            return fields | {"gateway": noted, "request": sent}
        with suppress(ValueError):  # The call must be charged all the same.
            noted.sent = RequestIn.model_validate(sent)
    return fields | {"gateway": noted}
