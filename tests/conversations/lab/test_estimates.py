"""What the lab estimates beyond the transcript: one-hour entries, the API's own edits, and unseen tokens."""

from datetime import timedelta

import pytest

from conversations.context import Settings
from conversations.lab import candidates, findings, runs
from conversations.lab.advice import advise
from conversations.lab.recorded import Recorded
from conversations.lab.replay import Replay
from conversations.lab.report import Report
from conversations.models import Conversation, LabCandidate, Policy
from tests.conversations.lab.chats import agent_source, even_source, order_chat, words
from tests.support.claude import message

pytestmark = pytest.mark.django_db

FULL = Policy(strategy="full")
INPUT, OUTPUT = 3000, 15_000  # Nano-dollars a token.


def test_one_hour_entries_cost_twice_to_write_and_outlast_a_break():
    replay = Replay(even_source(3, size=100, system=2000, gap=timedelta(minutes=20)))
    five, hour = (replay.under(Policy(strategy="full", cache_ttl=ttl)) for ttl in ("5m", "1h"))
    replies = 3 * 97 * OUTPUT
    assert five.cost_nanos == (2100 + 2300 + 2500) * INPUT * 1.25 + replies
    assert hour.cost_nanos == 2500 * INPUT * 2 + (2100 + 2300) * INPUT // 10 + replies


def under(source, kind, budget):
    return Replay(source).under(FULL, Settings("full", budget, cache=True), kind)


@pytest.mark.parametrize("kind", LabCandidate.ServerEdit.values)
def test_below_its_trigger_an_edit_of_the_apis_is_full_history(kind):
    source = agent_source(30)
    assert under(source, kind, None) == Replay(source).under(FULL)


def test_compaction_stays_near_its_trigger_and_pays_the_bots_own_model_for_each_summary():
    compacted = under(agent_source(60), "compaction", 4000)
    assert compacted.peak_tokens <= 4000
    assert compacted.overhead_nanos > 2 * 3500 * INPUT // 10


def test_clearing_removes_only_old_tool_results():
    source = agent_source(60)
    cleared, full = under(source, "tool_clearing", 4000), Replay(source).under(FULL)
    assert 4000 < cleared.peak_tokens < full.peak_tokens - 11 * 150
    assert (cleared.overhead_nanos, cleared.misses) == (0, [])


def test_the_apis_edits_are_marked_as_estimates_and_never_become_a_policy(admin_client):
    order_chat()
    run = runs.create(
        Conversation.objects.all(), [], server_edits=candidates.of_the_api(["compaction"], [600])
    )
    runs.finish(run)
    page, report = admin_client.get(run.get_absolute_url()), Report.of(run)
    assert "API compaction at 600 tokens (estimate)" in page.text
    assert "The best of the API&#x27;s own options" in page.text
    assert not advise(report, keep_percent=0).row.candidate.server_edit
    admin_client.post(f"/lab/candidates/{run.candidates.last().pk}/default/")
    assert Policy.objects.get().strategy == "auto"


def test_the_route_takes_an_edit_in_place_of_a_strategy(api):
    url = f"/conversations/{order_chat().pk}/replay"
    [item] = api.post(url, {"candidates": [{"server_edit": "compaction", "token_budget": 600}]}).json()[
        "items"
    ]
    assert item["peak_tokens"] <= 600
    assert (
        api.post(url, {"candidates": [{"server_edit": "compaction", "strategy": "auto"}]}).status_code == 422
    )


@pytest.mark.parametrize(
    "policy", [FULL, Policy(strategy="full", cache=False), Policy(strategy="last_turns")]
)
def test_a_prompt_that_was_billed_but_not_recorded_costs_what_a_recorded_one_does(policy):
    billed = Recorded(prompt_tokens={2 * turn + 1: 3000 + 75 + 150 * turn for turn in range(20)})
    unseen = Replay(even_source(20, system=0), billed)
    assert unseen.actuals().unseen_tokens == 20 * 3000
    assert unseen.under(policy).cost_nanos == Replay(even_source(20, system=3000)).under(policy).cost_nanos


def test_unseen_tokens_of_one_call_count_once_and_an_error_of_the_estimate_not_at_all():
    billed = {2 * turn + 1: round(1.2 * (575 + 150 * turn)) for turn in range(20)}
    assert Replay(even_source(20), Recorded(prompt_tokens=billed)).actuals().unseen_tokens == 0
    billed[21] = 575 + 1500 + 9000
    assert Replay(even_source(20), Recorded(prompt_tokens=billed)).actuals().unseen_tokens == 9000


@pytest.mark.parametrize(("system", "is_unseen"), [({}, True), ({"system": words(4500)}, False)])
def test_the_lab_and_the_map_say_what_was_billed_and_never_seen(api, admin_client, system, is_unseen):
    call = {"user_id": "u", "session_id": "s", "agent": "main"}
    request = {"model": "claude-sonnet-4-6", "messages": [{"role": "user", "content": "Hi"}], **system}
    api.post("/calls", call | {"request": request, "response": message("Hello.", input_tokens=5000)})
    api.post("/calls", call | {"request": request, "response": message("Hello again.", input_tokens=5000)})
    run = runs.create(Conversation.objects.all(), [])
    runs.finish(run)
    report = Report.of(run)
    caveats = " ".join(findings.caveats(report))
    assert report.full.input_tokens == pytest.approx(5000, rel=0.02)
    assert ("prompt tokens were billed that no recorded request holds" in caveats) == is_unseen
    assert "No figure here holds 1 charged call" in caveats
    shown = admin_client.get(f"{Conversation.objects.get().get_absolute_url()}context/?strategy=sent")
    assert ("more prompt tokens than its recorded request holds" in shown.text) == is_unseen


def test_sample_conversations_are_replayed_only_where_nothing_else_is_chosen(admin_client):
    order_chat(3, is_sample=True)
    assert runs.create(Conversation.objects.all(), []).is_sample
    real = order_chat(3)
    run = runs.create(Conversation.objects.all(), [])
    assert ([each.conversation for each in run.replays.all()], run.is_sample) == ([real], False)
    assert admin_client.get("/lab/new/").context["matches"] == 1
