"""Long runs of messages are stored a slice at a time, and come out as they would in one piece."""

import pytest

from conversations.models import Conversation, Message
from conversations.recording import billing, loading, slicing
from costs.models import Charge
from ctxkit import locks
from tests.conversations.recording.bots import Chat, call, numbered, talk

SAID = numbered(20)
BILLED = {"model": "claude-sonnet-4-6", "usage": {"input_tokens": 1000, "output_tokens": 200}}
MESSAGES = [each | BILLED if each["role"] == "assistant" else each for each in talk(*SAID)]


@pytest.fixture
def pauses(monkeypatch):
    """How many messages were stored at each moment when other writers could get in."""
    seen = []
    monkeypatch.setattr(slicing, "SLICE_CHARACTERS", 3000)
    monkeypatch.setattr(loading, "READ_EARLY_FROM", 10)
    monkeypatch.setattr(billing, "AT_ONCE", 8)
    monkeypatch.setattr(locks, "pause", lambda: seen.append(Message.objects.count()))
    return seen


def stored():
    conversation = Conversation.objects.get()
    rows = conversation.messages.current()
    assert [(each.position, each.turn) for each in rows] == [(at, at // 2 + 1) for at in range(len(rows))]
    assert (conversation.message_count, conversation.token_count) == (
        len(rows),
        sum(each.tokens for each in rows),
    )
    return [each.content for each in rows]


@pytest.mark.parametrize("session_id", ["s", None])
def test_a_long_conversation_is_posted_in_slices(api, pauses, session_id):
    answer = api.post("/conversations", {"user_id": "u", "session_id": session_id, "messages": MESSAGES})

    assert pauses[:4] == [10, 20, 30, 38]
    assert (answer.status_code, answer.json()["cost_usd"], stored()) == (201, "0.12", SAID)
    assert Message.objects.exclude(charge=None).count() == Charge.objects.count() == 20


def test_a_long_append_goes_in_slices(api, pauses):
    pk = api.post("/conversations", {"user_id": "u"}).json()["id"]

    assert api.post(f"/conversations/{pk}/messages", {"messages": MESSAGES}).json()["added"] == 40
    assert (pauses, stored(), Charge.objects.count()) == ([0, 10, 20, 30], SAID, 20)


@pytest.mark.parametrize("session_id", ["s", None])
def test_a_call_with_a_long_unknown_history_is_stored_in_slices(api, pauses, session_id):
    chat = Chat(api, call(SAID[:-1], SAID[-1], session_id=session_id))

    assert pauses == [10, 20, 30, 38]
    assert (stored(), chat.dropped, chat.sent(0)) == (SAID, [[]], SAID[:-1])


def test_the_same_post_between_two_slices_doubles_nothing(api, pauses, monkeypatch):
    body = {"user_id": "u", "session_id": "s", "messages": MESSAGES}

    def post_again():
        monkeypatch.setattr(locks, "pause", lambda: None)
        api.post("/conversations", body)

    monkeypatch.setattr(locks, "pause", post_again)
    api.post("/conversations", body)

    assert (stored(), Charge.objects.count()) == (SAID, 20)


def test_a_transcript_that_was_read_before_the_lock_is_read_again_if_it_has_changed(api, pauses, monkeypatch):
    chat, read_early = Chat(api, call(SAID[:35], SAID[35])), loading.read_early

    def read_and_be_overtaken(*arguments, **options):
        early = read_early(*arguments, **options)
        api.post(f"/conversations/{chat.id}/messages", {"messages": talk(*SAID[36:38])})
        return early

    monkeypatch.setattr(loading, "read_early", read_and_be_overtaken)
    chat.send(call(SAID[:-1], SAID[-1]))

    assert stored() == SAID
