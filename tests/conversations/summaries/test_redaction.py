"""An edited or deleted message's old text leaves summaries, memory and facts."""

import pytest
from django.contrib.admin.models import CHANGE, LogEntry
from django.db import transaction
from django.db.models import F

from conversations.models import Bookmark, Message
from conversations.summaries import editing, rolling, versions
from conversations.summaries.memory import extraction
from conversations.summaries.redaction import forget_message
from ctxkit.models import Job
from tests.support.chats import order_talk, saved_chat
from tests.support.stored import tables_holding

OLD = "My order number is 48213. I prefer the zebrawood finish on all my lamps."
DECISION = "We decided on brass because it lasts."
both_changes = pytest.mark.parametrize("new_text", [None, "Hello there."])


@pytest.fixture
def chat(db):
    talk = order_talk(12)
    talk[4], talk[6] = OLD, DECISION
    return saved_chat(*talk)


def change(chat, position, new_text):
    with transaction.atomic():
        message = chat.messages.current()[position]
        forget_message(chat, message, message.content, new_text)
        if new_text is None:
            message.delete()
            chat.messages.filter(position__gt=position).update(position=F("position") - 1)
        else:
            Message.objects.filter(pk=message.pk).update(content=new_text)
        chat.revise()


def traces(*texts):
    """The tables that hold any of these, but for the search index, which is not this function's."""
    return {table for text in texts for table in tables_holding(text) if "search" not in table}


def summarise(chat, run_jobs):
    rolling.request(chat)
    run_jobs()
    return versions.newest(chat)


def add_to_summary(chat, text):
    base = versions.newest(chat)
    return versions.edit(chat, f"{base.summary}\n{text}", author="ana", base=base)


@both_changes
def test_rule_made_summaries_and_memory_lose_the_old_text_and_keep_the_rest(
    chat, run_jobs, admin_user, new_text
):
    summarise(chat, run_jobs)
    add_to_summary(
        chat, "Be patient. They said “I prefer the zebrawood finish on all my lamps”, about 48213."
    )
    chat.facts.create(text="Order 48213 is a gift")
    chat.memory.get(kind="preferences").discard()
    LogEntry.objects.log_actions(admin_user.pk, chat.memory.all(), CHANGE)
    assert len(traces("48213")) == 5

    change(chat, 4, new_text)

    assert traces("48213", "zebrawood") == set()
    assert all(DECISION in each.summary for each in chat.summaries.all())
    assert versions.newest(chat).summary.endswith("Be patient. They said “[removed]”, about [removed].")
    assert [item.text for item in chat.memory.all()] == [DECISION]
    assert chat.facts.get().text == "Order [removed] is a gift"


@both_changes
def test_claudes_paraphrase_goes_from_every_version_and_the_operators_words_stay(
    api, chat, claude, run_jobs, new_text
):
    claude.reply("The customer likes striped wood. Brass was chosen.")
    summarise(chat, run_jobs)
    add_to_summary(chat, "Be patient.")
    first = chat.messages.current()[4]
    chat.memory.create(kind="preferences", text="Likes striped wood.", message=first, source="model")
    Bookmark.objects.update(draft={"text": "So far: striped wood."})

    change(chat, 4, new_text)

    assert traces("striped") == set()
    assert [each.summary for each in chat.summaries.order_by("version")] == ["", "Be patient."]
    body = {"strategy": "summary", "token_budget": 330, "message": "Well?"}
    system = api.post(f"/conversations/{chat.pk}/context", body).json()["request"]["system"]
    assert ("Be patient." in system, DECISION in system) == (True, True)
    claude.requests.clear()
    assert summarise(chat, run_jobs).summary == "Noted.\nBe patient."
    assert "shade 1?" in str(claude.requests[0])


@pytest.mark.parametrize(("position", "new_text"), [(20, None), (4, f"{OLD} Thanks!")])
def test_a_summary_is_kept_if_it_did_not_cover_the_message_or_text_was_only_added(
    chat, claude, run_jobs, position, new_text
):
    before = summarise(chat, run_jobs).summary
    change(chat, position, new_text)
    assert (versions.newest(chat).summary, versions.newest(chat).is_redacted) == (before, False)


def test_an_edit_keeps_the_memory_that_the_new_text_still_says(chat, run_jobs):
    summarise(chat, run_jobs)
    change(chat, 4, "My order number is 48213.")
    assert [item.text for item in chat.memory.current()] == ["My order number is 48213", DECISION]
    assert traces("zebrawood") == set()


@both_changes
def test_an_operators_edit_of_an_item_stays_without_the_text_that_was_extracted(chat, run_jobs, new_text):
    summarise(chat, run_jobs)
    editing.edit_item(chat.memory.get(kind="context"), kind="context", text="Order 48231", author="ana")

    change(chat, 4, new_text)

    assert traces("48213") == set()
    assert chat.memory.current().get(kind="context").text == "Order 48231"


def test_an_edit_goes_on_correcting_a_value_that_another_message_holds(api, chat, run_jobs):
    chat.messages.filter(position=5).update(content="I have found order 48213.")
    summarise(chat, run_jobs)
    editing.edit_item(chat.memory.get(kind="context"), kind="context", text="Order 48231", author="ana")

    change(chat, 4, None)

    request = api.post(f"/conversations/{chat.pk}/context", {"token_budget": 330}).json()["request"]
    assert ("48231" in str(request), "48213" in str(request)) == (True, False)


@both_changes
def test_a_corrected_value_outlives_the_one_that_it_corrected(chat, new_text):
    editing.correct_fact(chat, "48213", "48231", author="ana")
    change(chat, 4, new_text)

    assert traces("48213") == set()
    assert (chat.facts.get().text, chat.facts.get().author) == ("Corrected identifier: 48231", "ana")


def test_coverage_marks_move_to_the_message_before_a_deleted_one(chat, run_jobs):
    assert summarise(chat, run_jobs).covers == 12
    change(chat, 23, None)
    change(chat, 11, None)

    assert versions.newest(chat).covers == 11
    assert not extraction.unread(chat)


def test_marks_skip_the_messages_that_are_deleted_together(chat, run_jobs):
    summarise(chat, run_jobs)
    doomed = list(chat.messages.current()[9:12])
    for message in doomed:
        forget_message(chat, message, message.content, None, deleted_with=[each.pk for each in doomed])
    chat.messages.filter(position__range=(9, 11)).delete()
    assert versions.newest(chat).covers == 9


@pytest.mark.parametrize("work", [rolling.roll, extraction.extract], ids=lambda work: work.kind)
def test_a_job_that_had_read_the_old_text_saves_none_of_it(chat, claude, reply_after, run_jobs, work):
    answer = '{"items": [{"kind": "context", "text": "Likes striped wood.", "message": 4}], "ended": []}'
    reply_after(lambda: change(chat, 4, "Hello there."), answer)
    work.enqueue(chat.pk)
    run_jobs()

    assert traces("striped") == set()
    assert list(Job.objects.filter(kind=work.kind).order_by("pk").values_list("state", flat=True)) == [
        "cancelled",
        "done",
    ]
