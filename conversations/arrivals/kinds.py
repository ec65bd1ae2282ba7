"""The kinds of thing that are counted, and for each problem, what to tell the operator."""

from enum import StrEnum
from typing import NamedTuple


class Kind(StrEnum):
    ARRIVED = "arrived"  # Requests to /calls, or spans and log records.
    CALLS = "calls"
    REPEATS = "repeats"
    ORDINARY = "ordinary"
    # The rest are problems. They include each `formats.otlp.receipts.Reason`, under its own value.
    NO_USER = "no_user"
    NO_SESSION = "no_session"
    NO_MESSAGES = "no_messages"
    CUT_CONTENT = "cut_content"
    PARTIAL_USAGE = "partial_usage"
    WARNED = "warned"
    NO_TOKEN_COUNTS = "no_token_counts"
    UNKNOWN_CONVENTION = "unknown_convention"
    UNREADABLE = "unreadable"
    SCORE_WITHOUT_CALL = "score_without_call"
    REFUSED = "refused"
    REVOKED_KEY = "revoked_key"


class Advice(NamedTuple):
    """`one` and `many` follow a count."""

    one: str
    many: str
    effect: str
    cure: str
    line: str = ""
    is_lost: bool = False


_NO_USER = (
    "call names no user",
    "calls name no user",
    "The spend goes to “unknown”, not to a user's budget.",
)
_NO_SESSION = ("call names no session", "calls name no session", "Conversations have to be guessed.")
_NO_MESSAGES = ("call has no messages", "calls have no messages", "There is a charge, and no transcript.")
_REFUSED = ("request was refused", "requests were refused", "Nothing was recorded.")
_REVOKED = Advice(
    "request used a revoked key",
    "requests used a revoked key",
    "Nothing was recorded.",
    "Give the bot a new key, from the Connect page.",
    is_lost=True,
)
_BLOCK = "With the Python client, put the call inside this block. Otherwise, send `{}`."
_ON_A_SPAN = "Add this line on the call's span, or on any span around it."

FOR_CALLS = {
    Kind.REFUSED: Advice(
        *_REFUSED, "The answer's `detail` gives the cause. The client logs it.", is_lost=True
    ),
    Kind.REVOKED_KEY: _REVOKED,
    Kind.NO_USER: Advice(*_NO_USER, _BLOCK.format("user_id"), "with conversation(user_id, session_id):"),
    Kind.NO_SESSION: Advice(
        *_NO_SESSION, _BLOCK.format("session_id"), "with conversation(user_id, session_id):"
    ),
    Kind.NO_MESSAGES: Advice(
        *_NO_MESSAGES, "Send `request` with each call. If the Python client left it out, its log says why."
    ),
    Kind.PARTIAL_USAGE: Advice(
        "call lacks its final token counts",
        "calls lack their final token counts",
        "The cost shown may be too low.",
        "Read each stream to its end.",
    ),
    Kind.WARNED: Advice(
        "call was answered with a warning",
        "calls were answered with a warning",
        "Something was left out, such as a tag past the limit or the response's id.",
        "The answer's `warnings` say what. The client logs them.",
    ),
}

FOR_GATEWAY = {
    Kind.NO_USER: Advice(
        *_NO_USER, "Send `metadata.user_id`, or this header.", "x-ctxadmin-user: customer-17"
    ),
    Kind.NO_SESSION: Advice(*_NO_SESSION, "Send this header with each call.", "x-ctxadmin-session: chat-1"),
    Kind.NO_MESSAGES: Advice(
        *_NO_MESSAGES, "Make batches through the gateway too. The Status page names any other cause."
    ),
    Kind.PARTIAL_USAGE: FOR_CALLS[Kind.PARTIAL_USAGE],
    Kind.WARNED: Advice(
        "call lost a tag",
        "calls lost a tag",
        "The spend is missing under that tag.",
        "Send at most 32 tags, each key once, with up to 255 characters in a key or a value.",
        "x-ctxadmin-tags: tenant:acme,feature:search",
    ),
}

FOR_TRACES = {
    Kind.REFUSED: Advice(
        *_REFUSED,
        "Send OTLP over HTTP, as protobuf or JSON. The exporter's log has the cause.",
        "OTEL_EXPORTER_OTLP_PROTOCOL=http/protobuf",
        is_lost=True,
    ),
    Kind.REVOKED_KEY: _REVOKED,
    Kind.NO_TOKEN_COUNTS: Advice(
        "model call has no token counts",
        "model calls have no token counts",
        "Nothing was recorded.",
        "A long chat may pass the tracer's limit on attributes, so raise it. Ask a stream for its usage.",
        "OTEL_SPAN_ATTRIBUTE_COUNT_LIMIT=100000",
        is_lost=True,
    ),
    Kind.UNKNOWN_CONVENTION: Advice(
        "span looks like a model call in an unknown form",
        "spans look like model calls in an unknown form",
        "Nothing was recorded.",
        "Use a tracer from the Connect page, or set GenAI's attributes.",
        "gen_ai.operation.name, gen_ai.request.model, gen_ai.usage.input_tokens, gen_ai.usage.output_tokens",
        is_lost=True,
    ),
    Kind.UNREADABLE: Advice(
        "span could not be read",
        "spans could not be read",
        "Nothing was recorded.",
        "The answer's `partialSuccess` names the value at fault.",
        is_lost=True,
    ),
    Kind.SCORE_WITHOUT_CALL: Advice(
        "score's call never came",
        "scores' calls never came",
        "They waited six hours, and were deleted.",
        "Send the traces that are scored, with their messages. Score a trace where users share a session id.",
        is_lost=True,
    ),
    Kind.NO_USER: Advice(*_NO_USER, _ON_A_SPAN, 'span.set_attribute("user.id", user_id)'),
    Kind.NO_SESSION: Advice(*_NO_SESSION, _ON_A_SPAN, 'span.set_attribute("session.id", session_id)'),
    Kind.NO_MESSAGES: Advice(
        *_NO_MESSAGES,
        "Turn on the tracer's content, as the Connect page does, or set this app to keep usage only.",
    ),
    Kind.CUT_CONTENT: Advice(
        "call's messages were cut by the sender",
        "calls' messages were cut by the sender",
        "The transcript has gaps.",
        "Raise or remove the tracer's limit on an attribute's length.",
        "unset OTEL_ATTRIBUTE_VALUE_LENGTH_LIMIT OTEL_SPAN_ATTRIBUTE_VALUE_LENGTH_LIMIT",
    ),
}
