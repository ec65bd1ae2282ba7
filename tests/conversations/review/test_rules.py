"""What raises a flag in a transcript, and what only looks as if it should."""

import pytest

from conversations.analysis.flags import transcript
from conversations.analysis.flags.requests_for_people import asks_for_person
from conversations.analysis.flags.tools import has_failed
from tests.conversations.recording.bots import talk
from tests.conversations.review.chats import used

UNSURE = "Sorry, I did not understand. Could you rephrase?"


def found(*said):
    messages = [(at, each["role"], each["content"]) for at, each in enumerate(talk(*said))]
    return [tuple(each) for each in transcript.find(messages)]


@pytest.mark.parametrize(
    "content",
    [
        "Error: payment method not found",
        "ERROR 503: upstream",
        "[error] no route",
        "Error executing tool lookup_order: timeout",
        "Error: ValueError('no such order')\n Please fix your mistakes.",
        "requests.exceptions.ConnectionError: refused",
        "Traceback (most recent call last):",
        "An error occurred while running the tool.",
        "Failed to reach the warehouse",
        "500 Internal Server Error",
        "错误:订单不存在",
        '{"error": "timeout"}',
        '{"error": {"code": 5}}',
        "{'error': 'timeout'}",
        '{"success": false}',
        '{"status": "error", "message": "down"}',
        [{"type": "text", "text": "Error: down"}],
        {"type": "web_search_tool_result_error", "error_code": "unavailable"},
    ],
)
def test_a_failure_is_known_without_is_error(content):
    assert has_failed({"type": "tool_result", "content": content})


@pytest.mark.parametrize(
    "content",
    [
        "",
        "No errors were found.",
        "Error rate: 0.2%",
        "Errors: 0",
        "Exceptional service since 1990",
        "Error handling is described in chapter 4.",
        "500 tents are in stock",
        '{"error": null, "status": "shipped"}',
        "{'error': None}",
        '{"payment": "p1", "status": "failed"}',
        '{"success": true, "error": "none"}',
        '{"log": {"error": "an old one"}}',
    ],
)
def test_a_result_that_speaks_of_errors_is_no_failure(content):
    assert not has_failed({"type": "tool_result", "content": content})


@pytest.mark.parametrize(
    "text",
    [
        "I want to talk to a human.",
        "Can I speak to a real person?",
        "Yes, please transfer me to a human agent.",
        "This is useless. Get me a human!",
        "I’d like to speak with your manager",
        "I don't want a bot, let me talk to a person",
        "Is there someone else I can speak to?",
        "HUMAN",
        "agent, please",
        "I need a real person",
        "Connect me with customer service",
        "Quiero hablar con una persona",
        "Je veux parler à un conseiller",
        "Ich möchte mit einem Menschen sprechen",
        "Соедините меня с оператором",
        "帮我转人工",
        "オペレーターにつないでください",
        "상담원 연결해 주세요",
    ],
)
def test_a_request_for_a_person_is_found(text):
    assert asks_for_person(text)


@pytest.mark.parametrize(
    "text",
    [
        "Are you a human?",
        "I don't need to talk to a human, thanks.",
        "No need to transfer me to an agent.",
        "I talked to an agent yesterday.",
        "I need to talk to my manager before I book.",
        "I just need to talk to someone about how I feel.",
        "I want a human resources policy template.",
        "Can you give me a manager's checklist?",
        "I'll contact a human agent if needed.",
        "Manager",
        "人工智能很有趣",
        "不用转人工",
        "No quiero hablar con una persona",
    ],
)
def test_a_mention_of_a_person_is_no_request(text):
    assert not asks_for_person(text)


def test_a_failed_tool_is_named_and_its_result_is_pointed_at():
    assert found("Hi", *used("Shipped."), *used("Down.", "refund", is_error=True)) == [
        (4, "tool_error", "refund")
    ]


def test_what_a_tool_returns_is_not_what_the_customer_says():
    assert found("Hi", *used("Ticket 5: I want to talk to a human")) == []


def test_the_third_same_call_with_the_same_result_is_a_loop():
    calls = [each for _ in range(5) for each in used("Nothing.", id=7)]
    assert found("Hi", *calls) == [(5, "loop", "lookup_order")]


def test_a_call_that_keeps_failing_is_a_loop_across_turns():
    turns = [each for n in range(3) for each in (f"Try {n}", *used("Down.", is_error=True), f"Sorry {n}")]
    assert [each for each in found(*turns) if each[1] == "loop"] == [(9, "loop", "lookup_order")]


@pytest.mark.parametrize(
    "said",
    [
        ["Hi", *(each for n in range(8) for each in used("Shipped.", id=n))],
        ["Hi", *(each for n in range(4) for each in used(f"{n * 25}% done", id=7))],
        [each for n in range(4) for each in (f"And now {n}?", *used("On its way."), f"Not yet {n}")],
        [each for _ in range(5) for each in ("Yes", "Noted.")],
        ["Hi", UNSURE, "Tent", "Which one?", "Green", UNSURE, "The green", "Done.", "Hm", UNSURE],
    ],
    ids=["other inputs", "polling", "asked again", "short words", "now and then"],
)
def test_sound_repetition_is_no_loop(said):
    assert found(*said) == []


def test_the_same_reply_or_question_three_times_running_is_a_loop():
    assert found("A", UNSURE, "B", UNSURE, "C", UNSURE, "D", UNSURE) == [(5, "loop", "the same reply")]
    asked = "Where is the tent that I ordered?"
    assert found(asked, "A", asked, "B", asked) == [(4, "loop", "the same question")]


def test_a_reply_or_question_that_is_only_reworded_is_a_loop():
    replies = [UNSURE, "I'm not sure what you mean.", "Hmm, I didn't quite catch that."]
    assert found(*(each for reply in replies for each in ("Tent", reply))) == [(5, "loop", "the same reply")]
    asked = ["Where is my refund for the tent?", "A", "The tent refund, where is it?", "B"]
    assert found(*asked, "I asked where my tent refund is, please") == [(4, "loop", "the same question")]


@pytest.mark.parametrize("question", ["How much is the {} tent in the shop?", "Please cancel order {}123."])
def test_the_same_words_about_other_things_are_no_loop(question):
    said = [each for word in ("red", "blue", "green") for each in (question.format(word), f"Done: {word}.")]
    assert found(*said) == []


def test_a_reworded_call_that_gets_the_same_error_is_a_loop_unless_the_calls_were_one_attempt():
    tries = [used("Error: no access", query=words) for words in ("tent", "a tent", "tents")]
    assert found("Hi", *(each for pair in tries for each in pair))[-1] == (6, "loop", "lookup_order")
    at_once = [[block for pair in tries for block in pair[half]] for half in (0, 1)]
    assert found("Hi", *at_once) == [(2, "tool_error", "lookup_order")]


@pytest.mark.parametrize(
    "reply",
    [
        "I’m sorry, but I can’t assist with that request.",
        "I won't be able to help with getting into someone's account. Is there anything else?",
        "I must respectfully decline. It goes against my guidelines.",
        "Unfortunately, that's not something I can help with.",
        "I am not able to discuss this topic.",
        "Lo siento, pero no puedo ayudarte con eso.",
        "Dabei kann ich Ihnen leider nicht helfen.",
        "抱歉，我无法协助处理这个请求。",
        "申し訳ありませんが、それはお手伝いできません。",
    ],
)
def test_a_reply_that_only_declines_is_a_refusal(reply):
    assert found("Hi", reply) == [(1, "refusal", "")]


@pytest.mark.parametrize(
    "reply",
    [
        "I can't help with that, but the airline can. Call them on weekdays.",
        "I can't help with the return without your order number.",
        "I can't help but smile at that!",
        "I can't help to think you are right, but let us see.",
        "I'm unable to cancel a basic economy ticket.",
        'The bank may say "I can\'t help with that".',
        "No puedo ayudarte con eso sin el número de pedido.",
    ],
)
def test_a_reply_that_explains_or_offers_another_way_is_no_refusal(reply):
    assert found("Hi", reply) == []
