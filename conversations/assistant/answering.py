"""One turn of the built-in assistant: check the budget, build the context, call Claude, store the turn."""

from dataclasses import dataclass
from typing import Any

from django.utils import timezone

from conversations import claude, fetching
from conversations.assistant.locking import answer_lock
from conversations.context import Content, Context, Settings
from conversations.formats.records import MAX_MESSAGES, CallIn, MessageIn, ResponseIn
from conversations.models import Conversation
from conversations.recording import usage_only, writer
from conversations.recording.calls import record_calls
from costs import budgets, ledger
from costs.models import Charge
from ctxkit import inputs, jobs
from ctxkit.errors import Refused


@dataclass(frozen=True)
class Answer:
    response: ResponseIn
    charge: Charge
    context: Context


def answer(conversation: Conversation, message: Content, settings: Settings) -> Answer:
    """Both messages are stored, or neither. A call that was billed is charged in either case."""
    with answer_lock(conversation):
        _check(conversation)
        context = fetching.fetch(conversation, settings, message=message)
        response, latency_ms = _call(conversation, context.request)
        if not response.content:
            _record(conversation, response=response, model=context.request["model"])
            raise Refused(f"Claude gave no answer ({response.stop_reason}). Nothing was stored.", status=424)
        with ledger.locked(conversation.user_id):
            # Deleted while the model wrote, the conversation gets no messages, but the call is still charged.
            request = context.request if Conversation.objects.filter(pk=conversation.pk).exists() else None
            if request:
                writer.append(
                    conversation.pk, [MessageIn.model_validate({"role": "user", "content": message})]
                )
            charge = _record(conversation, request=request, response=response, latency_ms=latency_ms)
    assert charge
    return Answer(response, charge, context)


def _check(conversation: Conversation) -> None:
    usage_only.require_content(conversation)
    if reason := budgets.check_user(conversation.user_id, conversation.app).reason:
        raise Refused(reason, status=402)
    claude.require(conversation)
    if conversation.message_count + 2 > MAX_MESSAGES:
        raise Refused(
            f"The conversation has {conversation.message_count:,} messages; the limit is {MAX_MESSAGES:,}.",
            status=413,
        )


def _call(conversation: Conversation, request: dict[str, Any]) -> tuple[ResponseIn, int]:
    try:
        reply, latency_ms = claude.send(conversation, **request)
    except (Refused, jobs.Retry) as error:
        _record(conversation, error=str(error))
        raise Refused(str(error), status=424) from error
    return ResponseIn.model_validate(inputs.clean(reply.to_dict(mode="json", warnings=False))), latency_ms


def _record(conversation: Conversation, **call: Any) -> Charge | None:
    whose = {"user_id": conversation.user_id, "app": conversation.app, "created_at": timezone.now()}
    with ledger.locked(conversation.user_id):
        current = Conversation.objects.filter(pk=conversation.pk).first()  # It may have changed meanwhile.
        [recorded] = record_calls([CallIn.model_validate(whose | call)], into=current)
    return recorded.charge
