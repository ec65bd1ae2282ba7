"""The one way that ctxadmin itself calls Claude.

The SDK is imported where it is used: it takes twice as long to load as all the rest of a command.
"""

from __future__ import annotations

import time
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from functools import cache, partial
from typing import TYPE_CHECKING, Any

from django.conf import settings
from django.utils import timezone
from pydantic import ValidationError

from conversations.formats.providers.anthropic import billed_model, billed_usage
from conversations.formats.records import ResponseIn
from conversations.models import Conversation
from costs import budgets, ledger, pricing
from costs.models import Charge, Purpose
from ctxkit import cancelling, inputs, jobs, money, waiting
from ctxkit.errors import Refused

if TYPE_CHECKING:
    import anthropic
    import httpx2
    from anthropic.resources import Messages
    from anthropic.types import Message

CONNECT_SECONDS = 10
COUNT_SECONDS = 30

NO_KEY = "No model is connected. Set ANTHROPIC_API_KEY and restart ctxadmin."
SAMPLE = "Sample data never causes a paid call. Use a conversation of your own, with ANTHROPIC_API_KEY set."

_COUNTED = ("model", "system", "messages", "tools", "tool_choice", "thinking", "extra_headers", "extra_body")
_UNFINISHED = {
    "max_tokens": "Claude's answer was cut off at its length limit.",
    "model_context_window_exceeded": "Claude's answer was cut off at the end of the model's window.",
    "refusal": "Claude refused to answer.",
}


@dataclass(frozen=True)
class Reply:
    message: Message
    text: str
    charge: Charge
    latency_ms: int

    def whole_text(self) -> str:
        """The text, or `Refused` if Claude declined, was cut off or said nothing."""
        reason = self.message.stop_reason
        if reason not in ("end_turn", "stop_sequence"):
            raise Refused(_UNFINISHED.get(str(reason), f"Claude stopped early ({reason})."), status=424)
        if not self.text.strip():
            raise Refused("Claude's answer was empty.", status=424)
        return self.text.strip()


def available(conversation: Conversation) -> bool:
    return bool(settings.ANTHROPIC_API_KEY) and not conversation.is_sample


def require(conversation: Conversation, *, priced: bool = False) -> None:
    """Refuse, with the remedy, where Claude may not be called. With `priced`, its model needs a price."""
    if not available(conversation):
        raise Refused(SAMPLE if settings.ANTHROPIC_API_KEY else NO_KEY, status=409)
    if priced and (reason := missing_price(conversation.model)):
        raise Refused(reason, status=409)


def missing_price(model: str) -> str:
    """Why one of ctxadmin's own calls may not go to this model, if it has no price. Otherwise empty."""
    if pricing.cost_of(model, {"input_tokens": 1, "output_tokens": 1}, timezone.now()) is not None:
        return ""
    return (
        f"{model} has no price, so the daily spending cap could not count its calls. "
        "It is not called until you add a price under Costs, Prices."
    )


def client() -> anthropic.Anthropic:
    return _client(settings.ANTHROPIC_API_KEY, settings.ANTHROPIC_BASE_URL)


def allowance() -> int:
    """The nano-dollars that ctxadmin's own calls may still spend today."""
    return max(0, money.to_nanos(settings.OWN_DAILY_CAP_USD) - budgets.own_spend_today())


def ask(conversation: Conversation, purpose: Purpose, **request: Any) -> Reply:
    """Make one of ctxadmin's own calls, under the daily cap, and record its charge whatever the answer.

    Call it outside a transaction, so that no lock waits for the model and no rollback loses the charge.
    """
    require(conversation)
    if reason := missing_price(request["model"]):
        raise Refused(reason, status=409)
    if not allowance():
        raise Refused(
            f"ctxadmin's own calls have reached today's cap of ${settings.OWN_DAILY_CAP_USD}. "
            "Try again tomorrow, or raise CTXADMIN_OWN_DAILY_CAP_USD.",
            status=402,
        )
    reply = partial(_charged, conversation, purpose, request)
    return reply(cancelling.unless_cancelled(lambda: send(conversation, **request), if_late=reply))


def _charged(
    conversation: Conversation, purpose: Purpose, request: dict[str, Any], sent: tuple[Message, int]
) -> Reply:
    message, latency_ms = sent
    body: dict[str, Any] = message.to_dict(mode="json", warnings=False)
    model = billed_model(request["model"], message.model)
    charge = Charge(
        key=message.id,
        user_id=conversation.user_id,
        app=conversation.app,
        # A proxy may answer under another name, which must not take the call out of the cap.
        model=request["model"] if missing_price(model) else model,
        purpose=purpose,
        conversation_id=conversation.pk,
        created_at=timezone.now(),
        usage=billed_usage(
            body["usage"], message.model, body["content"], message.stop_reason, body.get("stop_details")
        ),
    )
    [recorded] = ledger.record([charge])
    text = "".join(block.text for block in message.content if block.type == "text")
    return Reply(message, inputs.clean_text(text), recorded.charge, latency_ms)


def send(conversation: Conversation, **request: Any) -> tuple[Message, int]:
    """Call Claude, and return its message and the milliseconds it took. The caller records the charge.

    A fault that may pass raises `jobs.Retry`, after the SDK's own quick retries. Any other raises `Refused`.
    """
    from anthropic.types import Message

    require(conversation)
    started = time.monotonic()
    with _calling(settings.MODEL_TIMEOUT_SECONDS) as messages:
        message = messages.create(**request)
    if not isinstance(message, Message) or not _is_well_formed(message):
        raise Refused("The answer was not a Messages API response. Check ANTHROPIC_BASE_URL.", status=424)
    return message, round((time.monotonic() - started) * 1000)


def _is_well_formed(message: Message) -> bool:
    """The SDK checks nothing of what a proxy sends back."""
    body = message.to_dict(mode="json", warnings=False)
    try:
        response = ResponseIn.model_validate(inputs.clean(body))
    except ValidationError:
        return False
    return bool(response.id and response.model) and isinstance(body.get("content"), list)


def count(conversation: Conversation, request: dict[str, Any]) -> int:
    """The API's own count of a request's prompt, which is free of charge."""
    require(conversation)
    if not request.get("model"):
        raise Refused("This request names no model to count it for.")
    prompt = {name: request[name] for name in _COUNTED if name in request}
    with _calling(min(COUNT_SECONDS, settings.MODEL_TIMEOUT_SECONDS)) as messages:
        return messages.count_tokens(**prompt).input_tokens


@contextmanager
def _calling(seconds: float) -> Iterator[Messages]:
    """The Messages API, for one call that ends within `seconds` and holds no database connection."""
    import anthropic

    from ctxkit import http_deadline

    messages = client().messages
    try:
        with waiting.idle(), http_deadline.within(seconds):
            yield messages
    except anthropic.APITimeoutError as error:
        raise jobs.Retry(
            f"Claude could not be reached, or did not answer within {seconds:g} seconds."
        ) from error
    except anthropic.APIConnectionError as error:
        raise jobs.Retry(f"Claude could not be reached: {error.message}") from error
    except anthropic.APIStatusError as error:
        raise _failure(error) from error


@cache
def _client(key: str, base_url: str) -> anthropic.Anthropic:
    import anthropic

    from ctxkit import http_deadline

    def skip_late_retry(response: httpx2.Response) -> None:
        wait, left = response.headers.get("Retry-After", ""), http_deadline.seconds_left()
        if wait.isdecimal() and left is not None and int(wait) >= left:
            response.headers["X-Should-Retry"] = "false"  # Or the SDK would sleep past the deadline.

    hooks = http_deadline.event_hooks()
    hooks["response"].append(skip_late_retry)
    return anthropic.Anthropic(
        api_key=key,
        base_url=base_url or "https://api.anthropic.com",
        timeout=anthropic.Timeout(settings.MODEL_TIMEOUT_SECONDS, connect=CONNECT_SECONDS),
        http_client=anthropic.DefaultHttpxClient(event_hooks=hooks),
    )


def _failure(error: anthropic.APIStatusError) -> Exception:
    match error.body:
        case {"error": {"message": str(detail)}}:
            reason = f"Claude answered {error.status_code}: {inputs.clean_text(detail)}"
        case _:
            reason = f"Claude answered {error.status_code} {error.response.reason_phrase}."
    if error.status_code in (408, 409, 429) or error.status_code >= 500:
        wait = error.response.headers.get("Retry-After", "")
        return jobs.Retry(reason, seconds=int(wait) if wait.isdecimal() else None)
    return Refused(reason, status=424)
