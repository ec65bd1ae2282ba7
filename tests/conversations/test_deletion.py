from datetime import timedelta
from itertools import pairwise

import pytest
import time_machine
from django.db import connection
from django.utils import timezone

from conversations import deletion
from conversations.models import Conversation, Message
from costs.models import Charge
from ctxkit import slices
from ctxkit.models import Job
from tests.support.chats import forgetful_chat, saved_chat
from tests.support.stored import tables, tables_holding


class Killed(BaseException):
    pass


@pytest.fixture
def between_slices(db, monkeypatch):
    """Call it with what is to happen between the slices, which hold a few rows each."""
    monkeypatch.setattr(slices, "MAX_WEIGHT", 8 * slices.ROW_WEIGHT)
    return lambda action: monkeypatch.setattr(slices.locks, "pause", action)


def test_a_large_conversation_can_be_read_after_every_slice(between_slices, admin_client, api, run_jobs):
    chat, other = forgetful_chat(turns=6), saved_chat("Kept", user_id="other")
    run_jobs()
    url, counts = chat.get_absolute_url(), []

    def read():
        if stored := Conversation.objects.filter(pk=chat.pk).first():
            counts.append(stored.message_count)
            assert stored.message_count == chat.messages.current().count()
            for page in (url, f"{url}context/", "/conversations/?q=colour&archived=all"):
                assert admin_client.get(page).status_code == 200

    between_slices(read)
    assert deletion.delete_conversations(Conversation.objects.filter(user_id="u")) == 1

    assert len(set(counts)) > 2
    assert list(Conversation.objects.all()) == [other]
    assert tables_holding("48213") == set()
    assert list(Charge.objects.values_list("user_id", "conversation_id")) == [("u", None)] * 6


def test_no_transaction_deletes_more_than_a_slice(transactional_db, between_slices):
    saved_chat(*(f"Message {number}" for number in range(40)))
    for _ in range(6):
        saved_chat("Hello", "Hi")
    rows = []

    def count():
        assert not connection.in_atomic_block
        rows.append(sum(len(tables()[name]) for name in ("conversations", "messages", "search_entries")))

    count()
    between_slices(count)
    deletion.delete_conversations(Conversation.objects.all())
    assert rows[-1] == 0
    assert max(before - after for before, after in pairwise(rows)) <= 8


@pytest.mark.parametrize("finisher", ["a worker", "the next erasure"])
def test_an_interrupted_deletion_is_finished(between_slices, run_jobs, finisher):
    forgetful_chat(turns=6)

    def die():
        if Message.objects.count() < 12:
            raise Killed

    between_slices(die)
    with pytest.raises(Killed):
        deletion.delete_conversations(Conversation.objects.all())
    between_slices(lambda: None)
    assert Message.objects.exists()

    if finisher == "a worker":
        with time_machine.travel(timezone.now() + deletion.RESUME_AFTER):
            run_jobs()
    else:
        deletion.finish_interrupted()
    assert not Conversation.objects.exists()
    assert not Job.objects.filter(kind="delete").exists()


def test_a_session_that_goes_on_meanwhile_is_kept_whole(between_slices):
    said = [f"Message {number}" for number in range(20)]
    saved_chat(*said, session_id="large")
    saved_chat(*said, session_id="next")
    old = timezone.now() - timedelta(days=9)
    Conversation.objects.update(last_updated=old)

    def go_on():
        between_slices(lambda: None)
        for session in ("large", "next"):
            saved_chat(*said, "More", session_id=session)

    between_slices(go_on)
    assert deletion.delete_conversations(Conversation.objects.filter(last_updated=old)) == 1
    assert [chat.messages.count() for chat in Conversation.objects.all()] == [21, 21]
