import pytest
from django.utils import timezone

from conversations.lab import probes
from conversations.models import Conversation, ProbeAnswer
from conversations.models.lab import MAX_PROBES
from costs.models import Charge, Purpose
from ctxkit.models import Job
from tests.support.chats import order_chat
from tests.support.people import signed_in_as
from tests.support.validity import faults

pytestmark = pytest.mark.django_db

TWO = "?strategies=full&strategies=last_turns"


@pytest.fixture
def operator():
    return signed_in_as("operator")


@pytest.fixture
def chat():
    conversation = order_chat()
    conversation.probes.create(question="Which order, and which finish?", keywords="48213, gloss|shiny")
    return conversation


@pytest.fixture
def tab(chat):
    return f"/conversations/{chat.pk}/probes/"


def missing(page):
    [cells] = page.context["rows"].values()
    return {cell.policy.strategy: cell.held.missing for cell in cells}


def test_the_table_shows_what_each_strategy_lacks(operator, tab):
    page = operator.get(tab, {"token_budget": 600})
    lacking = {name for name, keywords in missing(page).items() if keywords == ["48213"]}
    assert {"last_turns", "token_window"} <= lacking
    assert missing(page)["full"] == missing(page)["hybrid"] == []
    assert "lacks 48213" in page.text


def test_a_keyword_in_the_question_does_not_count_as_remembered(operator, chat, tab):
    chat.probes.update(question="Was it 48213?")
    assert missing(operator.get(tab + TWO)) == {"full": [], "last_turns": ["48213"]}


def test_a_probe_is_added_edited_and_deleted(operator, chat, tab):
    operator.post(f"{tab}add/", {"question": "Why?", "keywords": "because"})
    added = chat.probes.last()
    operator.post(f"{tab}{added.pk}/", {"question": "Why not?", "keywords": "because"})
    assert chat.probes.last().question == "Why not?"
    operator.post(f"{tab}{added.pk}/delete/")
    assert chat.probes.count() == 1


def test_a_probe_needs_a_keyword_and_room(operator, chat, tab):
    assert "at least one keyword" in operator.post(f"{tab}add/", {"question": "Why?", "keywords": ", |"}).text
    for _ in range(MAX_PROBES - 1):
        chat.probes.create(question="Why?", keywords="because")
    assert "Delete one first" in operator.post(f"{tab}add/", {"question": "Why?", "keywords": "a"}).text
    assert chat.probes.count() == MAX_PROBES


def test_without_a_key_the_page_says_how_to_get_answers(operator, tab):
    assert "Set ANTHROPIC_API_KEY" in operator.get(tab).text
    operator.post(f"{tab}ask/")
    assert not probes.ask_claude.latest(tab.split("/")[2])


def test_sample_data_is_never_asked_about(operator, tab, claude, run_jobs):
    Conversation.objects.update(is_sample=True)
    operator.post(f"{tab}ask/")
    run_jobs()
    assert claude.requests == []


def test_the_cost_is_shown_before_anything_is_asked(operator, tab, claude):
    page = operator.get(tab + TWO)
    [cells] = page.context["rows"].values()
    prompts = sum(cell.context.tokens for cell in cells) * 3000
    assert page.context["estimate"] == probes.Estimate(2, prompts + 300 * 15_000, prompts + 2048 * 15_000)
    assert "2 calls to claude-sonnet-4-6" in page.text
    assert claude.requests == []


def test_each_answer_is_kept_with_its_recall_tokens_and_cost(operator, tab, claude, run_jobs):
    claude.reply("Order 48213, in a shiny finish.")
    claude.reply("<b>Gloss</b>, I think.", stop_reason="max_tokens")
    operator.post(f"{tab}ask/{TWO}")
    run_jobs()
    assert [len(request["messages"]) for request in claude.requests] == [81, 19]
    assert [faults(request) for request in claude.requests] == [[], []]
    answers = ProbeAnswer.objects.order_by("pk")
    assert [(each.score.missing, each.input_tokens, each.output_tokens) for each in answers] == [
        ([], 1000, 200),
        (["48213"], 1000, 200),
    ]
    assert list(Charge.objects.values_list("purpose", "cost_nanos")) == [(Purpose.PROBE, 6_000_000)] * 2
    text = operator.get(tab).text
    assert all(part in text for part in ["$0.0060", " ms<", "Stopped: max_tokens", "&lt;b&gt;Gloss"])


def test_a_retry_does_not_pay_for_an_answer_twice(operator, tab, claude, run_jobs):
    claude.reply("First.")
    claude.fail(529, "overloaded_error")
    operator.post(f"{tab}ask/{TWO}")
    run_jobs()
    Job.objects.update(due_at=timezone.now())
    run_jobs()
    assert [each.text for each in ProbeAnswer.objects.order_by("pk")] == ["First.", "Noted."]
    assert Charge.objects.count() == 2


def test_a_refused_call_shows_its_reason(operator, tab, claude, run_jobs):
    claude.fail(400, "invalid_request_error", "Your credit balance is too low.")
    operator.post(f"{tab}ask/{TWO}")
    run_jobs()
    assert "credit balance is too low" in operator.get(tab).text


def test_a_probe_added_after_the_estimate_is_not_asked(operator, chat, tab, claude, run_jobs):
    operator.post(f"{tab}ask/{TWO}")
    chat.probes.create(question="Why?", keywords="because")
    run_jobs()
    assert len(claude.requests) == 2


def test_answers_outlive_new_keywords_but_not_a_new_question(operator, chat, tab, claude, run_jobs):
    operator.post(f"{tab}ask/{TWO}")
    run_jobs()
    probe = chat.probes.get()
    operator.post(f"{tab}{probe.pk}/", {"question": probe.question, "keywords": "noted"})
    assert [each.score.found for each in ProbeAnswer.objects.all()] == [["noted"]] * 2
    operator.post(f"{tab}{probe.pk}/", {"question": "Something else?", "keywords": "noted"})
    assert not probe.answers.exists()
