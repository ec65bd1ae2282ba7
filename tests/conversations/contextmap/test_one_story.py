"""The map agrees with the lab, with the request beside it, and with what was known at the time."""

import html
import json
import random
import re
from datetime import timedelta
from urllib.parse import urlencode

import pytest
from django.utils import timezone

from conversations.context import STRATEGIES
from conversations.lab import candidates, runs
from conversations.models import Conversation, LabCandidate, LabResult, MemoryItem, Policy
from conversations.summaries import editing
from conversations.templatetags.lab import miss_url
from tests.conversations.contextmap.test_map import CALL, RESULT, drawn, page
from tests.conversations.lab.chats import small_talk
from tests.support.chats import forgetful_chat, order_chat, saved_chat
from tests.support.people import signed_in_as

pytestmark = pytest.mark.django_db


def tricky_chat():
    """Its facts have lookalikes in recent messages, and one is only in a tool's result."""
    chance = random.Random(0)
    said = ["Hello, I am Sam, and I paid $120 for order 48213.", CALL, RESULT, "Found."]
    for turn in range(4):
        said += [small_talk(chance), [CALL[0] | {"id": f"t{turn}"}]]
        said += [[{"type": "tool_result", "tool_use_id": f"t{turn}", "content": "None."}], small_talk(chance)]
    said += ["Is 9482130 the same, at $1200?", "No.", "So?", "Order 48213 is parcel ZX-9911, Sam, at $120."]
    return saved_chat(*said)


def finished_run(*policies, server_edits=()):
    run = runs.create(Conversation.objects.all(), policies, server_edits=server_edits)
    runs.finish(run)
    return run


def test_every_link_from_a_miss_opens_a_row_that_lacks_the_fact(admin_client, api):
    chat = tricky_chat()
    # Stored for the default policy. No candidate would have had it.
    api.post(f"/conversations/{chat.pk}/summaries", {"summary": "Sam paid $120 for 48213, ZX-9911."})
    chat.summaries.update(created_at=chat.created_at - timedelta(days=1))
    own = Policy.objects.create(name="Own", strategy="last_turns", token_budget=90, placement="messages")
    edits = candidates.of_the_api(LabCandidate.ServerEdit.values, [150])
    finished_run(own, *candidates.sweep(STRATEGIES, [150], [2]), server_edits=edits)
    opened, lookalikes = set(), 0
    for result in LabResult.objects.all():
        for miss in result.misses:
            shown = admin_client.get(miss_url(result, miss)).context["map"]
            [line] = (each for each in shown.drawn_rows if each.row is shown.opened)
            assert (line.row.name, line.found_in, shown.turn) == (result.candidate.method, "", miss["turn"])
            assert shown.match_positions[-1] == miss["said_at"]
            assert line.lookalike == (
                miss["text"].lower() in json.dumps(line.row.request["messages"]).lower()
            )
            opened.add(line.row.name)
            lookalikes += line.lookalike
    assert opened >= {"last_turns", "token_window", "summary", "compaction", "tool_clearing"}
    assert lookalikes


def test_a_link_says_so_when_the_conversation_has_changed_or_the_run_is_gone(admin_client):
    chat = tricky_chat()
    run = finished_run(*candidates.sweep(["last_turns"], turns=[2]))
    result = LabResult.objects.get(missed__gt=0)
    url = miss_url(result, result.misses[0])
    assert "have changed since" not in admin_client.get(url).text
    item = chat.memory.create(kind=MemoryItem.Kind.CONTEXT, text="Paid.", message=chat.messages.current()[0])
    MemoryItem.objects.update(
        edited_by="admin", text="Sam, $120, 48213, ZX-9911.", created_at=chat.created_at
    )
    assert "have changed since" in admin_client.get(url).text
    item.delete()
    run.delete()
    assert "That lab run has been deleted" in admin_client.get(url).text


def test_every_link_from_a_probe_agrees_with_its_cell(admin_client):
    chat = tricky_chat()
    Policy.objects.create(name="Own", strategy="last_turns", max_turns=1).make_default()
    chat.probes.create(question="Which parcel?", keywords="opening|ajar")
    chat.probes.create(question="How much?", keywords="12")
    tab = admin_client.get(f"/conversations/{chat.pk}/probes/")
    links = [html.unescape(each) for each in re.findall(r'href="([^"]*probe=[^"]*)"', tab.text)]
    cells = [cell for cells in tab.context["rows"].values() for cell in cells]
    assert {bool(cell.held.found) for cell in cells} == {True, False}
    for link, cell in zip(links, cells, strict=True):
        shown = admin_client.get(link).context["map"]
        [line] = (each for each in shown.drawn_rows if each.row is shown.opened)
        assert (line.row.request, line.is_remembered) == (cell.context.request, bool(cell.held.found))


@pytest.mark.parametrize(
    "query", [{}, {"message": "And the kayak, 48213?"}, {"message": "Kayak?", "turn": 3}]
)
def test_find_agrees_with_every_rows_request_wherever_the_phrase_is(admin_client, query):
    thought = [{"type": "thinking", "thinking": "Perhaps a canoe.", "signature": "s"}, *CALL]
    tools = [{"name": "look_up", "description": "Finds a paddle.", "input_schema": {"type": "object"}}]
    filler = [f"Remark {n} about tents." for n in range(41)]
    chat = saved_chat("Order 48213", thought, RESULT, "Found.", *filler, tools=tools)
    editing.correct_fact(chat, "48213", "77120", author="admin")
    for phrase in (
        "kayak",
        "canoe",
        "paddle",
        "48213",
        "77120",
        "zx-9911",
        "[shortened]",
        "not instructions",
    ):
        for line in drawn(admin_client, chat, find=phrase, token_budget=900, **query).drawn_rows:
            assert bool(line.found_in) == (phrase in json.dumps(line.row.request).lower()), (
                phrase,
                line.row.name,
            )


def test_a_match_in_the_middle_of_a_long_request_is_shown(admin_client):
    chat = order_chat()
    assert "shade 20 is" not in page(admin_client, chat, strategy="full").text.split('id="request"')[1]
    [pane] = page(admin_client, chat, strategy="full", find="shade 20 is").context["panes"]
    assert "shade 20 is" in str(pane.runs[1])
    assert sum(skipped + len(shown) for skipped, shown in pane.runs) == len(pane.row.request["messages"])


def add_fact(api, chat):
    chat.facts.create(text="Order 77120 is refunded.")


def reword_fact(api, chat):
    fact = chat.facts.create(text="It is refunded.", created_at=chat.created_at)
    editing.edit_fact(fact, "Order 77120 is refunded.", author="admin")


def correct_fact(api, chat):
    editing.correct_fact(chat, "48213", "77120", author="admin")


def edit_memory(api, chat):
    item = chat.memory.create(
        kind=MemoryItem.Kind.CONTEXT, text="Has a lamp.", message=chat.messages.current()[0]
    )
    item.edit(kind=item.kind, text="Has lamp 77120.", author="admin")


def edit_summary(api, chat):
    api.post(f"/conversations/{chat.pk}/summaries", {"summary": "About order 77120."})


@pytest.mark.parametrize("write", [add_fact, reword_fact, correct_fact, edit_memory, edit_summary])
def test_what_an_operator_wrote_is_only_in_the_contexts_of_later_turns(admin_client, api, write):
    chat = order_chat(20, created_at=timezone.now() - timedelta(hours=1))
    write(api, chat)

    def has_it(**body):
        return "77120" in api.post(f"/conversations/{chat.pk}/context", body | {"strategy": "hybrid"}).text

    assert [has_it(upto=35), has_it(upto=40), has_it()] == [False, True, True]
    assert "What operators wrote after this point is left out" in page(admin_client, chat, turn=18).text
    assert "77120" not in str([row.request for row in drawn(admin_client, chat, turn=18).rows.values()])
    assert "77120" in str(drawn(admin_client, chat, turn=18, later="on").rows["hybrid"].request)

    more = [{"role": role, "content": "More."} for role in ["user", "assistant"] * 2]
    api.post(f"/conversations/{chat.pk}/messages", {"messages": more})
    assert [has_it(upto=39), has_it(upto=41)] == [False, True]


def test_an_earlier_turn_has_a_memory_item_as_it_was_before_the_edit(api):
    chat = order_chat(20, created_at=timezone.now() - timedelta(hours=1))
    edit_memory(api, chat)
    assert (
        "Has a lamp."
        in api.post(f"/conversations/{chat.pk}/context", {"strategy": "memory", "upto": 35}).text
    )


def assign(client, chat, shown, **fields):
    return client.post(
        f"/conversations/{chat.pk}/policy/", {"shown": urlencode(shown), **fields}, follow=True
    )


@pytest.mark.parametrize("choice", [{"policy": "open"}, {"policy": "", "open": "summary"}])
def test_assign_takes_the_open_row_and_keeps_the_view(admin_client, choice):
    chat, shown = (
        order_chat(),
        {"turn": 7, "strategy": "summary", "token_budget": 700, "cache": "1h", "find": "a&b"},
    )
    for _ in range(2):
        after = assign(admin_client, chat, shown, **choice).context["map"]
    assert (after.turn, after.find, after.opened.name, after.opened.is_policy) == (7, "a&b", "summary", True)
    assert Policy.objects.get(is_default=False).name == "summary at 700 tokens, one-hour cache"


def test_assigning_a_saved_policy_keeps_the_view_too(admin_client):
    policy = Policy.objects.create(name="Short", strategy="last_turns")
    after = assign(admin_client, order_chat(), {"turn": 7}, policy=policy.pk).context["map"]
    assert (after.turn, after.policy) == (7, policy)


def test_what_was_really_sent_cannot_be_assigned(admin_client):
    chat = forgetful_chat()
    assert "not a strategy" in assign(admin_client, chat, {"strategy": "sent"}, policy="open").text
    assert Conversation.objects.get().policy is None


def test_a_viewer_cannot_assign_a_row():
    assert assign(signed_in_as("viewer"), order_chat(3), {}, open="full").status_code == 403
