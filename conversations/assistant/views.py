"""The Try tab."""

from uuid import UUID

from django.contrib.auth.decorators import permission_required
from django.http import HttpRequest, HttpResponse
from django.shortcuts import get_object_or_404, render

from conversations import claude
from conversations.assistant import trials
from conversations.assistant.forms import TrialForm
from conversations.models import Conversation
from ctxkit.errors import Refused


@permission_required("conversations.change_conversation", raise_exception=True)
def try_message(request: HttpRequest, pk: UUID) -> HttpResponse:
    """A GET only fills in the form, so that no link can cause a paid call."""
    conversation = get_object_or_404(Conversation, pk=pk)
    form = TrialForm(request.POST if request.method == "POST" else None, initial=request.GET.dict())
    context: dict[str, object] = {"conversation": conversation, "form": form}
    try:
        claude.require(conversation, priced=True)
    except Refused as error:
        context["unavailable"] = error
    else:
        context["trial"] = _run(conversation, form) if form.is_valid() else None
    return render(request, "assistant/try.html", context)


def _run(conversation: Conversation, form: TrialForm) -> trials.Trial | None:
    settings = form.settings(conversation.effective_policy)
    try:
        return trials.run(conversation, settings, form.cleaned_data["message"], form.cleaned_data["turn"])
    except Refused as error:
        form.add_error(None, str(error))
        return None
