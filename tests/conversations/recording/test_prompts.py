"""Prompts and tools are stored once, and every request still reads back exactly."""

import json
from datetime import timedelta

import pytest
import time_machine
from django.utils import timezone
from hypothesis import given
from hypothesis import strategies as st

from conversations.deletion import delete_conversations
from conversations.models import Agent, Conversation, Exchange, Fragment, PromptPart
from conversations.models.prompts import PartTexts
from conversations.recording import prompts
from tests.conversations.recording.bots import Chat, call
from tests.support.stored import tables_holding

RULES = [f"Rule {n}: treat case {n * 7919} with care, as the sample handbook says." for n in range(200)]
TOOLS = [
    {"name": f"tool_{n}", "description": RULES[n], "input_schema": {"type": "object"}} for n in range(20)
]
MARKER = {"cache_control": {"type": "ephemeral"}}
USE = {"type": "tool_use", "id": "t", "name": "find", "input": {"b": 1, "a": 2}}


def prompted(number, separator="\n", rules=RULES):
    lines = [*rules[:90], f"It is 09:{number:02}, and you serve guest{number}q", *rules[90:]]
    sent = call(["Hi"], "Hello.", system=separator.join(lines), user_id=f"u{number}")
    sent["request"]["tools"] = TOOLS
    return sent


def stored_bytes():
    own = [
        *Exchange.objects.values_list("prompt"),
        *Conversation.objects.values_list("prompt", "own_system_prompt"),
    ]
    return len(json.dumps(own)) + sum(len(part.text) for part in PromptPart.objects.all())


@pytest.mark.parametrize("separator", ["\n", " "], ids=["lines", "one line"])
def test_a_call_adds_little_more_than_what_differs_in_its_prompt(api, separator):
    calls = [prompted(number, separator) for number in range(6)]
    Chat(api, *calls[:2])
    before = stored_bytes()
    chat = Chat(api, *calls[2:])

    assert stored_bytes() - before < 4 * 1000
    assert chat.request(0) == calls[-1]["request"]
    assert api.get(f"/conversations/{chat.id}").json()["system_prompt"] == calls[-1]["request"]["system"]


def test_a_new_version_of_a_prompt_is_shared_too(api):
    revised = [*RULES[:60], *(rule.upper() for rule in RULES[60:120]), *RULES[120:]]
    Chat(api, prompted(0))
    with time_machine.travel(timezone.now() + timedelta(hours=1)):
        Chat(api, prompted(1, rules=revised), prompted(2, rules=revised))
        before = stored_bytes()
        Chat(api, prompted(3, rules=revised))

    assert stored_bytes() - before < 1000


@pytest.mark.parametrize("erased", [0, 1])
def test_text_that_only_a_deleted_users_calls_held_goes_with_them(api, erased):
    calls = [prompted(number) for number in range(3)]
    chats = [Chat(api, each) for each in calls]

    delete_conversations(Conversation.objects.filter(user_id=f"u{erased}"))
    assert tables_holding(f"guest{erased}q") == set()
    assert chats[2].request(0) == calls[2]["request"]

    delete_conversations(Conversation.objects.all())
    assert tables_holding("sample handbook") == set()
    assert not Agent.objects.exclude(word_pairs=b"", segments=b"").exists()


JSON = st.recursive(
    st.none()
    | st.integers()
    | st.text(st.characters(codec="utf-8") | st.sampled_from('.\n \\"'), max_size=600),
    lambda inner: st.lists(inner, max_size=3) | st.dictionaries(st.sampled_from("abc"), inner),
    max_leaves=6,
)


@given(JSON, JSON)
def test_the_pieces_of_any_value_join_up_to_it(shared, own):
    earlier = memoryview(prompts.segment_hashes({"system": [shared, "订" * 500, shared]})).cast("I")
    head = {"system": [shared, own, "订" * 500, shared], "top_k": own}
    split = prompts.split(head, set(earlier))

    assert PartTexts(split.parts).join(split.pieces) == head


def test_each_request_has_its_own_cache_markers_and_forms(api):
    def marked(text):
        return [{"type": "text", "text": text, **MARKER}]

    thinking = {"type": "thinking", "thinking": "Look.", "signature": "abc"}
    result = [{"type": "tool_result", "tool_use_id": "t", "content": "Leeds"}]
    calls = [
        call([marked("One")], "1"),
        call(["One", "1", marked("Two")], [thinking, USE | {"caller": {"type": "direct"}}]),
        call([[{"type": "text", "text": "One"}], marked("1"), "Two\n", [USE], [result[0] | MARKER]], "3"),
        call(["One", "1", "Two", [USE], result, "3", "Four"], "4"),
    ]
    calls[3]["request"]["messages"][0]["name"] = "kim"
    chat = Chat(api, *calls)

    assert [chat.request(number) for number in range(4)] == [each["request"] for each in calls]
    assert Fragment.objects.count() == 3
