"""With no session id, side calls still join their chat, and chats that only share a user stay apart."""

import pytest

from conversations.models import Conversation
from tests.conversations.recording.bots import Chat, call
from tests.conversations.recording.test_threads import SAID, texts

QUESTION, ANSWER = SAID[0], SAID[3]
PLAIN = [QUESTION, *SAID[3:]]


def unnamed(sent, reply, system="Be brief.", **fields):
    made = call(sent, reply, system=system, session_id=None, **fields)
    made["request"]["max_tokens"] = 1024
    return made


def turn(said, at, **fields):
    return unnamed(said[:at], said[at], **fields)


def assert_one_chat(chat, said, calls):
    assert (Conversation.objects.count(), texts(chat.said)) == (1, texts(said))
    assert len(chat.exchanges) == calls


@pytest.mark.parametrize("order", [1, -1], ids=["check first", "reply first"])
def test_a_check_that_quotes_the_question_joins_the_chat_on_every_turn(api, order):
    checks = [unnamed([f"Ist das erlaubt? «{PLAIN[at]}»"], "ja", "Prüfe.") for at in (0, 2, 4)]
    turns = [[check, turn(PLAIN, at)][::order] for check, at in zip(checks, (1, 3, 5), strict=True)]

    assert_one_chat(Chat(api, *(each for pair in turns for each in pair)), PLAIN, 6)


def test_a_check_that_is_sent_only_the_reply_joins_the_chat(api):
    chat = Chat(api, turn(PLAIN, 1), unnamed([ANSWER], "Polite", "Judge the tone."))

    assert_one_chat(chat, PLAIN[:2], 2)


def test_a_sub_agent_joins_the_chat_whose_tool_call_is_waiting(api):
    said = ["Hello", "Good morning, how can I help?", *SAID[:4]]
    helper = unnamed(["Report depot delays."], "There are none today.", "Back office.")

    assert_one_chat(Chat(api, turn(said, 1), turn(said, 3), helper, turn(said, 5)), said, 4)


def test_a_side_call_joins_the_chat_though_neither_has_a_prompt(api):
    tags = unnamed([f"Tag the chat.\nUSER: {PLAIN[2]}\nASSISTANT: {PLAIN[3]}"], '{"tags": []}', "")
    chat = Chat(api, turn(PLAIN, 1, system=""), turn(PLAIN, 3, system=""), tags)

    assert_one_chat(chat, PLAIN[:4], 3)


@pytest.mark.parametrize("lateness", [0, 1])
def test_an_instruction_under_the_main_prompt_does_not_fork_the_chat(api, lateness):
    calls = [turn(PLAIN, at) for at in (1, 3, 5)]
    for number in (3, 2, 1):
        sent = [*PLAIN[: 2 * number], "Three short options for me, one a line."]
        calls.insert(number + lateness, unnamed(sent, f"Track it\nReturn item {number}"))

    assert_one_chat(Chat(api, *calls), PLAIN, 6)


@pytest.mark.parametrize(
    "other",
    [
        unnamed([QUESTION], "Ask the seller about that one.", "You are another bot."),
        unnamed(["A review that has no bearing on the chat."], "positive", "Classify the review."),
        unnamed([f"Again: {QUESTION}"], "It is still on its way."),
        unnamed([f"Ist das erlaubt? {QUESTION}"], "ja", "Prüfe.", user_id="another"),
    ],
    ids=["one question to two bots", "unrelated task", "same bot", "another user"],
)
def test_a_call_that_is_only_close_in_time_is_a_chat_of_its_own(api, other):
    Chat(api, turn(PLAIN, 1), other)

    assert list(Conversation.objects.values_list("message_count", flat=True)) == [2, 2]


def test_a_bot_that_unwraps_its_replies_has_one_chat(api):
    calls = [unnamed(PLAIN[:at], f"<answer>{PLAIN[at]}</answer>") for at in (1, 3, 5)]
    chat = Chat(api, *calls)

    assert (Conversation.objects.count(), len(chat.said), chat.dropped) == (1, 6, [[], [], []])
