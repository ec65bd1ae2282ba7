"""Other providers' bodies, read into Anthropic's form."""

import copy
from contextlib import suppress

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from pydantic import ValidationError

from conversations.context import text_of
from conversations.formats.providers import convert_usage
from conversations.formats.records import MessageIn
from conversations.recording.digests import of_message
from tests.conversations.formats import bodies
from tests.conversations.formats.calls import cost, read

CALLS = bodies.second_calls()
# 400 tokens of input, 600 read from the cache and 200 of output, at each model's rates.
COSTS = {"chat": "0.002575", "responses": "0.002575", "gemini": "0.00249", "converse": "0.004818"}
PROVIDERS = {"chat": "openai", "responses": "openai", "gemini": "google", "converse": "bedrock"}
every_format = pytest.mark.parametrize("name", CALLS)


def kinds(content):
    return [block["type"] for block in content]


@every_format
def test_a_request_is_read_into_anthropics_form(name):
    request = read(CALLS[name][1], CALLS[name][0]).request
    asked, replied, answered = request.messages

    assert (text_of(request.system), request.max_tokens) == ("Be brief.", 500)
    assert request.tools == [{"name": "find", "input_schema": bodies.SCHEMA}]
    assert [asked.role, replied.role, answered.role] == ["user", "assistant", "user"]
    assert asked.content == [
        {"type": "text", "text": "Where is it?"},
        {"type": "image", "source": {"type": "base64", "media_type": "image/png", "data": bodies.PNG}},
    ]
    assert (replied.content[-1]["input"], replied.model_extra) == (bodies.ARGUMENTS, {})
    assert answered.content[0]["tool_use_id"] == replied.content[-1]["id"]
    assert text_of(answered.content) == '{"status": "Shipped"}'


@every_format
def test_a_reply_has_the_same_digest_when_it_comes_back(name):
    call = read(CALLS[name][1], CALLS[name][0])

    assert kinds(call.response.content) == ["thinking", "text", "tool_use"][name == "chat" :]
    assert call.response.stop_reason == "tool_use"
    assert of_message("assistant", call.response.content) == of_message(
        *dict(call.request.messages[1]).values()
    )


@every_format
def test_cached_and_reasoning_tokens_are_counted_once_with_or_without_the_request(name):
    request, response = CALLS[name]
    alone = read(response, model=request.get("modelId"))

    assert cost(read(response, request)) == cost(alone) == COSTS[name]
    assert (alone.details, alone.warnings) == ({"provider": PROVIDERS[name]}, [])
    assert convert_usage(alone.billed_usage) == alone.billed_usage  # As when an export is imported.


@every_format
def test_a_tool_loop_becomes_one_conversation_and_each_call_is_charged_once(api, name):
    request, response = CALLS[name]
    first = getattr(bodies, f"{name}_request")()
    again = {**response, "id": "2", "responseId": "2", "ResponseMetadata": {"RequestId": "2"}}
    whose = {"user_id": "u", "session_id": "s", "created_at": "2026-12-22T12:00:00Z"}
    answers = [
        api.post("/calls", {**whose, "request": sent, "response": received}).json()
        for sent, received in [(first, response), (request, again), (request, again)]
    ]

    assert [(each["cost_usd"], each["duplicate"]) for each in answers] == [
        (COSTS[name], is_repeat) for is_repeat in (False, False, True)
    ]
    messages = api.get(f"/conversations/{answers[0]['conversation_id']}/messages").json()["items"]
    assert [message["role"] for message in messages] == ["user", "assistant"] * 2


@pytest.mark.parametrize(
    "usage",
    [
        *(response.get("usage") or response["usageMetadata"] for _, response in CALLS.values()),
        {"input_tokens": 1000, "output_tokens": 200, "input_token_details": {"cache_read": 600}},
        # xAI leaves reasoning out of the completion's figure.
        bodies.chat_response()["usage"] | {"completion_tokens": 50},
    ],
)
def test_an_imported_message_may_carry_any_providers_usage(usage):
    found = MessageIn.model_validate({"role": "assistant", "content": "Hi", "usage": usage}).usage
    assert (found["input_tokens"], found["cache_read_input_tokens"], found["output_tokens"]) == (
        400,
        600,
        200,
    )


def test_embeddings_are_charged_and_have_no_messages():
    request = {"model": "text-embedding-3-small", "input": [[1, 2, 3]]}
    call = read(bodies.embeddings_response(), request, key="k")

    assert (call.is_embedding, cost(call), call.request.messages, call.warnings) == (True, "0.0001", [], [])
    assert read(request=request, error="Timed out").is_embedding


@pytest.mark.parametrize("response", [bodies.converse_response(), bodies.gemini_response(modelVersion=None)])
def test_a_call_that_names_no_model_is_refused_with_the_cure(response):
    with pytest.raises(ValidationError, match="add `model` to the call"):
        read(response)


def test_a_converse_response_with_no_id_is_kept_with_a_warning():
    response = bodies.converse_response(ResponseMetadata=None)
    [warning] = read(response, bodies.converse_request()).warnings

    assert "`key`" in warning
    assert read(response, bodies.converse_request(), key="k").warnings == []


def test_converse_gives_its_latency_its_cache_lifetimes_and_the_model_that_a_router_chose():
    usage = {"inputTokens": 0, "outputTokens": 0, "cacheWriteInputTokens": 3000}
    usage["cacheDetails"] = [{"ttl": "1h", "inputTokens": 1000}, {"ttl": "5m", "inputTokens": 2000}]
    chosen = "arn:aws:bedrock:us-east-1:1:inference-profile/global.anthropic.claude-sonnet-4-6"
    response = bodies.converse_response(usage=usage, trace={"promptRouter": {"invokedModelId": chosen}})
    call = read(response, bodies.converse_request())

    assert (call.latency_ms, cost(call)) == (812, "0.0135")
    assert call.request.system[0]["cache_control"] == {"type": "ephemeral"}


def choice(reason, **message):
    return bodies.chat_response(
        choices=[{"finish_reason": reason, "message": {"role": "assistant", **message}}]
    )


@pytest.mark.parametrize(
    ("response", "reason"),
    [
        (choice("stop", content="Hi"), "end_turn"),
        (choice("length", content="H"), "max_tokens"),
        (choice("stop", content=None, refusal="No."), "refusal"),
        (bodies.responses_response(incomplete_details={"reason": "max_output_tokens"}), "max_tokens"),
        (bodies.gemini_response(candidate={"finishReason": "MAX_TOKENS"}), "max_tokens"),
        (bodies.gemini_response(candidate={"finishReason": "SAFETY", "content": None}), "refusal"),
        (bodies.gemini_response(candidates=None, promptFeedback={"blockReason": "SAFETY"}), "refusal"),
        (bodies.converse_response(stopReason="guardrail_intervened"), "refusal"),
    ],
)
def test_stop_reasons_get_anthropics_names(response, reason):
    assert read(response, model="m").response.stop_reason == reason


@pytest.mark.parametrize(
    ("message", "sent_back"),
    [
        ({"content": None, "refusal": "No."}, {"content": [{"type": "refusal", "refusal": "No."}]}),
        ({"content": "Hi", "reasoning_content": "Greet."}, {"content": "Hi"}),
        (
            {"content": None, "audio": {"id": "a1", "transcript": "Hi", "data": "AAAA"}},
            {"audio": {"id": "a1"}},
        ),
        (
            {"tool_calls": [{"id": "c", "type": "custom", "custom": {"name": "sql", "input": "SELECT 1"}}]},
            None,
        ),
    ],
)
def test_unusual_chat_replies_are_kept_and_known_again(message, sent_back):
    call = read(
        choice("stop", **message), bodies.chat_request({"role": "assistant", **(sent_back or message)})
    )

    assert any(word in text_of(call.response.content) for word in ("No.", "Hi", "SELECT 1"))
    assert of_message("", call.response.content) == of_message("", call.request.messages[-1].content)


def test_hosted_tools_stay_in_the_reply_and_the_applications_tools_get_results():
    hosted = {"type": "shell_call", "id": "1", "call_id": "h", "environment": {"container_id": "cntr"}}
    click = {"type": "computer_call", "id": "2", "call_id": "c", "action": {"type": "click", "x": 1, "y": 2}}
    response = bodies.responses_response(
        output=[hosted, {"type": "shell_call_output", "call_id": "h", "output": [{"stdout": "ok"}]}, click]
    )
    screenshot = {"type": "computer_screenshot", "image_url": f"data:image/png;base64,{bodies.PNG}"}
    result = {"type": "computer_call_output", "call_id": "c", "output": screenshot}
    call = read(response, bodies.responses_request(*response["output"], result))
    _, replied, answered = call.request.messages

    assert replied.content == call.response.content
    assert (replied.content[-1]["name"], kinds(answered.content[0]["content"])) == ("computer", ["image"])


@pytest.mark.parametrize(
    ("body", "status", "kind"),
    [
        (
            {"error": {"message": "Slow.", "type": "tokens", "param": None, "code": "rate_limit"}},
            None,
            "tokens",
        ),
        ({"error": {"message": "Slow.", "type": None, "code": "429"}}, 429, "error"),
        (
            {"error": {"code": 429, "message": "Slow.", "status": "RESOURCE_EXHAUSTED"}},
            429,
            "RESOURCE_EXHAUSTED",
        ),
        (
            {
                "Error": {"Code": "ThrottlingException", "Message": "Slow."},
                "ResponseMetadata": {"HTTPStatusCode": 429},
            },
            429,
            "ThrottlingException",
        ),
        ({"error": {"message": "Slow.", "code": 1302}}, None, "error"),
        ({"message": "Slow."}, None, "error"),
        (
            {"type": "error", "error": {"type": "rate_limit_error", "message": "Slow."}},
            None,
            "rate_limit_error",
        ),
    ],
)
@pytest.mark.parametrize("field", ["error", "response"])
def test_an_error_body_is_a_failed_call(field, body, status, kind):
    call = read(**{field: body})
    assert (call.response, dict(call.error)) == (None, {"status": status, "type": kind, "message": "Slow."})


def test_a_failed_response_is_an_error_and_an_unfinished_one_is_refused():
    failed = bodies.responses_response(
        status="failed", usage=None, error={"code": "server_error", "message": "No"}
    )
    call = read(failed)

    assert (call.response, call.error.type, call.key) == (None, "server_error", "resp_1")
    with pytest.raises(ValidationError, match="Send it once it ends"):
        read(bodies.responses_response(status="queued", usage=None))
    with pytest.raises(ValidationError, match="include_usage"):
        read(bodies.chat_response(usage=None))


def test_what_cannot_be_kept_is_reported():
    history = [{"role": "user", "parts": [{"function_response": {"name": "find", "response": {}}}]}]
    [several] = read(bodies.chat_response(choices=bodies.chat_response()["choices"] * 3)).warnings
    [automatic] = read(bodies.gemini_response(automatic_function_calling_history=history)).warnings

    assert "3 answers" in several
    assert "automatic_function_calling" in automatic


def test_history_that_openai_holds_and_its_cache_diagnosis_are_noted():
    miss = {"type": "cache_miss", "reason": "input_changed", "cache_missed_tokens": 900}
    response = bodies.responses_response(prompt_cache_diagnostics=miss)
    call = read(response, {"model": "gpt-5", "input": "And then?", "previous_response_id": "resp_0"})

    assert call.previous_response_id == "resp_0"
    assert read(bodies.responses_response(previous_response_id="resp_0")).previous_response_id == "resp_0"
    assert call.details == {
        "provider": "openai",
        "server_history": True,
        "diagnostics": {"cache_miss_reason": {"type": "messages_changed", "cache_missed_input_tokens": 900}},
    }


def places(value):
    items = value.items() if isinstance(value, dict) else enumerate(value) if isinstance(value, list) else []
    for key, inner in items:
        yield value, key
        yield from places(inner)


@every_format
@settings(max_examples=150)
@given(data=st.data())
def test_a_wrong_value_anywhere_is_read_or_refused(name, data):
    request, response = damaged = copy.deepcopy(list(CALLS[name]))
    found = list(places(damaged))[1:]
    parent, key = found[data.draw(st.integers(0, len(found) - 1))]
    parent[key] = data.draw(
        st.sampled_from([None, True, -1, 1.5, "", "x", [], [1], [[]], [{}], {}, {"a": []}])
    )

    with suppress(ValidationError):
        call = read(response, request)
        assert call.details["provider"]
        assert call.response is None or call.billed_usage
