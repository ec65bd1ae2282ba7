"""What a call, an export of spans and a refused request add to the counts."""

import json
from contextlib import suppress
from typing import Any

from django.dispatch import receiver
from django.http import HttpRequest, HttpResponse

from conversations.arrivals.kinds import Kind
from conversations.arrivals.tally import tally
from conversations.formats.otlp import wire
from conversations.formats.otlp.receipts import Receipt
from conversations.formats.records import UNKNOWN_USER
from conversations.models import Arrival
from conversations.models.app import usage_only_apps
from conversations.recording.calls import RecordedCall
from conversations.recording.usage_only import NOT_STORED
from conversations.signals import traces_received
from ctxkit import inputs
from ctxkit.errors import Refused

CALLS, TRACES = Arrival.Route.CALLS, Arrival.Route.TRACES
MAX_REFUSED_BYTES = 2_000_000  # A larger body is not read again to find its app.

_ABOUT_CONTENT = (Kind.NO_MESSAGES, Kind.CUT_CONTENT)


def count_call(recorded: RecordedCall, route: Arrival.Route = CALLS) -> None:
    call, charge = recorded.record, recorded.charge
    counts = {Kind.ARRIVED: 1, Kind.REPEATS if recorded.duplicate else Kind.CALLS: 1}
    if not recorded.duplicate:
        needs_messages = call.response is not None and not (call.is_embedding or call.is_usage_only)
        counts |= {
            Kind.NO_USER: call.user_id == UNKNOWN_USER,
            Kind.NO_SESSION: not (call.session_id or call.is_embedding),
            Kind.NO_MESSAGES: needs_messages and not (call.request and call.request.messages),
            Kind.PARTIAL_USAGE: bool(charge and charge.is_partial),
            Kind.WARNED: any(warning != NOT_STORED for warning in call.warnings),
        }
    tally.add(call.app, route, counts)


@receiver(traces_received)
def count_export(receipt: Receipt, **signal: Any) -> None:
    for app, got in receipt.apps.items():
        tally.add(app, TRACES, {Kind.ARRIVED: got.spans, Kind.CALLS: got.calls, Kind.ORDINARY: got.ordinary})
        for reason in got.reasons.keys() | got.resolved.keys():
            if not (Kind(reason) in _ABOUT_CONTENT and app in usage_only_apps):
                count = got.reasons[reason] - got.resolved[reason]
                tally.add(app, TRACES, {Kind(reason): count}, got.attributes.get(reason, ()))


def count_refusal(request: HttpRequest, response: HttpResponse) -> None:
    """For a request with a known key. One whose app cannot be told counts for the app with no name."""
    kind = Kind.REVOKED_KEY if response.status_code == 401 else Kind.REFUSED
    if request.path_info == "/api/v1/calls":
        tally.add(_app_of_call(request), CALLS, {Kind.ARRIVED: 1, kind: 1}, _fields_at_fault(response))
    elif signal := wire.SIGNALS_BY_PATH.get(request.path_info):
        for app in _apps_of_export(request, signal) or {""}:
            tally.add(app, TRACES, {kind: 1})


def _app_of_call(request: HttpRequest) -> str:
    with suppress(Refused):
        match inputs.loads(request.body) if len(request.body) <= MAX_REFUSED_BYTES else None:
            case {"app": str(app)}:
                return app
    return ""


def _apps_of_export(request: HttpRequest, signal: wire.Signal) -> set[str]:
    if len(request.body) <= MAX_REFUSED_BYTES:
        with suppress(Refused):
            spans, _ = wire.decode(request.body, request.content_type or "", signal)
            return {span.resource.app for span in spans}
    return set()


def _fields_at_fault(response: HttpResponse) -> list[str]:
    """A validation error's place starts with "body" and the argument's name."""
    detail = json.loads(response.content).get("detail")
    places = [error["loc"][2:] for error in detail] if isinstance(detail, list) else []
    return [".".join("N" if isinstance(step, int) else step for step in place[:4]) for place in places]
