"""Each tracer's conventions, in cases that the recordings lack."""

import json
import random

import pytest
from opentelemetry.proto.collector.trace.v1.trace_service_pb2 import ExportTraceServiceRequest

from conversations.formats.otlp import reading, wire
from conversations.formats.otlp.receipts import Reason
from costs.usage import Usage
from tests.conversations.recording.otlp.spans import chat, under
from tests.conversations.recording.otlp.test_receiving import export, span
from tests.conversations.recording.otlp.test_recordings import RECORDINGS

MODEL = "claude-sonnet-4-6"
TOKENS = (100, 50, 2000, 400, 0)  # Input, output, read, written for 5 minutes and for an hour.
HOURLY = (100, 50, 2000, 0, 400)


def read(*spans):
    return reading.records_in(*wire.decode(export(*spans)))


def langfuse(**usage):
    return {
        "langfuse.observation.type": "generation",
        "langfuse.observation.model.name": MODEL,
        "langfuse.observation.usage_details": json.dumps(usage),
    }


def genai(**usage):
    return {"gen_ai.request.model": MODEL, **{f"gen_ai.usage.{name}": count for name, count in usage.items()}}


def vercel(operation, **attributes):
    return {
        "ai.operationId": operation,
        "ai.model.id": MODEL,
        "ai.model.provider": "anthropic.messages",
        **attributes,
    }


CACHE = {"cache_read_input_tokens": 2000, "cache_creation_input_tokens": 400}
CLAUDE_CODE = {
    "input_tokens": 100,
    "output_tokens": 50,
    "cache_read_tokens": 2000,
    "cache_creation_tokens": 400,
}


@pytest.mark.parametrize(
    ("one", "tokens"),
    [
        (span(langfuse(input=3000, output=50, **CACHE)), (3000, *TOKENS[1:])),
        (
            span(
                langfuse(
                    input=100, output=30, output_reasoning=20, input_cache_read=2000, input_cache_creation=400
                )
            ),
            TOKENS,
        ),
        (
            span(
                langfuse(
                    input=0,
                    output=50,
                    total=2550,
                    input_cache_read=2000,
                    input_cache_creation=400,
                    input_ephemeral_1h_input_tokens=400,
                )
            ),
            HOURLY,
        ),
        (
            span(
                langfuse(
                    prompt_tokens=2100, completion_tokens=50, prompt_tokens_details={"cached_tokens": 2000}
                )
            ),
            (100, 50, 2000, 0, 0),
        ),
        (span(genai(prompt_tokens=2500, completion_tokens=50, **CACHE)), TOKENS),
        (span(genai(input_tokens=3000, output_tokens=50, total_tokens=5450, **CACHE)), (3000, *TOKENS[1:])),
        (
            span(
                vercel(
                    "ai.generateText.doGenerate",
                    **{"ai.usage.promptTokens": 3000, "ai.usage.completionTokens": 50},
                    **{"ai.response.providerMetadata": '{"anthropic": {"cacheReadInputTokens": 2000}}'},
                )
            ),
            (3000, 50, 2000, 0, 0),
        ),
        (span(vercel("ai.embed.doEmbed", **{"ai.usage.tokens": 7})), (7, 0, 0, 0, 0)),
        (span({**CLAUDE_CODE, "model": MODEL, "cache_ttl": "1h"}, name="claude_code.llm_request"), HOURLY),
    ],
)
def test_cached_tokens_are_counted_once_by_each_senders_rule(one, tokens):
    [call], _ = read(one)
    assert Usage.read(call.billed_usage).tokens() == tokens


def test_an_answer_from_litellms_cache_costs_nothing():
    hit = chat(**{"litellm.call_id": "c", "gen_ai.response.id": "chatcmpl-1"})
    hit["attributes"].append({"key": "litellm.cache_hit", "value": {"boolValue": True}})
    [call], _ = read(hit)

    assert (sum(Usage.read(call.billed_usage).tokens()), call.response.id) == (0, "")


def test_the_older_flat_form_has_messages_and_tool_calls():
    flat = {
        "prompt.0.role": "system",
        "prompt.0.content": "Be brief.",
        "prompt.1.role": "user",
        "prompt.1.content": '[{"type": "text", "text": "Where?"}]',
        "prompt.2.role": "assistant",
        **{
            f"prompt.2.tool_calls.0.{name}": value
            for name, value in [("id", "c1"), ("name", "track"), ("arguments", "{}")]
        },
        "prompt.3.role": "tool",
        "prompt.3.tool_call_id": "c1",
        "prompt.3.content": '[{"town": "Leeds"}]',
        "completion.0.role": "thinking",
        "completion.0.content": "Hm.",
        "completion.1.role": "assistant",
        "completion.1.content": "In Leeds.",
    }
    [call], _ = read(chat(**{f"gen_ai.{name}": value for name, value in flat.items()}))

    assert (call.request.system, call.response.content) == ("Be brief.", "In Leeds.")
    assert [each.content for each in call.request.messages] == [
        "Where?",
        [{"type": "tool_use", "id": "c1", "name": "track", "input": {}}],
        [{"type": "tool_result", "tool_use_id": "c1", "content": '[{"town": "Leeds"}]'}],
    ]


@pytest.mark.parametrize("part", [{"type": "text"}, {"type": "text", "content": "[REDACTED]"}])
def test_hidden_content_is_no_message(part):
    [call], receipt = read(chat(**{"gen_ai.input.messages": json.dumps([{"role": "user", "parts": [part]}])}))

    assert (call.request, receipt.apps["shop"].reasons[Reason.NO_MESSAGES]) == (None, 1)


@pytest.mark.parametrize("kind", ["prompt", "retriever", "chain"])
def test_langsmiths_other_runs_are_no_calls_whatever_operation_they_name(kind):
    calls, receipt = read(chat(**{"langsmith.span.kind": kind}))

    assert (calls, receipt.apps["shop"].ordinary, receipt.rejected) == ([], 1, [])


def test_a_session_around_a_run_outranks_the_id_that_pydantic_ai_made_up():
    turn = span({"session.id": "s"})
    made_up = {"gen_ai.agent.call.id": "1", "gen_ai.conversation.id": "2"}
    calls, _ = read(under(turn, chat(**made_up)), turn, chat(**made_up))

    assert [call.session_id for call in calls] == ["s", "2"]


@pytest.mark.parametrize(
    "attributes",
    [{"mlflow.chat.tokenUsage": "{}"}, {"my.input_tokens": 5}, {"my.model": MODEL, "my.prompt": "Hi"}],
)
def test_what_looks_like_a_call_in_an_unknown_convention_is_rejected_by_name(attributes):
    _, receipt = read(span(attributes), span({"http.route": "/", "app.model": MODEL}))

    app = receipt.apps["shop"]
    assert (app.spans, app.ordinary, app.reasons) == (2, 1, {Reason.UNKNOWN_CONVENTION: 1})
    assert (app.attributes[Reason.UNKNOWN_CONVENTION], len(receipt.rejected)) == (set(attributes), 1)


def test_a_strange_span_around_a_known_call_is_no_loss():
    wrapper = span({"my.input_tokens": 1000})
    calls, receipt = read(under(wrapper, chat()), wrapper)

    assert (len(calls), receipt.rejected) == (1, [])


ROUNDS = 10
ODD = [None, True, -1, 1.5, "", "x", [], {}, [None], [[]], [{}], {"type": []}, [{"type": {}, "role": []}]]


def damaged(value, rng):
    """The same JSON with one value replaced, at any depth."""
    if value and isinstance(value, dict | list) and rng.random() < 0.85:
        key = rng.choice(list(value) if isinstance(value, dict) else range(len(value)))
        value[key] = damaged(value[key], rng)
        return value
    return rng.choice(ODD)


@pytest.mark.parametrize(
    "path",
    sorted(RECORDINGS.glob("*.pb")),
    ids=lambda path: path.stem,
)
def test_a_damaged_attribute_never_fails_the_export(path):
    rng = random.Random(path.stem)
    for _ in range(ROUNDS):
        request = ExportTraceServiceRequest.FromString(path.read_bytes())
        for one in (
            each for group in request.resource_spans for scope in group.scope_spans for each in scope.spans
        ):
            for pair in one.attributes:
                if (text := pair.value.string_value).startswith(('{"', '[{"')) and rng.random() < 0.5:
                    pair.value.string_value = json.dumps(damaged(json.loads(text), rng))
                elif rng.random() < 0.03:
                    pair.value.array_value.values.add(int_value=1)
        spans, _ = wire.decode(request.SerializeToString(), wire.PROTOBUF)
        _, receipt = reading.records_in(spans)

        assert sum(app.spans for app in receipt.apps.values()) == len(spans)
