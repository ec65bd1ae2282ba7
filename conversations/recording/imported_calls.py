"""Recognising an imported call that was also recorded live, where the export lacks its response id."""

from datetime import timedelta

from django.db.models import Exists, OuterRef

from conversations.formats.records import CallIn
from conversations.models import Exchange, ImportedCharge
from conversations.recording import digests, loading
from conversations.recording.match import repeats
from conversations.recording.match.calls import Traits
from conversations.recording.match.repeats import Billed, Identity
from costs.models import Charge
from costs.usage import Usage

STARTED_WITHIN = timedelta(seconds=10)  # Both the tracer and the bot note when the call began.


def with_live_id(call: CallIn) -> CallIn:
    """The call under the key of any live one with the same user, question, token counts and time."""
    request, response, at = call.request, call.response, call.created_at
    if not (request and request.messages and response and at):
        return call
    tokens = Usage.read(call.billed_usage).billed_tokens()
    imported = ImportedCharge.objects.filter(charge=OuterRef("pk"), is_added=True)
    nearby = Charge.objects.filter(
        ~Exists(imported),
        user_id=call.user_id,
        day__range=(at.date() - timedelta(days=1), at.date() + timedelta(days=1)),  # For the index.
        created_at__range=(at - STARTED_WITHIN, at + STARTED_WITHIN),
        output_tokens=tokens.output,
    )
    if prefix := repeats.response_prefix(response.id):
        nearby = nearby.exclude(key__startswith=prefix)  # Two ids of one kind are two calls.
    live = [
        Billed(
            charge.key,
            charge.created_at,
            (charge.prompt_tokens,),
            charge.output_tokens,
            Traits(*each.traits).question,
        )
        for each in Exchange.objects.filter(charge__in=nearby, traits__isnull=False).select_related("charge")
        if (charge := each.charge)
    ]
    identity = Identity.of_call(call.user_id, response.id, call.key, call.alias, call.provider_request_id)
    if not live or loading.known_calls([identity]).charges:
        return call
    question = digests.of_message(request.messages[-1].role, request.messages[-1].content)
    key = repeats.same_calls([Billed("", at, (tokens.prompt,), tokens.output, question)], live).get("")
    return call.model_copy(update={"response": response.model_copy(update={"id": key})}) if key else call
