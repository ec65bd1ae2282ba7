"""Summaries, memory, probes and "Try a message", when the model has no price, refuses, fails or hangs."""

import threading

import pytest
from django.utils import timezone

from conversations.models import Conversation, Policy, ProbeAnswer
from costs import budgets
from costs.models import Charge, Price
from ctxkit import jobs
from ctxkit.models import Job
from tests.support.chats import order_chat
from tests.support.claude import Answer, message, usual
from tests.support.people import signed_in_as

pytestmark = pytest.mark.django_db(transaction=True)

# Where each is asked for, with what, and which page shows the outcome.
FEATURES = {
    "summary": ("summary/roll/", {}, "summary/"),
    "memory": ("memory/extract/", {}, "summary/"),
    "probe": ("probes/ask/?strategies=hybrid", {}, "probes/"),
    "try": ("try/", {"message": "Well?"}, None),
}
each_feature = pytest.mark.parametrize("feature", FEATURES)
NO_SDK_RETRY = {"x-should-retry": "false"}


@pytest.fixture
def chat():
    chat = order_chat(8)
    chat.probes.create(question="Which order?", keywords="48213")
    return chat


@pytest.fixture
def operator():
    return signed_in_as("operator")


@pytest.fixture
def use(chat, operator, run_jobs):
    """Call it to use a feature. It returns the page that the operator then sees."""

    def use(feature):
        path, form, page = FEATURES[feature]
        response = operator.post(f"/conversations/{chat.pk}/{path}", form)
        assert response.status_code in (200, 302)
        run_jobs()
        return (operator.get(f"/conversations/{chat.pk}/{page}") if page else response).text

    return use


def stored(chat):
    return (
        chat.summaries.count()
        + chat.memory.count()
        + ProbeAnswer.objects.count()
        + chat.messages.count()
        - 16
    )


def use_model(name):
    Policy.objects.filter(pk=Policy.objects.default().pk).update(summary_model=name)
    Conversation.objects.update(model=name)


def add_price(name):
    rates = ["input", "output", "cache_read", "cache_write_5m", "cache_write_1h"]
    Price.objects.create(model=name, starts_on="2020-01-01", **{f"{rate}_nanos": 10**9 for rate in rates})


@each_feature
def test_a_model_with_no_price_is_not_called_until_it_has_one(claude, use, feature):
    use_model("house-model")
    assert "house-model has no price, so the daily spending cap" in use(feature)
    assert claude.requests == []

    add_price("house-model")
    assert "has no price" not in use(feature)
    assert len(claude.requests) == 1
    assert budgets.own_spend_today() > 0


def test_work_does_not_start_by_itself_or_in_bulk_without_a_price(api, chat, claude, operator, run_jobs):
    use_model("house-model")
    Policy.objects.update(summarise_after_messages=1)
    assert api.post(f"/conversations/{chat.pk}/context").status_code == 200
    assert not Job.objects.filter(kind__in=["summarise", "remember"]).exists()
    assert "house-model has no price" in operator.get("/policies/").text

    assert "1 will not be summarised" in operator.post("/conversations/summarise/", {"ids": [chat.pk]}).text
    progress = operator.post("/conversations/summarise/start/", {"ids": [chat.pk]}).url
    run_jobs()
    assert "house-model has no price" in operator.get(progress).text
    assert claude.requests == []


def test_an_answer_under_an_unpriced_name_still_counts_towards_the_cap(claude, use):
    claude.reply("Lamps.", model="proxy-internal-7")
    use("summary")
    assert budgets.own_spend_today() == 1000 * 1000 + 200 * 5000


@each_feature
@pytest.mark.parametrize(
    "content", [[], [{"type": "text", "text": "The order is 48213"}]], ids=["at once", "midway"]
)
def test_a_refusal_is_shown_and_recorded_and_never_passes_for_an_answer(chat, claude, use, feature, content):
    claude.reply("", content=content, stop_reason="refusal")

    assert ("Stopped: refusal" if feature in ("probe", "try") else "Claude refused to answer") in use(feature)
    assert (len(claude.requests), Charge.objects.count()) == (1, 1)
    assert stored(chat) == (feature == "probe")


@each_feature
@pytest.mark.parametrize(
    ("answer", "reason"),
    [
        (Answer({"error": {"message": "invalid x-api-key"}}, 401), "Claude answered 401: invalid x-api-key"),
        (Answer({"status": "ok"}), "not a Messages API response"),
        (Answer("<html>Sign in</html>"), "not a Messages API response"),
        (Answer(message(usage={"input_tokens": "many"})), "not a Messages API response"),
        (Answer(message(content="Hello")), "not a Messages API response"),
    ],
    ids=["401", "other JSON", "HTML", "bad usage", "bad content"],
)
def test_a_lasting_failure_is_shown_and_not_tried_again(chat, claude, use, feature, answer, reason):
    claude.answers.append(answer)

    assert reason in use(feature)
    assert (len(claude.requests), stored(chat)) == (1, 0)
    assert not Job.objects.filter(state__in=Job.ACTIVE).exists()


@pytest.mark.parametrize("feature", ["summary", "memory", "probe"])
def test_an_overload_is_tried_again_and_then_given_up_with_its_reason(chat, claude, use, feature):
    for _ in range(jobs.MAX_ATTEMPTS):
        claude.fail(529, "overloaded_error", "Overloaded.", NO_SDK_RETRY)
    assert "Will try again. Claude answered 529: Overloaded." in use(feature)

    for _ in range(jobs.MAX_ATTEMPTS):
        Job.objects.update(due_at=timezone.now())
        jobs.run_next(jobs.SLOW)
    assert "Overloaded." in Job.objects.get(state="failed").error
    assert (len(claude.requests), stored(chat), Charge.objects.count()) == (jobs.MAX_ATTEMPTS, 0, 0)


def test_an_overloaded_trial_says_so_and_keeps_the_message(claude, use):
    claude.fail(529, "overloaded_error", "Overloaded.", NO_SDK_RETRY)
    page = use("try")
    assert ("Claude answered 529: Overloaded." in page, "Well?</textarea>" in page) == (True, True)


@each_feature
def test_a_call_that_hangs_is_given_up_and_works_once_claude_is_back(chat, claude, use, settings, feature):
    is_back = threading.Event()
    claude.answers.extend([lambda request: is_back.wait(20) and usual(request)] * 3)
    settings.MODEL_TIMEOUT_SECONDS = 0.2
    try:
        assert "did not answer within 0.2 seconds" in use(feature)
        assert (stored(chat), Charge.objects.count()) == (0, 0)
    finally:
        is_back.set()

    settings.MODEL_TIMEOUT_SECONDS = 20
    Job.objects.update(due_at=timezone.now())
    assert "did not answer" not in use(feature)
    assert Charge.objects.count() == 1
