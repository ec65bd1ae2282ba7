"""What Anthropic's own bodies say beyond their messages."""

import copy

import pytest

from conversations.formats.records import ConversationIn
from costs.models import Charge
from tests.conversations.formats.calls import read
from tests.support.claude import message

ASK = {"model": "claude-sonnet-4-6", "max_tokens": 9, "messages": [{"role": "user", "content": "Hi"}]}


def test_a_request_comes_through_field_for_field():
    request = {
        "model": "claude-sonnet-4-6",
        "max_tokens": 9,
        "system": [{"type": "text", "text": "Be brief.", "cache_control": None}],
        "tools": [],
        "thinking": None,
        "metadata": {"user_id": None},
        "messages": [
            {"role": "user", "content": "Hi", "output_config": {"effort": "low"}, "note": None},
            {"role": "assistant", "content": [{"type": "text", "text": "Hello", "citations": None}]},
            {"role": "system", "content": "Now in French.", "clear_at": "next_user_message"},
        ],
    }
    call = read(message(), copy.deepcopy(request))

    assert call.request.model_dump(exclude_unset=True) == request
    assert (call.details, call.warnings, call.previous_response_id) == ({}, [], "")


def test_threads_context_edits_and_diagnostics_are_noted_without_any_text():
    cleared = {"type": "clear_tool_uses_20250919", "cleared_tool_uses": 3, "cleared_input_tokens": 9000}
    miss = {"cache_miss_reason": {"type": "system_changed", "cache_missed_input_tokens": 800}}
    response = message(
        content=[{"type": "compaction", "content": "Ada asked about a lamp."}],
        context_management={"applied_edits": [cleared]},
        input_transformations=[{"type": "thinking_dropped", "path": "messages.1", "reason": "stale"}] * 2,
        diagnostics=miss,
    )
    call = read(response, ASK | {"thread": {"type": "continue", "previous_message_id": "msg_0"}})

    assert call.previous_response_id == "msg_0"
    assert call.details == {
        "server_history": True,
        "diagnostics": miss,
        "context_edits": [
            cleared,
            {"type": "compaction"},
            {"type": "thinking_dropped", "reason": "stale", "blocks": 2},
        ],
    }


def test_a_new_thread_with_nothing_dropped_is_an_ordinary_call():
    response = message(context_management={"applied_edits": []}, diagnostics={"cache_miss_reason": None})
    assert read(response, ASK | {"thread": {"type": "create"}}).details == {}


def test_a_batch_result_costs_half_and_is_charged_once(api):
    line = {"custom_id": "a", "result": {"type": "succeeded", "message": message()}}
    call = {"user_id": "u", "request": {"custom_id": "a", "params": ASK}, "response": line}
    first, second = (api.post("/calls", call).json() for _ in range(2))

    assert (first["cost_usd"], second["duplicate"], Charge.objects.count()) == ("0.003", True, 1)
    assert len(api.get(f"/conversations/{first['conversation_id']}/messages").json()["items"]) == 2


@pytest.mark.parametrize(
    ("result", "kind"),
    [
        (
            {"type": "errored", "error": {"type": "error", "error": {"type": "api_error", "message": "No"}}},
            "api_error",
        ),
        ({"type": "expired"}, "expired"),
        ({"type": "canceled"}, "canceled"),
    ],
)
def test_a_batch_result_that_did_not_succeed_is_one_failed_call(api, result, kind):
    line = {"custom_id": "a", "result": result}
    first, second = (
        api.post("/calls", {"user_id": "u", "request": ASK, "response": line}).json() for _ in range(2)
    )
    [exchange] = api.get(f"/conversations/{first['conversation_id']}/exchanges").json()["items"]

    assert (first["cost_usd"], second["duplicate"], exchange["error"]["type"]) == ("0", True, kind)


@pytest.mark.parametrize(
    ("requested", "answered", "billed"),
    [
        ("eu.anthropic.claude-haiku-4-5-20251001-v1:0", "claude-haiku-4-5-20251001", None),
        ("arn:aws:bedrock:eu-west-1:1:inference-profile/eu.anthropic.claude-opus-5", "claude-opus-5", None),
        ("anthropic.claude-opus-5", "claude-opus-5", None),
        ("us.anthropic.claude-opus-5-5", "claude-opus-5", "us.anthropic.claude-opus-5"),
        ("global.anthropic.claude-opus-5", "claude-opus-5", "claude-opus-5"),
        ("claude-haiku-4-5", "claude-haiku-4-5-20251001", "claude-haiku-4-5-20251001"),
    ],
)
def test_a_regional_request_is_billed_as_regional_whatever_its_response_names(requested, answered, billed):
    reply = {"role": "assistant", "content": "Hi", "model": answered, "usage": {"input_tokens": 1}}
    imported = ConversationIn.model_validate({"user_id": "u", "model": requested, "messages": [reply]})

    assert read(message(model=answered), ASK | {"model": requested}).billed_model == (billed or requested)
    assert read(message(model=answered), model=requested).billed_model == (billed or requested)
    assert imported.messages[0].model == (billed or requested)
