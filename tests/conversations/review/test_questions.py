"""An operator's question about many chats, answered by the stand-in for Claude."""

import json

import pytest

from conversations.models import Answer, Conversation, Message, Question
from conversations.recording import redacting
from conversations.review import questions
from costs.models import Charge
from tests.conversations.review.chats import post

NEW = "/conversations/questions/new/"


def says(claude, answer, message=None, **fields):
    claude.reply(json.dumps({"answer": answer, "message": message, "reason": "It says so."}), **fields)


def ask(client, query="", cap="1", between=lambda: None):
    estimated = client.get(f"{NEW}?{query}").context["estimated"]
    between()
    return client.post(
        f"{NEW}?{query}", {"text": "Was a refund promised?", "cap": cap, "estimated": estimated}
    )


@pytest.fixture
def chats(api):
    post(api, ["It broke. My password is hunter22!", "You will get a refund."], "old", app="shop")
    post(api, ["Is it green?", "Yes."], "new", app="shop")
    post(api, ["Hello", "Hello"], "other", app="library")


def test_without_a_key_the_page_says_what_is_needed(admin_client, chats):
    assert "Set ANTHROPIC_API_KEY" in admin_client.get(NEW).text


def test_an_estimate_calls_no_model_and_leaves_samples_out(admin_client, claude, chats):
    Conversation.objects.filter(session_id="other").update(is_sample=True)
    estimate = admin_client.get(NEW).context["estimate"]
    assert (len(estimate.conversations), estimate.nanos > 0, claude.requests) == (2, True, [])


def test_the_chats_that_were_estimated_are_answered_with_a_citation(
    api, admin_client, claude, chats, run_jobs
):
    says(claude, "no"), says(claude, "yes", 1)
    url = ask(admin_client, "app=shop", between=lambda: post(api, ["Late"], "late", app="shop")).url
    run_jobs()
    page = admin_client.get(url)
    [answer] = page.context["page"]
    assert (answer.conversation.session_id, answer.message.content) == ("old", "You will get a refund.")
    assert "Model-labelled" in page.text
    assert len(claude.requests) == 2
    assert "hunter22" not in json.dumps(claude.requests)
    charges = Charge.objects.filter(purpose="question")
    assert Question.objects.get().spent_nanos == sum(each.cost_nanos for each in charges) > 0


def test_a_yes_that_cites_nothing_and_a_broken_answer_are_no_yes(admin_client, claude, chats, run_jobs):
    says(claude, "yes", 99), claude.reply("Yes!"), says(claude, "yes", 0, stop_reason="max_tokens")
    ask(admin_client)
    run_jobs()
    assert [each.verdict for each in Answer.objects.order_by("pk")] == ["unclear", "failed", "failed"]


def test_it_stops_before_the_cap_and_goes_on_under_a_higher_one(
    admin_client, claude, chats, run_jobs, settings
):
    settings.SUMMARY_MODEL = "claude-sonnet-4-6"
    for _ in range(3):
        says(claude, "no", input_tokens=500, output_tokens=2048)
    url = ask(admin_client, cap="0.05").url
    run_jobs()
    assert len(claude.requests) == 1
    assert Question.objects.get().spent_nanos <= 50_000_000
    assert "2 chats have not been read" in admin_client.get(url).text
    admin_client.post(f"{url}continue/", {"cap": "1"})
    run_jobs()
    assert (len(claude.requests), Answer.objects.filter(verdict="no").count()) == (3, 3)


def test_a_long_chat_loses_its_middle_and_the_answer_says_so(
    api, admin_client, claude, run_jobs, monkeypatch
):
    monkeypatch.setattr(questions, "MOST_TOKENS", 130)
    post(api, ["First", "B", "C", "Middle", "E", "F", "Last"])
    says(claude, "no")
    url = ask(admin_client).url
    run_jobs()
    assert [word in json.dumps(claude.requests) for word in ("First", "Middle", "Last")] == [
        True,
        False,
        True,
    ]
    assert "It saw only part" in admin_client.get(url).text


def test_an_edit_takes_away_a_reason_that_may_quote_it(admin_client, claude, chats, run_jobs):
    says(claude, "yes", 1)
    ask(admin_client, "q=refund")
    run_jobs()
    cited = Message.objects.get(content__contains="refund")
    redacting.delete(cited.conversation_id, [cited.pk])
    assert Answer.objects.get().reason != "It says so."
    assert admin_client.get(Question.objects.get().get_absolute_url()).status_code == 200
