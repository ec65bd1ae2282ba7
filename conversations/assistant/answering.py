"""One turn of the built-in assistant: check the budget, build the context, call Claude, store the turn."""

from dataclasses import dataclass
from typing import Any

from django.utils import timezone

from conversations import claude, fetching
from conversations.assistant.locking import answer_lock
from conversations.context import Content, Context, Settings
from conversations.formats.records import MAX_MESSAGES, CallIn, MessageIn, ResponseIn
from conversations.formats.tags import MAX_TAGS
from conversations.models import Conversation
from conversations.recording import usage_only, writer
from conversations.recording.calls import record_calls
from costs import ledger
from costs.enforcement import deciding, refusals
from costs.enforcement.decisions import PlannedCall
from costs.models import Charge, Refusal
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
        usage_only.require_content(conversation)
        model = _allowed_model(conversation)
        _check(conversation)
        context = fetching.fetch(conversation, settings, message=message)
        sent = context.request | ({"model": model} if model else {})
        response, latency_ms = _call(conversation, sent)
        if not response.content:
            _record(conversation, response=response, model=sent["model"])
            raise Refused(f"Claude gave no answer ({response.stop_reason}). Nothing was stored.", status=424)
        with ledger.locked(conversation.user_id):
            # Deleted while the model wrote, the conversation gets no messages, but the call is still charged.
            request = sent if Conversation.objects.filter(pk=conversation.pk).exists() else None
            if request:
                writer.append(
                    conversation.pk, [MessageIn.model_validate({"role": "user", "content": message})]
                )
            charge = _record(conversation, request=request, response=response, latency_ms=latency_ms)
            if model:  # The conversation goes back to its own model once the budget allows it.
                Conversation.objects.filter(pk=conversation.pk, model=model).update(
                    model=conversation.model, is_model_assumed=conversation.is_model_assumed
                )
    assert charge
    return Answer(response, charge, context)


def _allowed_model(conversation: Conversation) -> str:
    """The model that a spent budget falls back to. Empty: the conversation's own may be called."""
    usage = {"input_tokens": conversation.token_count, "output_tokens": 1}
    call = PlannedCall(
        conversation.user_id, conversation.app, _tags(conversation), [(conversation.model, usage)]
    )
    decision = deciding.Round([call]).check(call)
    refusals.log([(call, decision)], Refusal.Route.ASSISTANT)
    if decision.is_refusal:
        raise Refused(decision.message, status=402)
    return decision.model


def _tags(conversation: Conversation) -> dict[str, str]:
    """Those that all its tagged calls agree on."""
    agreed = [(key, values[0]) for key, values in conversation.tags.by_key().items() if len(values) == 1]
    return dict(agreed[:MAX_TAGS])


def _check(conversation: Conversation) -> None:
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
    whose: dict[str, Any] = {
        "user_id": conversation.user_id,
        "app": conversation.app,
        "created_at": timezone.now(),
    }
    whose["tags"] = _tags(conversation)
    with ledger.locked(conversation.user_id):
        current = Conversation.objects.filter(pk=conversation.pk).first()  # It may have changed meanwhile.
        [recorded] = record_calls([CallIn.model_validate(whose | call)], into=current)
    return recorded.charge
