"""The routes that OpenTelemetry exporters send to."""

from django.http import HttpRequest, HttpResponse
from ninja import Router

from conversations.formats.otlp import wire
from conversations.recording import traces
from conversations.signals import traces_received

router = Router(tags=["Calls"])

BODY = {"content": {wire.PROTOBUF: {}, wire.JSON: {"schema": {"type": "object"}}}, "required": True}


@router.post("/traces", openapi_extra={"requestBody": BODY})
def export_traces(request: HttpRequest) -> HttpResponse:
    """OTLP/HTTP. Spans of model calls are recorded. `partialSuccess` tells of those that could not be."""
    return _export(request, wire.TRACES)


@router.post("/logs", openapi_extra={"requestBody": BODY})
def export_logs(request: HttpRequest) -> HttpResponse:
    """OTLP/HTTP. Log records may hold a span's messages, or report a call of their own."""
    return _export(request, wire.LOGS)


def _export(request: HttpRequest, signal: wire.Signal) -> HttpResponse:
    content_type = request.content_type or ""
    receipt = traces.receive(*wire.decode(request.body, content_type, signal))
    request.auth.record_call(receipt.charge_id)  # type: ignore[attr-defined]
    traces_received.send_robust(None, receipt=receipt, request=request)
    return HttpResponse(wire.answer(receipt, content_type, signal), content_type=content_type)
