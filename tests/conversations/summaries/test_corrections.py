"""An operator's correction of memory or of a key fact wins everywhere, and two operators lose nothing."""

import json
from concurrent.futures import ThreadPoolExecutor

import pytest
from django.db import connection

from conversations.context import STRATEGIES, Settings
from conversations.lab import bot, replay
from conversations.models import MemoryItem, Policy
from conversations.sources import source_of
from conversations.summaries import editing, rolling, versions
from conversations.summaries.memory import extraction
from tests.conversations.summaries.test_rolling import say
from tests.support.chats import order_talk, saved_chat
from tests.support.people import signed_in_as

SAID = "My order number is 48213"


@pytest.fixture
def item(chat, run_jobs):
    """The chat has an extractive summary and a memory item, and both hold the order number."""
    rolling.request(chat)
    run_jobs()
    assert "48213" in versions.newest(chat).summary
    return chat.memory.get(text=SAID)


def edit(client, item, text, seen=""):
    url = f"/conversations/{item.conversation_id}/memory/{item.pk}/"
    return client.post(url, {"kind": item.kind, "text": text, "seen": seen})


def correct(client, chat, text="", **form):
    return client.post(f"/conversations/{chat.pk}/facts/correct/", {"value": "48213", "text": text, **form})


@pytest.fixture(params=["memory", "key fact"])
def change_to(request, chat, item, operator):
    def change(value):
        if request.param == "memory":
            return edit(operator, item, f"My order number is {value}")
        return correct(operator, chat, value)

    return change


def sent(api, chat, strategy="hybrid", **settings):
    body = {"strategy": strategy, "token_budget": 700, "message": "What is my order number?", **settings}
    return api.post(f"/conversations/{chat.pk}/context", body).json()["request"]


def test_every_strategy_sends_the_correction_and_the_old_value_only_in_a_message_as_it_was_said(
    api, chat, change_to
):
    chat.messages.current()[4].set_pinned(True)
    chat.facts.create(text="Order 48213 is a gift")
    assert "48213" in str(sent(api, chat))
    change_to("48231")

    for strategy in STRATEGIES:
        request = sent(api, chat, strategy)
        assert "Corrected by an operator:" in str(request["system"]), strategy
        assert "order number is 48231" in str(request["system"])
        assert ("48213" in str(request)) == (strategy == "full"), strategy
    assert "48231" not in str(sent(api, chat, upto=3))


def test_pages_and_the_api_show_the_correction(api, chat, operator, change_to):
    change_to("48231")

    assert [each["text"] for each in api.get(f"/conversations/{chat.pk}/memory").json()["items"]] == [
        "My order number is 48231"
    ]
    [summary] = api.get(f"/conversations/{chat.pk}/summaries").json()["items"]
    assert ("48213" in summary["corrected_summary"], summary["lost_facts"]) == (False, [])
    assert (
        "48213"
        not in operator.get(f"/conversations/{chat.pk}/summary/edit/").context["form"]["summary"].value()
    )
    assert "<strong>48231</strong>" in operator.get(f"/conversations/{chat.pk}/summary/").text
    assert "<dd>My order number is 48231</dd>" in operator.get(chat.get_absolute_url()).text


def test_later_summaries_and_extraction_do_not_bring_the_old_value_back(api, chat, change_to, run_jobs):
    change_to("48231")
    say(
        api,
        chat,
        f"{SAID}.",
        "Yes.",
        "The ticket 48213 is urgent, I need to know.",
        "Yes.",
        *order_talk(10)[6:],
    )
    rolling.request(chat)
    run_jobs()

    assert versions.newest(chat).version == 2
    assert "48213" not in versions.newest(chat).summary
    assert not chat.memory.filter(text__contains="48213", message__position__gt=4).exists()


def test_claude_reads_the_correction_and_cannot_undo_it(api, chat, change_to, run_jobs, request):
    change_to("48231")
    claude = request.getfixturevalue("claude")
    claude.reply("The order is 48213.")
    rolling.request(chat)
    run_jobs()
    say(api, chat, "About 48213 again.", "Yes.")
    found = {"kind": "context", "text": "Asked about 48213 again.", "message": 80}
    claude.reply(json.dumps({"items": [found], "ended": []}))
    extraction.extract.enqueue(chat.pk)
    run_jobs()

    assert len(claude.requests) == 2
    assert "48213" not in str(claude.requests)
    assert "<operator_correction>" in claude.requests[0]["messages"][0]["content"]
    assert versions.newest(chat).summary == "The order is 48231."
    assert chat.memory.latest("pk").text == "Asked about 48231 again."


def test_a_second_correction_also_replaces_the_first_in_a_summary_written_meanwhile(
    api, chat, change_to, run_jobs
):
    change_to("48231")
    rolling.request(chat, afresh=True)
    run_jobs()
    change_to("48299")

    request = str(sent(api, chat, "summary"))
    assert ("48213" in request, "48231" in request, request.count("48299")) == (False, False, 2)


def test_a_mistaken_correction_does_not_take_another_real_value_with_it(api, chat, change_to):
    say(api, chat, "My ticket is 77001.", "Yes.", *order_talk(40)[6:])
    change_to("77001")
    change_to("48231")
    assert "ticket is 77001" in str(sent(api, chat))


def test_a_fact_that_is_struck_out_is_sent_nowhere_until_it_is_restored(api, chat, item, operator):
    correct(operator, chat, action="strike")
    for strategy in set(STRATEGIES) - {"full"}:
        assert "48213" not in str(sent(api, chat, strategy)), strategy
    assert "Struck out by operator" in operator.get(f"/conversations/{chat.pk}/summary/").text

    correct(operator, chat, action="restore")
    assert "48213" in str(sent(api, chat))
    assert "Corrected by" not in str(sent(api, chat))


def test_the_lab_sends_the_correction_and_does_not_count_the_old_value_as_missed(operator, monkeypatch):
    chat = saved_chat(*order_talk(20), "Cancel it.", "I have cancelled 48213.")
    with source_of(chat) as source:
        assert replay.Replay(source).needed == 1
    correct(operator, chat, "48231")
    built = []
    chat.fact_corrections.update(edited_at=chat.created_at)  # So that the calls of the replay know of it.
    build = bot.build
    monkeypatch.setattr(bot, "build", lambda *given, **upto: built.append(build(*given, **upto)) or built[-1])

    with source_of(chat) as source:
        outcome = replay.Replay(source).under(Policy(), Settings("hybrid", token_budget=400))
    last = next(context for context in built if context.upto == 41).request

    assert ("48231" in str(last), "48213" in str(last), outcome.misses) == (True, False, [])


@pytest.mark.parametrize(
    ("form", "status"),
    [({"text": ""}, 400), ({"text": "x" * 501}, 400), ({"value": "lamp", "text": "x"}, 409)],
)
def test_a_bad_correction_saves_nothing(chat, operator, form, status):
    assert correct(operator, chat, **form).status_code == status
    assert not chat.fact_corrections.exists()


def test_the_second_of_two_editors_of_an_item_sees_the_other_text_and_keeps_their_own(item, operator):
    other, seen = signed_in_as("admin"), item.etag
    edit(operator, item, "Order 11111", seen)

    clash = edit(other, item, "Order 22222", seen)
    assert (clash.status_code, clash.context["item_form"]["text"].value()) == (409, "Order 22222")
    assert "It now reads “Order 11111”" in clash.text
    assert (
        other.post(
            f"/conversations/{item.conversation_id}/memory/{item.pk}/delete/", {"seen": seen}
        ).status_code
        == 409
    )
    assert MemoryItem.objects.current().get().text == "Order 11111"
    edit(other, item, "Order 22222", clash.context["item_form"]["seen"].value())
    assert MemoryItem.objects.current().get().text == "Order 22222"


def test_a_draft_outlives_the_deletion_of_its_item(item, operator):
    seen = item.etag
    item.discard()
    clash = edit(operator, item, "Order 22222", seen)
    assert (clash.status_code, "Order 22222</textarea>" in clash.text) == (409, True)
    edit(operator, item, "Order 22222", clash.context["item_form"]["seen"].value())
    assert MemoryItem.objects.current().get().text == "Order 22222"

    MemoryItem.objects.all().delete()
    assert 'value="Order 33333"' in edit(operator, item, "Order 33333").text


def test_the_second_of_two_correctors_of_a_key_fact_sees_the_other_value_and_keeps_their_own(chat, operator):
    correct(operator, chat, "11111", seen="48213")
    clash = correct(signed_in_as("admin"), chat, "22222", seen="48213")

    assert clash.status_code == 409
    assert all(
        part in clash.text
        for part in ["<strong>11111</strong>", 'value="22222"', 'name="seen" value="11111"']
    )
    assert chat.fact_corrections.get().corrected_value == "11111"


def test_the_second_of_two_editors_of_a_fact_sees_the_other_text_and_keeps_their_own(chat, operator):
    fact = chat.facts.create(text="Refund by Friday")
    url, seen = f"/conversations/{chat.pk}/facts/{fact.pk}/", fact.etag
    operator.post(url, {"text": "Refund by Monday", "seen": seen})

    clash = operator.post(url, {"text": "No refund", "seen": seen})
    assert (clash.status_code, "Refund by Monday" in clash.text, 'value="No refund"' in clash.text) == (
        409,
        True,
        True,
    )
    assert operator.post(f"{url}delete/", {"seen": seen}).status_code == 409
    assert chat.facts.get().text == "Refund by Monday"
    fact.delete()
    assert 'value="No refund"' in operator.post(url, {"text": "No refund", "seen": seen}).text


def test_django_admin_also_keeps_both(item, operator, admin_client):
    url = f"/admin/conversations/memoryitem/{item.pk}/change/"
    form = {"kind": item.kind, "text": "Order 22222"}
    seen = admin_client.get(url).context["adminform"].form["seen"].value()
    edit(operator, item, "Order 11111")

    clash = admin_client.post(url, form | {"seen": seen})
    assert all(part in clash.text for part in ["reads “Order 11111”", "Order 22222</textarea>"])
    admin_client.post(url, form | {"seen": clash.context["adminform"].form["seen"].value()})
    assert MemoryItem.objects.get().text == "Order 22222"


@pytest.mark.django_db(transaction=True)
def test_of_simultaneous_edits_one_is_saved_and_the_others_are_refused(item):
    def save(text):
        try:
            editing.edit_item(
                MemoryItem.objects.get(), kind="context", text=text, author="ana", seen=item.etag
            )
        except editing.Conflict:
            return None
        finally:
            connection.close()
        return text

    with ThreadPoolExecutor(4) as pool:
        saved = list(filter(None, pool.map(save, "abcd")))
    assert saved == [MemoryItem.objects.get().text]
