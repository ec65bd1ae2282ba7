import re
from datetime import timedelta

import pytest
from django.utils import timezone
from django.utils.html import strip_tags

from conversations.formats.records import CallIn, GatewayNote
from conversations.lab import candidates, runs
from conversations.models import App, Conversation, Exchange, Policy, Rollout
from conversations.models.rollout import Treatment
from conversations.modes import comparison, rollouts
from conversations.modes.comparison import Comparison
from conversations.recording.calls import record_calls
from ctxadmin.models import AuditEntry
from tests.support.chats import order_chat
from tests.support.claude import message
from tests.support.people import signed_in_as

pytestmark = pytest.mark.django_db

PLAIN = {"input_tokens": 1000, "output_tokens": 0}  # $0.003
CACHED = {"input_tokens": 0, "cache_read_input_tokens": 1000, "output_tokens": 0}  # $0.0003


@pytest.fixture
def trial():
    return rollouts.change("shop", Treatment("cache"), 10, author="ada")


def call(session, trial=None, is_treated=True, outcome="marked", model="claude-sonnet-4-6", **fields):
    note = {"trial": trial and trial.pk, "is_treated": is_treated, "outcome": outcome if is_treated else ""}
    reply = message(model=model, usage=CACHED if is_treated else PLAIN)
    return CallIn.model_validate(
        {
            "user_id": "u",
            "session_id": session,
            "app": "shop",
            "request": {"model": model, "messages": [{"role": "user", "content": "Hello"}]},
            "response": None if "error" in fields else reply,
            "latency_ms": 800,
            "gateway": GatewayNote(**note, rejection=fields.pop("rejection", "")),
            **fields,
        }
    )


def fill(trial, treated, rest):
    record_calls([call(f"t{n}", trial) for n in range(treated)])
    record_calls([call(f"r{n}", trial, is_treated=False) for n in range(rest)])


def words(page):
    return " ".join(strip_tags(page.text.replace("><", "> <")).split())


def test_with_few_sessions_the_page_gives_the_figures_and_says_that_it_is_too_early(admin_client, trial):
    fill(trial, 3, 40)
    record_calls([call("t0", trial, error="Overloaded", latency_ms=5)])
    Exchange.objects.filter(conversation__session_id="r0").update(forgot="48213")
    page = words(admin_client.get("/apps/shop/"))

    assert "It is too early to tell: each group needs at least 30 sessions." in page
    assert "Sessions 3 40" in page
    assert "Cost per conversation $0.00030 $0.0030 Too early to tell" in page
    assert "Prompt tokens read from the cache 100.0% 0.0%" in page
    assert "Conversations flagged Forgot 0.0% 2.5%" in page
    assert "Calls that failed 25.0% 0.0%" in page
    assert "Mean latency 800 ms 800 ms" in page


def test_with_enough_sessions_it_names_only_the_differences_that_are_clear(admin_client, trial):
    fill(trial, 30, 30)
    page = words(admin_client.get("/apps/shop/"))
    assert "So far, the 10% in cache mode costs less and hits the cache more than the rest." in page
    assert page.count("No clear difference yet") == 3

    admin_client.post("/apps/shop/mode/roll-back/", {"rollout": trial.pk})
    page = words(admin_client.get("/apps/shop/"))
    assert "In this trial, the 10% in cache mode cost less and hit the cache more" in page
    assert "difference yet" not in page


def test_a_conversation_from_before_the_trial_is_in_neither_group(trial):
    record_calls([call("old")])
    record_calls([call("old", trial), call("new", trial)])
    assert [group.sessions for group in Comparison.of(trial).groups] == [1, 0]


def test_a_posted_call_cannot_claim_a_mode(api, trial):
    note = {"outcome": "built", "trial": trial.pk}
    api.post(
        "/calls",
        call("s").model_dump(mode="json", include={"user_id", "session_id", "request", "response"})
        | {"gateway": note},
    )
    assert (Exchange.objects.get().gateway_outcome, trial.members.count()) == (None, 0)


def test_an_unpriced_conversation_is_left_out_of_the_cost_and_not_taken_as_free(admin_client, trial):
    record_calls([call("priced", trial), call("unpriced", trial, model="no-such-model")])
    page = words(admin_client.get("/apps/shop/"))
    assert "Cost per conversation $0.00030 —" in page
    assert "Cost leaves out 1 conversation with an unpriced call." in page


def test_an_app_that_keeps_usage_only_is_compared_without_the_forgot_flag(admin_client, trial):
    App.configure("shop", usage_only=True)
    fill(trial, 2, 2)
    page = words(admin_client.get("/apps/shop/"))
    assert "Cost per conversation $0.00030 $0.0030" in page
    assert "Conversations flagged Forgot — —" in page


def test_a_large_trial_is_read_by_a_sample(trial, monkeypatch):
    monkeypatch.setattr(comparison, "MOST_READ", 5)
    fill(trial, 4, 20)
    assert [(group.sessions, len(group.tallies)) for group in Comparison.of(trial).groups] == [
        (4, 4),
        (20, 5),
    ]


def test_one_click_rolls_back_and_the_trials_figures_stay_as_they_were(admin_client, trial):
    fill(trial, 1, 1)
    assert "Roll back to observe" in admin_client.get("/apps/shop/").text
    admin_client.post("/apps/shop/mode/roll-back/", {"rollout": trial.pk})
    record_calls([call("t0", is_treated=False)])

    page = words(admin_client.get("/apps/shop/"))
    assert "The mode is observe for all sessions" in page
    assert "An earlier trial" in page
    assert "Cost per conversation $0.00030 $0.0030" in page
    assert "Roll back" not in page
    entry = AuditEntry.objects.get(action="changed")
    assert (entry.actor, entry.detail.partition(" (")[0]) == ("admin", "shop: observe for all sessions")


def test_the_form_changes_the_mode_or_says_why_not(admin_client, trial):
    def post(**form):
        return words(admin_client.post("/apps/shop/mode/", form, follow=True))

    assert "Percent of sessions: Ensure this value is less than or equal to 100." in post(
        mode="cache", share=101
    )
    assert "nothing to compare" in post(mode="observe", share=5)
    assert Rollout.of("shop") == trial
    lean = Policy.objects.create(name="Lean")
    assert "mode is policy “Lean” for all sessions" in post(mode="policy", policy=lean.pk, share=100)
    assert "uses this policy for shop" in admin_client.post(f"/policies/{lean.pk}/delete/", follow=True).text


def test_a_viewer_sees_the_trial_and_no_form(trial):
    page = signed_in_as("viewer").get("/apps/shop/?trial=²").text
    assert "too early to tell" in page
    assert "/mode/" not in page


def test_fallbacks_are_counted_explained_and_raised_on_the_overview(admin_client, trial):
    yesterday = timezone.now() - timedelta(hours=25)
    record_calls([call(f"s{n}", outcome="built") for n in range(17)])
    record_calls([call("old", outcome="late", created_at=yesterday), call("late", outcome="late")])
    assert "fell back" not in admin_client.get("/").text
    record_calls([call(f"no{n}", outcome="rejected", rejection="messages.3: <odd>") for n in range(2)])

    page = admin_client.get("/apps/shop/")
    assert "20 calls in the cache or policy mode 3 fallbacks" in words(page)
    assert "1 Fallback Could not be built in time." in words(page)
    latest = re.search(r'href="(/conversations/[\w-]+/calls/\d+/)"', page.text.partition("The latest:")[2])[1]
    assert "The API said: messages.3: &lt;odd&gt;" in admin_client.get(latest).text
    assert "3 of 20 calls of shop fell back in the last hour" in admin_client.get("/").text


def test_the_labs_advice_ends_in_a_trial_on_a_tenth_of_the_sessions(admin_client):
    order_chat(app="shop")
    run = runs.create(Conversation.objects.all(), candidates.sweep(["hybrid"], [500]), selection="All")
    runs.finish(run)
    default, page = Policy.objects.default(), admin_client.get(run.get_absolute_url())
    assert "Try on 10%" in page.text
    url = re.search(r'action="([^"]+/try/)"', page.text)[1]

    assert "Choose one of the apps" in admin_client.post(url, {"app": "other"}, follow=True).text
    assert "Roll back to observe" in admin_client.post(url, {"app": "shop"}, follow=True).text
    assert "has that policy already" in admin_client.post(url, {"app": "shop"}, follow=True).text
    rollout = Rollout.objects.get()
    assert (rollout.mode, rollout.share, Policy.objects.default()) == ("policy", 10, default)
    assert candidates.settings_of(rollout.policy) == page.context["advice"].row.candidate.settings
    assert AuditEntry.objects.filter(detail__startswith=f"shop: {rollout}").exists()
