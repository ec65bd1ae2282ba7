"""The most that a request is likely to use, judged quickly and from its bytes. It errs on the high side."""

from collections.abc import Iterator
from typing import Any

from conversations.context.building import with_defaults
from conversations.models import Policy
from ctxadmin.gateway.calls import Call, Json, encode
from ctxadmin.gateway.labels import requests_in
from ctxadmin.gateway.routes import Route
from ctxkit.inputs import MAX_ID_LENGTH, clean_text

BYTES_A_TOKEN = 2  # English takes three or four, and Chinese two or three.
TOOLS_PROMPT_TOKENS = 700
IMAGE_TOKENS = 4_784
MAX_PROMPT_TOKENS = 1_000_000
MAX_OUTPUT_TOKENS = 300_000
# What is added on the way is in no request, so these are guesses.
DOCUMENT_TOKENS = 100_000
SERVER_TOOL_TOKENS = 50_000
HISTORY_TOKENS = 50_000  # From a policy that has no token budget.
SEARCHES = 10
MAX_SEARCHES = 1_000
_SERVER_TOOLS = ("web_search", "web_fetch", "code_execution", "advisor", "tool_search", "mcp_toolset")


def of_call(call: Call, policy: Policy | None = None) -> list[tuple[str, Json]]:
    """The model and the usage of its request, or of each in its batch. `policy` may rebuild a message's."""
    if call.route is not Route.NEW_BATCH:
        return [_of_request(call.request, call.body, policy)]
    estimates = (_of_request(request, encode(request)) for request in requests_in(call.request))
    return [(model, usage | {"service_tier": "batch"}) for model, usage in estimates]


def _of_request(request: Json, body: bytes, policy: Policy | None = None) -> tuple[str, Json]:
    tokens = len(body) // BYTES_A_TOKEN
    if b'"source"' in body:
        tokens += sum(_attachments(request.get("messages")))
    tools = _objects(request.get("tools"))
    searches = sum(_most_uses(tool) for tool in tools if str(tool.get("type")).startswith("web_search"))
    if tools:
        tokens += TOOLS_PROMPT_TOKENS
    if request.get("mcp_servers") or any(str(tool.get("type")).startswith(_SERVER_TOOLS) for tool in tools):
        tokens += SERVER_TOOL_TOKENS * max(searches, 1)
    if policy:
        tokens += with_defaults(policy.settings()).token_budget or HISTORY_TOKENS
    most_output = request.get("max_tokens")
    lifetime = "1h" if policy or b'"1h"' in body else "5m"
    usage: Json = {
        # Writing it to the cache is the dearest thing that can happen to a prompt.
        "cache_creation": {f"ephemeral_{lifetime}_input_tokens": min(max(tokens, 1), MAX_PROMPT_TOKENS)},
        "input_tokens": 0,
        "output_tokens": min(max(most_output, 1), MAX_OUTPUT_TOKENS) if type(most_output) is int else 1,
        **{name: value for name in ("speed", "inference_geo") if isinstance(value := request.get(name), str)},
    }
    if searches:
        usage["server_tool_use"] = {"web_search_requests": min(searches, MAX_SEARCHES)}
    model = request.get("model")
    return clean_text(model[:MAX_ID_LENGTH]) if isinstance(model, str) else "", usage


def _most_uses(tool: Json) -> int:
    return most if type(most := tool.get("max_uses")) is int and most > 0 else SEARCHES


def _attachments(content: Any) -> Iterator[int]:
    """The tokens that each image or document has beyond those that its bytes were counted as."""
    for block in _objects(content):
        match block:
            case {"type": "image", "source": {"data": str(data)}}:
                yield IMAGE_TOKENS - len(data) // BYTES_A_TOKEN
            case {"type": "image"}:
                yield IMAGE_TOKENS
            case {"type": "document", "source": {"type": "url" | "file"}}:
                yield DOCUMENT_TOKENS
            case {"content": list(inner)}:
                yield from _attachments(inner)


def _objects(value: Any) -> list[Json]:
    return [each for each in value if isinstance(each, dict)] if isinstance(value, list) else []
