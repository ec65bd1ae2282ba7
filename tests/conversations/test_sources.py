"""A history is cached between contexts, and must never be stale."""

import pytest
from django.db import connection
from django.test.utils import CaptureQueriesContext

from conversations.models import Message
from conversations.summaries import versions
from tests.support.chats import order_chat


@pytest.fixture
def fetch(api):
    def context(chat):
        return api.post(f"/conversations/{chat.pk}/context", {"token_budget": 500, "message": "Hi"}).json()

    return context


def test_a_later_fetch_reads_only_the_new_messages(api, fetch, monkeypatch):
    chat = order_chat()
    fetch(chat)
    api.post(f"/conversations/{chat.pk}/messages", {"messages": [{"role": "user", "content": "New."}]})
    read = set()
    monkeypatch.setattr(Message, "body", property(lambda said: read.add(said.position) or said.content))

    assert "New." in str(fetch(chat)["request"])
    assert read == {80}


def test_a_fetch_takes_as_many_queries_whatever_is_stored(fetch, run_jobs):
    counts = []
    for turns, edits in [(40, 1), (200, 5)]:
        chat = order_chat(turns)
        fetch(chat)
        run_jobs()
        for number in range(edits):
            versions.edit(chat, f"Edit {number}", author="ana", base=None)
            chat.memory.create(kind="context", text=f"Item {number}", message=chat.messages.first())
        with CaptureQueriesContext(connection) as queries:
            fetch(chat)
        counts.append(len(queries))
    assert counts[0] == counts[1]


def test_a_pin_reaches_the_next_fetch(db, fetch):
    chat = order_chat()
    assert fetch(chat)["fates"][10] != "sent"
    chat.messages.get(position=10).set_pinned(True)
    assert fetch(chat)["fates"][10] == "sent"


def test_a_summary_of_a_replaced_message_covers_nothing(db, fetch):
    chat = order_chat()
    versions.edit(chat, "About lamps.", author="ana", base=None, covers=80)
    assert "dropped" not in fetch(chat)["fates"]
    chat.messages.filter(position__gte=78).update(superseded=True)

    after = fetch(chat)
    assert len(after["fates"]) == 78
    assert "About lamps.\\n- User" in str(after["request"]["system"])
