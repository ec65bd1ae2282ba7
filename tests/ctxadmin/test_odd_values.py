"""Schemathesis seldom gets a deep body past validation. Here each value of a good one is spoilt in turn."""

import json

import pytest
from django.db import transaction

from tests.support.chats import order_chat
from tests.support.claude import message

ODD = [None, "x" * 300, [None], {}, -1, 10**30]
TIME = "2026-01-05T10:00:00Z"
ODD_TIMES = ["0001-01-01T00:00:00+14:00", "9999-12-31T23:59:59-12:00", "2026-01-05"]
IMAGE = {"type": "image", "source": {"type": "base64", "media_type": "image/png", "data": "AAAA"}}
TOOL_USE = {"type": "tool_use", "id": "t1", "name": "find", "input": {"order": "48213"}}
TOOL_RESULT = {"type": "tool_result", "tool_use_id": "t1", "content": [{"type": "text", "text": "Sent"}]}
USAGE = {
    "input_tokens": 10,
    "output_tokens": 2,
    "cache_read_input_tokens": 5,
    "cache_creation": {"ephemeral_1h_input_tokens": 3},
    "server_tool_use": {"web_search_requests": 1},
    "service_tier": "standard",
}
REQUEST = {
    "model": "claude-sonnet-4-6",
    "system": [{"type": "text", "text": "Help."}],
    "tools": [{"name": "find"}],
    "messages": [
        {"role": "user", "content": [IMAGE]},
        {
            "role": "assistant",
            "content": [{"type": "thinking", "thinking": "Hm", "signature": "s"}, TOOL_USE],
        },
        {"role": "user", "content": [TOOL_RESULT]},
    ],
}
CALL = {"user_id": "odd", "session_id": "s", "app": "a", "created_at": TIME, "latency_ms": 5}
OPENAI = [
    {"role": "user", "content": [{"type": "image_url", "image_url": {"url": "data:image/png;base64,AAAA"}}]},
    {"role": "assistant", "tool_calls": [{"id": "c", "function": {"name": "find", "arguments": "{}"}}]},
    {"role": "tool", "tool_call_id": "c", "content": "Sent"},
    {"role": "assistant", "content": "Done", "created_at": TIME, "model": "m", "usage": {"input_tokens": 1}},
]
SETTINGS = {"strategy": "recall", "token_budget": 300, "max_turns": 2, "cache": True}
BODIES = {
    "POST /calls": {**CALL, "request": REQUEST, "response": message(usage=USAGE)},
    "POST /conversations": {"user_id": "odd", "title": "T", "metadata": {"a": 1}, "messages": OPENAI},
    "POST /conversations/{}/context": {**SETTINGS, "max_tokens": 9, "upto": 9, "message": "Which?"},
    "POST /conversations/{}/replay": {"candidates": [SETTINGS]},
    "POST /conversations/{}/summaries": {"summary": "Short."},
    "PUT /users/u/budget": {"daily_usd": "1", "thresholds": [80], "emails": ["a@example.com"], "block": True},
}


def spoilt(value):
    yield from ODD + (ODD_TIMES if value == TIME else [])
    if isinstance(value, dict):
        for key, item in value.items():
            yield {name: each for name, each in value.items() if name != key}
            yield from ({**value, key: odd} for odd in spoilt(item))
    elif isinstance(value, list):
        for index, item in enumerate(value):
            yield from ([*value[:index], odd, *value[index + 1 :]] for odd in spoilt(item))


@pytest.mark.parametrize("route", BODIES)
def test_an_odd_value_is_refused_with_a_reason_or_stored_so_that_it_can_be_used(api, route):
    method, path = route.format(order_chat(6).pk).split()
    api.raise_request_exception = False

    def crashes(body):
        with transaction.atomic():
            answers = [api.generic(method, path, json.dumps(body), "application/json")]
            said = answers[0].json()
            assert answers[0].status_code < 300 or (said["detail"] and body is not BODIES[route]), said
            if pk := said.get("conversation_id") or (path == "/conversations" and said.get("id")):
                answers.append(api.post(f"/conversations/{pk}/context", {}))
            transaction.set_rollback(True)
        return {repr(each.exc_info[1]): body for each in answers if each.exc_info}

    assert {
        cause: body
        for each in [BODIES[route], *spoilt(BODIES[route])]
        for cause, body in crashes(each).items()
    } == {}
