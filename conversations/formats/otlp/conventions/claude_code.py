"""Claude Code's `llm_request` spans and `api_request` log records. They hold usage, and no messages."""

from conversations.formats.otlp import reports
from conversations.formats.otlp.reports import Report
from conversations.formats.otlp.spans import Json, Span

_PREFIX = "claude_code."
_COUNTS = ("input_tokens", "output_tokens", "cache_read_tokens", "cache_creation_tokens")


def wrote(span: Span) -> bool:
    return span.name.startswith(_PREFIX)


def read(span: Span) -> Report | None:
    """It counts as the API does, with cached tokens beside the input. Both forms name the request's id."""
    if span.name.removeprefix(_PREFIX) not in ("llm_request", "api_request"):
        return None
    get = span.attributes.get
    usage = reports.rebuilt_usage(*map(get, _COUNTS), includes_cache=False)
    if usage:
        usage |= _lifetimes(span, usage["cache_creation_input_tokens"])
        usage |= {"speed": "fast"} if get("speed") == "fast" else {}
    report = Report(
        response_id=get("request_id", "gen_ai.response.id"),
        model=str(get("model", "gen_ai.request.model") or "").removesuffix("[1m]"),
        usage=usage,
        stop_reason=get("stop_reason"),
        first_token_ms=get("ttft_ms"),
    )
    if get("success") in (False, "false"):
        report.error = {"status": get("status_code"), "type": "error", "message": str(get("error") or "")}
    return report


def _lifetimes(span: Span, written: int | None) -> Json:
    """A log record splits the cache writes. A span names their one lifetime."""
    get = span.attributes.get
    long = get("cache_creation_1h_tokens")
    if long is None and get("cache_ttl") == "1h":
        long = written
    return reports.cache_split({"ephemeral_1h_input_tokens": long})
