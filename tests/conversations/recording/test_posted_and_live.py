"""A bot that both posts its transcript and records its calls gets each message and each charge once."""

import pytest

from conversations.models import Message
from costs.models import Charge
from tests.conversations.recording.bots import Chat, call, calls_of, talk
from tests.conversations.transfer.files import import_path, jsonl
from tests.support.claude import message

SAID = [
    "Where is my lamp?",
    "It left our warehouse this morning.",
    "Could it come sooner?",
    "Yes, by Friday.",
]
BILLED = {"model": "claude-sonnet-4-6", "usage": {"input_tokens": 1000, "output_tokens": 200}}


def billed(*said):
    return [each | BILLED if each["role"] == "assistant" else each for each in talk(*said)]


def post(api, messages):
    return api.post("/conversations", {"user_id": "u", "session_id": "s", "messages": messages}).json()["id"]


def test_a_reply_that_was_shown_with_a_footer_is_the_same_reply(api):
    chat = Chat(api, *calls_of(SAID, timed=False))
    post(api, billed(SAID[0], f"{SAID[1]} Sources: [1]"))

    assert (chat.said, Charge.objects.count()) == (SAID, 2)


@pytest.mark.parametrize("start", [2, 3], ids=["the turn", "the reply"])
def test_a_reply_that_was_recorded_live_is_not_appended_again(api, start):
    chat = Chat(api, *calls_of(SAID, timed=False))
    answer = api.post(f"/conversations/{chat.id}/messages", {"messages": billed(*SAID, "Thanks")[start:]})

    assert (chat.said, answer.json()["added"], Charge.objects.count()) == ([*SAID, "Thanks"], 1, 2)


def test_a_bare_charge_takes_the_place_of_its_posted_replys(api):
    post(api, billed(*SAID[:2]))
    bare = call([], SAID[1], request=None)
    Chat(api, bare)

    assert Charge.objects.get().key == bare["response"]["id"]
    assert api.get("/conversations").json()["items"][0]["cost_usd"] == "0.006"


@pytest.mark.parametrize("sent", [SAID[2:3], SAID[:3]], ids=["the question", "the history"])
def test_an_unlabelled_router_leaves_the_posted_transcript_alone(api, sent):
    post(api, talk(*SAID))

    assert Chat(api, call(sent, "shipping", system="Pick the department.")).said == SAID


def test_a_post_between_a_guardrail_and_the_main_call_keeps_its_order(api):
    chat = Chat(api, call(SAID[:1], "no", system="Is this abusive? Answer yes or no."))
    post(api, talk(*SAID[:2]))
    chat.send(call(SAID[:1], SAID[1]))

    assert (chat.said, Message.objects.count()) == (SAID[:2], 2)


@pytest.mark.parametrize(
    ("difference", "charges"),
    [
        ({}, 1),
        ({"minute": 2}, 2),
        ({"sent": SAID[2:3]}, 2),
        ({"response": message(id="chatcmpl-1", output_tokens=7)}, 2),
        ({"response": message()}, 2),
    ],
    ids=["none", "time", "question", "tokens", "another id from Anthropic"],
)
def test_an_exported_call_with_an_id_of_its_own_is_the_live_one_unless_it_differs(
    api, tmp_path, difference, charges
):
    Chat(api, call(SAID[:1], SAID[1], minute=1))
    same = {"sent": SAID[:1], "reply": "", "response": message(SAID[1], id="chatcmpl-1"), "minute": 1.02}
    (tmp_path / "calls.jsonl").write_text(jsonl(call(**same | difference)))

    for _ in range(2):
        assert not import_path(tmp_path / "calls.jsonl").failed

    assert Charge.objects.count() == charges


def test_two_alike_calls_of_one_file_are_two_calls(db, tmp_path):
    (tmp_path / "calls.jsonl").write_text(jsonl(*(call(SAID[:1], SAID[1], minute=1) for _ in range(2))))

    import_path(tmp_path / "calls.jsonl")

    assert Charge.objects.count() == 2
