"""The route that OpenTelemetry exporters send to."""

from django.http import HttpRequest, HttpResponse
from ninja import Router

from conversations.formats.otlp import wire
from conversations.recording import traces

router = Router(tags=["Calls"])

_BODY = {"content": {wire.PROTOBUF: {}, wire.JSON: {"schema": {"type": "object"}}}, "required": True}


@router.post("/traces", openapi_extra={"requestBody": _BODY})
def export_traces(request: HttpRequest) -> HttpResponse:
    """OTLP/HTTP. Spans of model calls are recorded and others ignored. `partialSuccess` tells of bad ones."""
    content_type = request.content_type or ""
    return HttpResponse(traces.receive(request.body, content_type), content_type=content_type)
