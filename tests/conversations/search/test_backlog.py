"""Large texts are indexed after their transaction, a piece at a time."""

import pytest
from django.db import OperationalError
from django.utils import timezone

from conversations import search
from conversations.models import SearchEntry, UnindexedMessage
from conversations.search import backlog, indexing
from ctxkit import slices
from ctxkit.models import Job
from tests.conversations.search.test_finding import found
from tests.support.chats import saved_chat

LONG = " ".join(f"Straße{number}号" for number in range(60))


@pytest.fixture(autouse=True)
def small_pieces(db, monkeypatch):
    monkeypatch.setattr(indexing, "CHARACTERS_AT_ONCE", 200)
    monkeypatch.setattr(backlog, "PIECE", 100)
    monkeypatch.setattr(backlog, "OVERLAP", 30)
    monkeypatch.setattr(slices, "MAX_WEIGHT", 2000)


def texts(message):
    return list(SearchEntry.objects.filter(message=message).order_by("pk").values_list("text", flat=True))


def test_a_large_message_is_indexed_afterwards_and_every_part_of_it_is_found(run_jobs):
    chat = saved_chat("Hello", LONG, "Goodbye")
    hello, large, goodbye = chat.messages.current()
    assert (texts(hello), texts(large), texts(goodbye)) == (["hello"], [], ["goodbye"])

    run_jobs()

    assert not UnindexedMessage.objects.exists()
    assert max(map(len, texts(large))) == 130
    for start in range(0, len(LONG), 7):
        assert list(search.messages_with(chat, LONG[start : start + 20].upper())) == [large]
    assert found("STRASSE59号") == [chat]
    assert search.first_matches([chat], "e") == {chat.pk: hello}


def test_many_small_messages_wait_too_and_are_found_meanwhile(run_jobs):
    chat = saved_chat(*(f"Parcel {number}." for number in range(20)))
    saved_chat(LONG)
    assert UnindexedMessage.objects.filter(conversation=chat).count() > 10
    for _ in range(2):
        assert found("parcel 19") == [chat]
        assert (
            search.messages_with(chat, "parcel").count() == search.some_messages("parcel", 50).count() == 20
        )
        run_jobs()
    assert SearchEntry.objects.filter(conversation=chat).count() == 21


def test_a_job_that_stops_halfway_goes_on_where_it_was(run_jobs, monkeypatch):
    whole = saved_chat(LONG).messages.get()
    run_jobs()
    resumed = saved_chat(LONG).messages.get()
    with monkeypatch.context() as failing:
        failing.setattr(slices.locks, "pause", lambda: (_ for _ in ()).throw(OperationalError()))
        run_jobs()
    assert 0 < len(texts(resumed)) < len(texts(whole))

    Job.objects.update(due_at=timezone.now())
    run_jobs()
    assert texts(resumed) == texts(whole)


def test_an_edit_while_the_job_runs_leaves_none_of_the_old_text(run_jobs, monkeypatch):
    message = saved_chat(LONG).messages.get()

    def edit():
        if message.content == LONG:
            message.content = "Removed"
            message.save()
            search.reindex_message(message)

    monkeypatch.setattr(slices.locks, "pause", edit)
    run_jobs()
    assert texts(message) == ["removed"]


@pytest.mark.parametrize("is_deleted_first", [False, True])
def test_taking_messages_out_leaves_the_entries_of_the_others_alone(run_jobs, is_deleted_first):
    chat = saved_chat("first", "second", LONG)
    run_jobs()
    first, *others = chat.messages.current()
    kept = list(SearchEntry.objects.exclude(message__in=others).order_by("pk"))
    if is_deleted_first:
        chat.messages.exclude(pk=first.pk).delete()

    search.unindex([message.pk for message in others])
    assert found("second") == []
    run_jobs()
    assert list(SearchEntry.objects.order_by("pk")) == kept
