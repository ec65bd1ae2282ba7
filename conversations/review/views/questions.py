"""The pages for an operator's own questions."""

from typing import Any

from django.contrib import messages
from django.contrib.auth.decorators import permission_required
from django.core import signing
from django.core.paginator import Paginator
from django.db.models import Count, Q
from django.http import HttpResponse
from django.shortcuts import get_object_or_404, redirect, render
from django.views.decorators.http import require_POST

from conversations import claude
from conversations.filters import ConversationFilter
from conversations.lab.selection import describe
from conversations.models import Answer, Conversation, Question
from conversations.models.conversation import LARGE_FIELDS
from conversations.review import questions
from conversations.review.forms import CapForm, QuestionForm
from conversations.review.views.queue import PAGE_SIZE, may_read
from ctxkit import money

may_ask = permission_required(
    ["conversations.view_conversation", "conversations.add_question"], raise_exception=True
)
_signer = signing.Signer(salt="question")


@may_read
def index(request: Any) -> HttpResponse:
    counted = Question.objects.annotate(
        chats=Count("answers"),
        answered=Count("answers", filter=~Q(answers__verdict="")),
        yes=Count("answers", filter=Q(answers__verdict=Answer.Verdict.YES)),
    )
    page = Paginator(counted.order_by("-pk"), PAGE_SIZE).get_page(request.GET.get("page"))
    return render(request, "review/questions.html", {"page": page})


@may_ask
def new(request: Any) -> HttpResponse:
    """The page shows the estimate, and its form holds the conversations that were estimated."""
    chosen, why_not = ConversationFilter(request.GET), questions.why_not()
    form = QuestionForm(request.POST if request.method == "POST" else None)
    if form.is_valid() and not why_not:
        estimate = questions.estimate(Conversation.objects.filter(pk__in=_estimated(request.POST)))
        if estimate.conversations:
            request.audit_subjects = [each.pk for each in estimate.conversations]
            cap = money.to_nanos(form.cleaned_data["cap"])
            return redirect(questions.start(form.cleaned_data["text"], estimate, cap, request.user.username))
        form.add_error(None, "The conversations have changed. Here is a new estimate.")
    context: dict[str, Any] = {"form": form, "chosen": chosen, "why_not": why_not}
    if chosen.is_valid() and not why_not:
        estimate = questions.estimate(chosen.qs)
        context |= {
            "selection": describe(chosen),
            "estimate": estimate,
            "allowance": claude.allowance(),
            "estimated": _signer.sign_object([each.pk.hex for each in estimate.conversations], compress=True),
        }
    return render(request, "review/new_question.html", context)


def _estimated(posted: Any) -> list[str]:
    try:
        return list(_signer.unsign_object(posted.get("estimated", "")))
    except signing.BadSignature:
        return []


@may_read
def detail(request: Any, question_pk: int) -> HttpResponse:
    question = get_object_or_404(Question, pk=question_pk)
    counts = dict(question.answers.values_list("verdict").annotate(Count("pk")))
    verdict = request.GET.get("verdict")
    if verdict not in Answer.Verdict.values:
        verdict = next((each for each in Answer.Verdict.values if each in counts), Answer.Verdict.YES)
    answers = question.answers.filter(verdict=verdict).select_related("conversation", "message")
    unread = [
        *(f"conversation__{name}" for name in LARGE_FIELDS),
        "message__content",
        "message__content_blocks",
    ]
    page = Paginator(answers.defer(*unread).order_by("pk"), PAGE_SIZE).get_page(request.GET.get("page"))
    request.audit_subjects = [answer.conversation_id for answer in page]
    context = {
        "question": question,
        "verdict": verdict,
        "counts": [(each, counts.get(each, 0)) for each in Answer.Verdict],
        "waiting": counts.get("", 0),
        "page": page,
        "job": questions.ask.latest(question.pk),
        "form": CapForm(initial={"cap": f"{money.to_dollars(question.cap_nanos):.2f}"}),
    }
    return render(request, "review/question.html", context)


@may_ask
@require_POST
def go_on(request: Any, question_pk: int) -> HttpResponse:
    question, form = get_object_or_404(Question, pk=question_pk), CapForm(request.POST)
    if form.is_valid():
        question.cap_nanos = money.to_nanos(form.cleaned_data["cap"])
        question.save(update_fields=["cap_nanos"])
        questions.ask.enqueue(question.pk)
    else:
        messages.error(request, f"The cap: {form.errors['cap'][0]}")
    return redirect(question)


@may_ask
@require_POST
def stop(request: Any, question_pk: int) -> HttpResponse:
    if job := questions.ask.latest(question_pk):
        job.cancel()
    return redirect(get_object_or_404(Question, pk=question_pk))


@may_ask
@require_POST
def delete(request: Any, question_pk: int) -> HttpResponse:
    get_object_or_404(Question, pk=question_pk).delete()
    return redirect("review:questions")
