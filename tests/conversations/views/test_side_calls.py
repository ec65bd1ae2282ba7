from datetime import datetime, timedelta

import pytest
from django.db import connection
from django.db.models import Sum
from django.test.utils import CaptureQueriesContext
from django.urls import reverse

from conversations.contextmap.finding import any_part
from conversations.lab import candidates, runs
from conversations.lab.report import Report
from conversations.models import Conversation, Exchange
from conversations.views import pages
from costs.models import Charge
from tests.support.side_calls import calls_of, record, record_chat, said

pytestmark = pytest.mark.django_db


def turns_of(client, chat):
    starts = range(0, chat.message_count, pages.PAGE_SIZE)
    return [turn for at in starts for turn in client.get(chat.url_at(at)).context["page"].turns]


def names_by_turn(client, chat):
    names = {}
    for turn in turns_of(client, chat):
        names.setdefault(turn.number, []).extend(group.calls[0].name for group in turn.side)
    return [sorted(each) for each in names.values()]


def moved(call, seconds):
    at = datetime.fromisoformat(call["created_at"]) + timedelta(seconds=seconds)
    return {**call, "created_at": at.isoformat()}


@pytest.mark.parametrize(("style", "page_size"), [(0, 50), (1, 2), (2, 3), (3, 1)])
def test_each_side_call_is_under_the_turn_that_caused_it(admin_client, monkeypatch, style, page_size):
    monkeypatch.setattr(pages, "PAGE_SIZE", page_size)
    chat = record_chat("guardrail", "rewrite", "title", "suggestions", style=style, labelled=True)
    each_turn = ["guardrail", "rewrite", "suggestions"]
    assert names_by_turn(admin_client, chat) == [[*each_turn, "title"], each_turn, each_turn]
    assert sum(turn.cost.nanos or 0 for turn in turns_of(admin_client, chat)) == chat.cost_nanos


def test_the_question_and_the_task_outrank_nearness_in_time(admin_client):
    first, second = calls_of(messages=said(2), labelled=True)

    def side(agent, system, question, near, seconds):
        request = {"model": "claude-haiku-4-5", "system": system, "messages": [question]}
        response = near["response"] | {"id": f"msg_{agent}"}
        return moved(near, seconds) | {"agent": agent, "request": request, "response": response}

    asked, _, asked_next, _ = said(2)
    other = {"role": "user", "content": "Something else."}
    calls = [
        first,
        side("early check", "Check.", asked_next, first, 2),
        side("early rewrite", "Rewrite the query.", other, first, 3),
        side("late check", "Check.", asked, second, -2),
        side("late title", "Write a title.", other, second, -1),
        second,
    ]
    assert names_by_turn(admin_client, record(calls)) == [
        ["late check", "late title"],
        ["early check", "early rewrite"],
    ]


def test_side_calls_that_were_reported_first_still_find_their_turns(admin_client):
    calls = calls_of("guardrail", labelled=True)
    record([call for call in calls if call["agent"] != "main"])
    chat = record([call for call in calls if call["agent"] == "main"])
    assert names_by_turn(admin_client, chat) == [["guardrail"]] * 3


def test_a_sub_agents_loop_is_one_group_that_loads_as_a_chat(admin_client):
    question, answer = said(1)
    use = {"type": "tool_use", "id": "t1", "name": "lookup", "input": {}}
    result = {"type": "tool_result", "tool_use_id": "t1", "content": "Found."}
    messages = [
        question,
        {"role": "assistant", "content": [use]},
        {"role": "user", "content": [result]},
        answer,
    ]
    chat = record_chat("sub-agent", messages=messages, labelled=True)
    [turn] = turns_of(admin_client, chat)
    [loop] = turn.side
    url = reverse("conversations:call", args=[chat.pk, loop.calls[-1].pk])
    page = admin_client.get(chat.get_absolute_url()).text
    assert "a tool loop of 3 calls" in page
    assert f'hx-get="{url}"' in page
    assert "Step 1 is done" not in page

    opened = admin_client.get(url, headers={"HX-Request": "true"}).text
    assert all(text in opened for text in ("Carry out", "Record 1.0", "Record 1.1", "Step 1 is done"))
    assert "<html" not in opened
    other = record_chat(session_id="other")
    assert admin_client.get(f"{other.get_absolute_url()}calls/{loop.calls[0].pk}/").status_code == 404
    by_charge = admin_client.get(chat.get_absolute_url(), {"charge": loop.calls[-1].charge_id})
    assert by_charge.url == url


def test_thousands_of_side_calls_are_counted_and_reachable_with_no_more_queries(admin_client):
    def show():
        with CaptureQueriesContext(connection) as queries:
            return admin_client.get(chat.get_absolute_url()).text, len(queries)

    chat = record_chat("guardrail", labelled=True, messages=said(1))
    show()
    _, few = show()
    columns = chat.exchanges.filter(is_main=False).values().get() | {"id": None, "charge_id": None}
    Exchange.objects.bulk_create(Exchange(**columns) for _ in range(2000))
    page, many = show()
    assert many == few
    assert "2,001 side calls" in page
    assert page.count('class="fold side-call"') == 20
    last = chat.exchanges.latest("pk")
    listing = f"{chat.get_absolute_url()}calls/"
    assert f"calls/{last.pk}/" in admin_client.get(listing, {"from": last.pk - 99}).text
    assert f'?from={last.pk}"' in admin_client.get(listing, {"from": last.pk - 100}).text
    assert {admin_client.get(listing, {"from": bad}).status_code for bad in ("x", "", "9" * 30)} == {404}


def test_an_unpriced_side_call_is_named_beside_the_turns_cost(admin_client):
    calls = calls_of("guardrail", labelled=True, messages=said(1))
    for call in (call for call in calls if call["agent"] != "main"):
        call["request"]["model"] = call["response"]["model"] = "unheard-of"
    assert "and 1 unpriced" in admin_client.get(record(calls).get_absolute_url()).text


@pytest.fixture
def held_by_server():
    messages = said(3)
    messages[0]["content"], messages[-1]["content"] = "My order is 48213.", "Your order is 48213."
    calls = calls_of("guardrail", labelled=True, messages=messages)
    *_, before, last = (call for call in calls if call["agent"] == "main")
    last["request"] |= {
        "messages": messages[-2:-1],
        "thread": {"previous_message_id": before["response"]["id"]},
    }
    last["first_token_ms"] = 240
    last["response"] |= {
        "context_management": {
            "applied_edits": [{"type": "clear_tool_uses_20250919", "cleared_input_tokens": 5000}]
        },
        "diagnostics": {"cache_miss_reason": {"type": "system_changed"}},
    }
    return record(calls)


@pytest.mark.parametrize("page_size", [50, 4])
def test_what_the_provider_did_is_shown_and_is_no_cut(admin_client, held_by_server, monkeypatch, page_size):
    monkeypatch.setattr(pages, "PAGE_SIZE", page_size)
    held_by_server.exchanges.exclude(details=None).update(held_count=1)  # As after an earlier call came late.
    transcript = admin_client.get(held_by_server.url_at(5))
    drawn = admin_client.get(reverse("contextmap:index", args=[held_by_server.pk]), {"find": "48213"})
    notes = [
        "History on the server",
        "Tool results cleared",
        "tokens: 5,000",
        "Cache miss: system changed",
        "240 ms",
    ]
    assert [note for page in (transcript, drawn) for note in notes if note not in page.text] == []
    assert transcript.context["page"].first_cut is None
    assert " dropped</a>" not in transcript.text
    row = drawn.context["map"].recorded
    assert (set(row.fates), row.place_of(any_part("48213"), was_said=True)) == ({"sent"}, "server's history")


def test_the_lab_misses_no_fact_on_the_server_and_counts_side_calls_apart(admin_client, held_by_server):
    run = runs.create(Conversation.objects.all(), candidates.sweep(["hybrid"], [1000]))
    runs.finish(run)
    traffic = Report.of(run).traffic
    assert (traffic.sent_needed, traffic.sent_missed, traffic.side_calls) == (1, 0, 3)
    assert traffic.billed_nanos + traffic.side_nanos == Charge.objects.aggregate(all=Sum("cost_nanos"))["all"]
    assert "The bill also holds 3 side calls" in admin_client.get(run.get_absolute_url()).text


def test_what_a_tracer_cut_is_neither_lost_nor_scored(admin_client, held_by_server):
    held_by_server.exchanges.exclude(details=None).update(details={"content_cut": True}, held_count=1)
    assert admin_client.get(held_by_server.get_absolute_url()).context["page"].first_cut is None
    drawn = admin_client.get(reverse("contextmap:index", args=[held_by_server.pk]), {"find": "48213"})
    assert "dropped" not in drawn.context["map"].recorded.fates
    assert all(text in drawn.text for text in ("Cut by the tracer", ">unknown<"))
    assert runs.replay_now(held_by_server, [])[0].sent_needed == 0


def test_a_real_cut_is_still_found_from_another_page(admin_client, monkeypatch):
    monkeypatch.setattr(pages, "PAGE_SIZE", 2)
    calls = calls_of()
    del calls[-1]["request"]["messages"][:2]
    assert admin_client.get(record(calls).get_absolute_url()).context["page"].first_cut.turn == 3
