from decimal import Decimal

import pytest

from conversations.analysis import token_reports
from conversations.models import Exchange
from tests.support.cache_bots import MARKER, MODEL, PROMPT, TOOLS, Bot, made_up_chats, record

pytestmark = pytest.mark.django_db

WORDS = "word " * 1000  # About as many tokens.
THINKING = {"type": "thinking", "thinking": WORDS, "signature": "sample"}
USE = {"type": "tool_use", "id": "t1", "name": "find_booking", "input": {}}


def parts_of(messages, usage, reply="Done.", **request):
    response = {"id": "msg_1", "model": MODEL, "content": reply, "usage": {"output_tokens": 10, **usage}}
    record(
        [{"user_id": "u", "request": {"model": MODEL, "messages": messages, **request}, "response": response}]
    )
    call = Exchange.objects.get()
    parts, _ = token_reports.of_call(call.pk)
    assert sum(each.nanos for each in parts) == call.charge.cost_nanos
    assert sum(each.tokens for each in parts) == call.charge.prompt_tokens + call.charge.output_tokens
    return {each.part: each for each in parts}


def test_a_prompt_is_split_among_its_parts_by_their_sizes():
    document = {"type": "document", "source": {"type": "text", "media_type": "text/plain", "data": WORDS * 3}}
    messages = [
        {"role": "user", "content": [document, {"type": "text", "text": WORDS}]},
        {"role": "assistant", "content": [THINKING, USE]},
        {"role": "user", "content": [{"type": "tool_result", "tool_use_id": "t1", "content": WORDS * 4}]},
    ]
    parts = parts_of(messages, {"input_tokens": 12_100}, system=WORDS * 2)

    thousands = {name: round(each.tokens / 1100, 1) for name, each in parts.items()}
    assert thousands == {
        "system": 2,
        "history": 1,
        "tool_results": 4,
        "attachments": 3,
        "thinking": 1,
        "reply": 0,
    }


def test_a_part_that_was_read_from_the_cache_is_priced_as_a_read():
    system = [{"type": "text", "text": WORDS * 2, **MARKER}]
    usage = {"input_tokens": 2000, "cache_read_input_tokens": 2000}
    parts = parts_of([{"role": "user", "content": WORDS * 2}], usage, system=system)
    assert parts["history"].nanos == pytest.approx(10 * parts["system"].nanos, rel=0.02)


def test_earlier_thinking_that_the_bill_has_no_room_for_is_not_counted():
    messages = [
        {"role": "user", "content": WORDS},
        {"role": "assistant", "content": [THINKING, {"type": "text", "text": "Yes."}]},
        {"role": "user", "content": "And then?"},
    ]
    assert "thinking" not in parts_of(messages, {"input_tokens": 1120})


@pytest.mark.parametrize("details", [{"output_tokens_details": {"thinking_tokens": 2995}}, {}])
def test_a_replys_thinking_is_what_the_api_says_or_else_what_its_text_leaves(details):
    reply = [{**THINKING, "thinking": "A summary."}, {"type": "text", "text": "Yes, it is."}]
    parts = parts_of(
        [{"role": "user", "content": "Is it?"}], {"input_tokens": 9, "output_tokens": 3000, **details}, reply
    )
    assert parts["reply_thinking"].tokens == pytest.approx(2995, abs=5)


def test_what_a_servers_search_added_is_not_put_down_to_the_request():
    usage = {"input_tokens": 30_000, "server_tool_use": {"web_search_requests": 2}}
    parts = parts_of([{"role": "user", "content": "What is new?"}], usage, system=PROMPT)
    assert parts["unseen"].tokens > 27_000
    assert parts["searches"].nanos == 20_000_000


def test_an_apps_parts_add_up_to_its_spend_and_its_unused_tools_are_named(api):
    chats = made_up_chats(7, turns=(3, 3))
    chats[0][-1]["content"] = [USE]
    chats[1][1:1] = [  # A call that was not recorded used this one.
        {"role": "assistant", "content": [{**USE, "name": "add_bag"}]},
        {"role": "user", "content": [{"type": "tool_result", "tool_use_id": "t1", "content": "Added."}]},
    ]
    record(
        [call for call in Bot("bot").calls(chats) if call["response"]["content"][0].get("name") != "add_bag"]
    )

    answer = api.get("/spend/tokens?app=bot").json()

    costs = {each["part"]: Decimal(each["cost_usd"]) for each in answer["parts"]}
    assert sum(costs.values()) == Decimal(api.get("/spend").json()["total_usd"])
    unused = {each["name"] for each in answer["tools"] if each["never_used"]}
    assert unused == {tool["name"] for tool in TOOLS} - {"find_booking", "add_bag"}
    assert 0 < sum(Decimal(each["cost_usd"]) for each in answer["tools"]) < costs["tools"]


def test_a_few_calls_do_not_show_that_a_tool_is_never_used(api):
    record(Bot("bot").calls(made_up_chats(1)))
    assert [each["never_used"] for each in api.get("/spend/tokens").json()["tools"]] == [False] * len(TOOLS)
