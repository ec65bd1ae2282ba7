"""The routes that Langfuse's SDKs send to, for a team that gives them ctxadmin's address."""

from collections.abc import Sequence
from typing import Any

from django.http import HttpRequest, HttpResponse, JsonResponse
from ninja import Router

from conversations.api import traces
from conversations.formats import langfuse_scores
from conversations.formats.providers.values import as_object
from conversations.recording import feedback
from ctxkit import inputs
from ctxkit.errors import Refused

MOST_SCORES = 1000
ONLY_SCORES = "ctxadmin takes only scores here. Send traces by OpenTelemetry, as Langfuse's newer SDKs do."

router = Router(tags=["Langfuse's SDKs"])

_BODY = {"requestBody": {"content": {"application/json": {"schema": {"type": "object"}}}, "required": True}}


@router.post("/otel/v1/traces", openapi_extra={"requestBody": traces.BODY})
def export_langfuse_traces(request: HttpRequest) -> HttpResponse:
    """The same as `/v1/traces`."""
    return traces.export_traces(request)


@router.post("/scores", openapi_extra=_BODY)
def create_scores(request: HttpRequest) -> HttpResponse:
    """A score, or a list of them. Each becomes feedback. A 207 names those that cannot."""
    body = inputs.loads(request.body)
    if not isinstance(body, list):
        if cause := _store([body])[0]:
            raise Refused(cause)
        return JsonResponse({"id": str(body.get("id") or "")})
    if not (errors := [{"message": cause} for cause in _store(body) if cause]):
        return JsonResponse({"message": "Accepted"}, status=202)
    counts = {"accepted": len(body) - len(errors), "rejected": len(errors)}
    return JsonResponse({**counts, "errors": errors}, status=207)


@router.post("/ingestion", openapi_extra=_BODY)
def ingest_events(request: HttpRequest) -> HttpResponse:
    """Older SDKs send scores as `score-create` events in a `batch`. Any other event is refused."""
    if not isinstance(batch := as_object(inputs.loads(request.body)).get("batch"), list):
        raise Refused("The body needs `batch`, a list of events.")
    _check_size(batch)
    events = list(map(as_object, batch))
    causes = iter(_store([each.get("body") for each in events if each.get("type") == "score-create"]))
    answer: dict[str, list[Any]] = {"successes": [], "errors": []}
    for event in events:
        if cause := next(causes) if event.get("type") == "score-create" else ONLY_SCORES:
            answer["errors"].append({"id": str(event.get("id")), "status": 400, "message": cause})
        else:
            answer["successes"].append({"id": str(event.get("id")), "status": 201})
    return JsonResponse(answer, status=207)


def _store(records: Sequence[Any]) -> list[str]:
    """For each, why it was left out. That is empty for one that was stored."""
    _check_size(records)
    scores = [langfuse_scores.read(as_object(record)) for record in records]
    feedback.add_traced([each for each in scores if not isinstance(each, str)])
    return [each if isinstance(each, str) else "" for each in scores]


def _check_size(items: Sequence[Any]) -> None:
    if len(items) > MOST_SCORES:
        raise Refused(f"A request may hold {MOST_SCORES:,} scores, and this has {len(items):,}.", status=413)
