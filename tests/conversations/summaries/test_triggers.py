"""What starts by itself, and what does not."""

from datetime import timedelta

import pytest
import time_machine
from django.utils import timezone

from conversations.models import Policy
from conversations.summaries import triggers
from conversations.summaries.tasks import follow_policies
from ctxkit.models import Job
from tests.support.chats import order_chat, saved_chat


def set_default(**fields):
    Policy.objects.filter(pk=Policy.objects.default().pk).update(**fields)


@pytest.fixture
def turn(api, run_jobs, django_capture_on_commit_callbacks):
    """A bot's turn: fetch a context, store the question and the answer. The worker keeps up."""

    def take(chat, fetch=True):
        question = "Tell me more about the lamp and all of its shades, please. " * 4
        url = f"/conversations/{chat.pk}"
        context = api.post(f"{url}/context", {"message": question}).json() if fetch else None
        said = [{"role": "user", "content": question}, {"role": "assistant", "content": "It is fine."}]
        with django_capture_on_commit_callbacks(execute=True):
            api.post(f"{url}/messages", {"messages": said})
        run_jobs()
        return context

    return take


def coverage(chat):
    return [summary.covers for summary in chat.summaries.newest_first().reverse()]


def test_a_summary_is_made_each_time_the_message_threshold_is_passed(db, claude, turn):
    set_default(strategy="summary", summarise_after_messages=10)
    chat = saved_chat()
    for _ in range(18):
        turn(chat)
    assert (coverage(chat), len(claude.requests)) == ([10, 20], 2)


def test_by_default_a_summary_waits_for_a_full_budget_and_is_reused(db, claude, turn):
    set_default(strategy="summary", token_budget=1000)
    chat = saved_chat()
    contexts = [turn(chat) for _ in range(26)]

    assert coverage(chat)[0] > 12
    assert 2 <= len(claude.requests) <= 4
    assert not any(context["over_budget"] or "dropped" in context["fates"] for context in contexts)
    assert "Noted." in str(contexts[-1]["request"]["system"])


def test_the_token_threshold_counts_old_messages(chat, claude, turn):
    set_default(strategy="summary", summarise_after_tokens=5000)
    turn(chat)
    assert coverage(chat) == []
    set_default(summarise_after_tokens=500)
    turn(chat)
    assert coverage(chat) == [72]


def test_storing_previewing_and_looking_back_start_nothing(api, operator, claude, turn):
    set_default(token_budget=300, summarise_after_messages=2)
    chat = order_chat()
    turn(chat, fetch=False)
    for page in ("", "summary/", "context/"):
        assert operator.get(f"/conversations/{chat.pk}/{page}").status_code == 200
    api.post(f"/conversations/{chat.pk}/context", {"upto": 41})
    follow_policies()

    assert not Job.objects.exists()
    assert not claude.requests


def test_a_policy_may_ask_for_summaries_where_no_bot_fetches(db, claude, run_jobs):
    eager = Policy.objects.create(
        name="Eager", strategy="full", summarise_after_messages=2, always_summarise=True
    )
    chat, other = order_chat(), order_chat()
    chat.policy = eager
    chat.save()
    follow_policies()
    run_jobs()
    assert (coverage(chat), coverage(other)) == ([68], [])

    eager.make_default()
    follow_policies()
    run_jobs()
    assert (coverage(chat), coverage(other)) == ([68], [68])


def test_work_that_failed_pauses_before_it_starts_again(chat, claude, turn):
    set_default(strategy="summary", summarise_after_messages=20)
    claude.reply("No.", stop_reason="refusal")
    turn(chat)
    turn(chat)
    assert len(claude.requests) == 1

    with time_machine.travel(timezone.now() + triggers.PAUSE_AFTER_FAILURE + timedelta(seconds=1)):
        turn(chat)
    assert coverage(chat) == [74]
