from django.http import HttpRequest, HttpResponse
from ninja import Router

router = Router(tags=["Monitoring"])

CONTENT_TYPE = "text/plain; version=0.0.4; charset=utf-8"
_TEXT = {"responses": {200: {"description": "OK", "content": {"text/plain": {"schema": {"type": "string"}}}}}}


@router.get("/metrics", openapi_extra=_TEXT)
def get_metrics(request: HttpRequest) -> HttpResponse:
    """Spend, tokens, errors, latency, alerts and workers, in Prometheus's text format."""
    from ctxadmin.monitoring import metrics  # Only a server that is scraped loads the library.

    return HttpResponse(metrics.exposition(), content_type=CONTENT_TYPE)
