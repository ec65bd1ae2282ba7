"""A history is cached between contexts, and must never be stale."""

import gc
import random
import tracemalloc
import uuid

import pytest
from django.db import connection
from django.test.utils import CaptureQueriesContext

from conversations import sources
from conversations.context import STRATEGIES, Settings, build
from conversations.models import Message
from conversations.summaries import versions
from ctxadmin.privacy import erasure
from tests.support.chats import order_chat, saved_chat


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
            chat.memory.create(kind="context", text=f"Item {number}", message=chat.messages.current()[0])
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


def test_erased_text_is_not_served_when_the_same_ids_come_back(api):
    chat_id, message_id = str(uuid.uuid4()), str(uuid.uuid4())

    def post_and_fetch(text):
        messages = [{"id": message_id, "role": "user", "content": text}]
        api.post("/conversations", {"id": chat_id, "user_id": "leaving", "messages": messages})
        return api.post(f"/conversations/{chat_id}/context", {}).text

    assert "My old secret" in post_and_fetch("My old secret")
    erasure.erase("leaving", actor="ana", how="test")
    answer = post_and_fetch("Other words")
    assert "Other words" in answer
    assert "My old secret" not in answer


def english(rng):
    words = ["".join(rng.choices("aeioustnrl", k=rng.randint(2, 5))) for _ in range(25)]
    return f"{' '.join(words[:12])}. My order is {rng.randrange(10**7)}. {' '.join(words[12:])}."


def chinese(rng):
    return "。".join("".join(chr(0x4E00 + rng.randrange(500)) for _ in range(20)) for _ in range(3))


def tool_turn(rng):
    call = {"type": "tool_use", "id": f"t{rng.random()}", "name": "find", "input": {"query": english(rng)}}
    rows = [{"type": "text", "text": english(rng)} for _ in range(6)]
    return [
        english(rng),
        [call],
        [{"type": "tool_result", "tool_use_id": call["id"], "content": rows}],
        "Done.",
    ]


@pytest.mark.parametrize("turn", [lambda rng: [english(rng)] * 2, lambda rng: [chinese(rng)] * 2, tool_turn])
def test_a_history_with_its_indexes_counts_as_the_memory_that_it_takes(db, turn):
    rng = random.Random(1)
    chat = saved_chat(*(said for _ in range(40) for said in turn(rng)))

    def use(strategies):
        for strategy in strategies:
            with sources.source_of(chat) as source:
                build(source, Settings(strategy, token_budget=1000), message="Which order?")

    use(STRATEGIES)
    sources.histories.clear()
    tracemalloc.start()
    try:
        use(STRATEGIES)
        gc.collect()
        counted, before = sources.histories.size, tracemalloc.get_traced_memory()[0]
        sources.histories.clear()
        taken = before - tracemalloc.get_traced_memory()[0]
    finally:
        tracemalloc.stop()
    assert 0.95 * taken < counted < 1.3 * taken
