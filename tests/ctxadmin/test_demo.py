from unittest.mock import Mock

import pytest
from django.core.management import call_command
from django.utils import timezone

from conversations.models import Agent, Conversation, LabRun, PromptVersion
from costs.enforcement import refusals
from costs.enforcement.decisions import Decision, PlannedCall, Reason
from costs.models import Alert, Budget, Charge, DailyTotal, Refusal
from ctxadmin.demo import chats, loading
from tests.support.chats import forgetful_chat


@pytest.fixture
def short_demo(db, monkeypatch):
    """The stories and the heavy user. The browser tests load all of it."""
    everything = chats.sample_chats

    def stories(random):
        wanted = (chats.FORGOT_EXAMPLE, f"{chats.FORGOT_EXAMPLE}-zh", chats.PLANNING)
        made = list(everything(random))
        yield next(chat for chat in made if chat.bot.has_side_calls)
        for chat in made:
            if chat.session_id in wanted or (chat.user_id, chat.days_ago) == (chats.HEAVY_USER, 0):
                yield chat

    monkeypatch.setattr(chats, "sample_chats", stories)


def test_the_demo_tells_its_stories_for_free_and_leaves_without_a_trace(
    short_demo, admin_client, claude, smtp, settings, run_jobs
):
    settings.ALERT_EMAILS = ["operator@example.com"]
    own = forgetful_chat()
    own_charges = Charge.objects.count()
    loading.load()
    run_jobs()

    for session_id in (chats.FORGOT_EXAMPLE, f"{chats.FORGOT_EXAMPLE}-zh"):
        example = loading.samples().get(session_id=session_id)
        miss = example.exchanges.first_miss()
        assert (example.messages.filter(content__contains=miss.forgot)[0].turn, miss.turn) == (3, 51)
        assert timezone.localdate(example.last_updated) == timezone.localdate()
    assert loading.samples().get(session_id=chats.PLANNING).probes.count() == 4
    assert LabRun.objects.get().state == LabRun.State.DONE
    on_call = Charge.objects.filter(app="on-call-agent", is_sample=True, tags__has_key="tenant")
    assert set(on_call.values_list("agent", flat=True)) == {"main", "guardrail", "title"}
    assert not loading.samples().filter(messages__content="no").exists()
    assert Alert.objects.filter(user_id=chats.HEAVY_USER).exists()
    assert (claude.requests, smtp.messages) == ([], [])
    overview = admin_client.get("/").text
    assert "See why it forgot" in overview
    assert "gear-advisor is losing money to cache misses" in overview
    assert ", when its prompt began to change between calls" in overview

    assert "Sample data is loaded" not in admin_client.post("/demo/delete/", follow=True).text
    assert list(Conversation.objects.all()) == [own]
    assert Charge.objects.count() == own_charges
    assert set(Agent.objects.values_list("pk", flat=True)) == set(
        own.exchanges.values_list("agent", flat=True)
    )
    assert not DailyTotal.objects.filter(is_sample=True).exists()
    assert not any(model.objects.exists() for model in (Alert, Budget, LabRun, PromptVersion))
    assert loading.was_loaded()


def test_a_load_commits_as_it_goes_and_one_that_stops_halfway_is_replaced(short_demo, monkeypatch):
    with monkeypatch.context() as patch:
        patch.setattr(loading.runs, "finish", Mock(side_effect=KeyboardInterrupt))
        with pytest.raises(KeyboardInterrupt):
            call_command("load_demo")
    halfway = (loading.samples().count(), Charge.objects.count())
    assert all(halfway)

    call_command("load_demo")
    assert (loading.samples().count(), Charge.objects.count()) == halfway
    assert LabRun.objects.get().state == LabRun.State.DONE


def test_removal_takes_the_refusals_of_the_sample_key_and_no_others(db):
    calls = [PlannedCall("sample-ann", "sample-bot", {}, []), PlannedCall("ann", "bot", {}, [])]
    refusals.log((call, Decision(Reason.SPENT)) for call in calls)
    loading.remove()
    assert list(Refusal.objects.values_list("user_id", flat=True)) == ["ann"]
