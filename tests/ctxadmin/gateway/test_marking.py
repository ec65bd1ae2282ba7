from copy import deepcopy

import pytest
from hypothesis import given
from hypothesis import strategies as st

from ctxadmin.gateway import marking, reuse, splicing
from ctxadmin.gateway.marking import Reusable
from tests.support.validity import faults

SHORT, LONG = {"type": "ephemeral"}, {"type": "ephemeral", "ttl": "1h"}
TOOL = {"name": "find", "input_schema": {"type": "object", "properties": {"cache_control": {}}}}


def text(words, marker=None):
    return {"type": "text", "text": words} | ({"cache_control": marker} if marker else {})


def user(content):
    return {"role": "user", "content": content}


def assistant(content):
    return {"role": "assistant", "content": content}


def request(*messages, **fields):
    return {"model": "claude-sonnet-4-6", "max_tokens": 50, **fields, "messages": [*messages] or [user("Hi")]}


def marked(request):
    return marking.with_markers(request, Reusable())


def test_the_prompt_and_the_last_user_message_are_marked_and_nothing_else_changes():
    own = request(user("Hi"), assistant("Hello"), user("Bye"), assistant("{"), system="Be kind.", novel=[1])
    before = deepcopy(own)
    assert marked(own) == own | {
        "system": [text("Be kind.", SHORT)],
        "messages": [user("Hi"), assistant("Hello"), user([text("Bye", SHORT)]), assistant("{")],
    }
    assert own == before


def test_without_a_prompt_the_last_tool_that_is_loaded_is_marked():
    deferred = TOOL | {"name": "rare", "defer_loading": True}
    assert marked(request(tools=[TOOL, deferred]))["tools"] == [TOOL | {"cache_control": SHORT}, deferred]


def test_after_a_turn_of_many_blocks_the_end_of_the_last_request_is_marked_too():
    calls = [{"type": "tool_use", "id": f"t{n}", "name": "find", "input": {}} for n in range(12)]
    results = [{"type": "tool_result", "tool_use_id": call["id"], "content": "ok"} for call in calls]
    sent = marked(request(user("Go"), assistant(calls), user(results), system="Be kind."))
    assert sent["messages"][0] == user([text("Go", SHORT)])
    assert faults(sent) == []


@pytest.mark.parametrize(
    "own",
    [
        request(cache_control=SHORT),
        request(system=[text("Be kind.", SHORT)]),
        request(tools=[TOOL | {"cache_control": SHORT}]),
        request(user([{"type": "tool_result", "tool_use_id": "t", "content": [text("ok", SHORT)]}])),
    ],
)
def test_a_marker_is_found_wherever_a_bot_can_put_one(own):
    assert marking.has_markers(own)


def test_a_null_and_a_field_of_that_name_are_no_markers():
    assert not marking.has_markers(request(user([text("Hi") | {"cache_control": None}]), tools=[TOOL]))


KEYS = st.sampled_from(["role", "content", "type", "text", "cache_control"])
ANYTHING = st.recursive(
    st.sampled_from([None, 1, "", "user", "text", "thinking"]),
    lambda inner: st.lists(inner, max_size=3) | st.dictionaries(KEYS, inner, max_size=3),
)


@given(st.fixed_dictionaries(dict.fromkeys(["system", "tools", "messages", "model"], ANYTHING)))
def test_a_malformed_request_is_left_for_the_api_to_judge(own):
    before = deepcopy(own)
    if not marking.has_markers(own):
        marking.with_markers(own, reuse.Reuse().reusable("s", own))
    splicing.holds_bound_thinking(own)
    assert own == before


def built(prompt, marker):
    return {
        "system": [text(prompt, marker), text("A record", marker)],
        "messages": [user([text("Hi", marker)])],
    }


def test_a_record_follows_the_bots_own_prompt_blocks():
    own = request(user("Old"), system=[text("One"), text("Two")], stop_sequences=["x"], tools=[TOOL])
    assert splicing.splice(own, built("One\nTwo", SHORT)) == own | {
        "system": [text("One"), text("Two", SHORT), text("A record", SHORT)],
        "messages": [user([text("Hi", SHORT)])],
    }
    uncached = {"system": "One\nTwo\n\nA record", "messages": [user("Hi")]}
    assert splicing.splice(own, uncached)["system"] == [text("One"), text("Two"), text("A record")]


@pytest.mark.parametrize("ours", [SHORT, LONG])
@pytest.mark.parametrize(
    "theirs", [[SHORT], [LONG], [LONG, SHORT], [SHORT, None], [LONG] * 3, [SHORT] * 3 + [None], [SHORT] * 4]
)
def test_the_bots_own_markers_stay_and_ours_fit_around_them(theirs, ours):
    system = [text("P", marker) for marker in theirs]
    sent = splicing.splice(request(system=system), built("\n".join("P" * len(theirs)), ours))
    assert faults(sent) == []
    assert all(block in sent["system"] for block in system if "cache_control" in block)
    assert ("cache_control" in sent["messages"][0]["content"][0]) == (len(list(filter(None, theirs))) < 4)


def test_ours_last_as_long_as_a_marker_on_the_whole_request():
    sent = splicing.splice(request(system="P", cache_control=LONG), built("P", SHORT))
    assert [block["cache_control"] for block in sent["system"]] == [LONG, LONG]
