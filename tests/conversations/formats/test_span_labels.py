"""A traced call's agent, tags and timing, and embeddings."""

import json
from collections import Counter
from itertools import pairwise
from pathlib import Path

import pytest

from conversations.formats.otlp import reading, wire
from costs.models import Charge
from tests.conversations.formats import bodies
from tests.conversations.formats.calls import cost
from tests.conversations.recording.otlp.test_receiving import PROTOBUF, export, llm, span

MIXED_BOT = Path(__file__).parents[2] / "fixtures" / "traces" / "multi-otel.pb"


def calls_under(*ancestors, call=None):
    """The calls in one trace, where each of `ancestors` is a span's attributes, the outermost first."""
    spans = [*map(span, ancestors), call or llm()]
    for parent, child in pairwise(spans):
        child |= {"traceId": parent["traceId"], "parentSpanId": parent["spanId"]}
    decoded, _ = wire.decode(json.dumps(export(*spans)).encode(), wire.JSON)
    return reading.records_in(decoded)[0]


def agent(name):
    return {"gen_ai.operation.name": "invoke_agent", "gen_ai.agent.name": name}


TOOL = {"gen_ai.operation.name": "execute_tool", "gen_ai.tool.name": "ask_expert"}


@pytest.mark.parametrize(
    ("ancestors", "label", "name"),
    [
        ([], "", ""),
        ([agent("support")], "", "support"),
        ([agent("support"), agent("support")], "", "support"),
        ([agent("support"), agent("refunds")], "refunds", "refunds"),
        ([agent("support"), TOOL, agent("refunds"), {}], "refunds", "refunds"),
        ([TOOL, agent("refunds")], "refunds", "refunds"),  # The outer agent ends in a later batch.
        ([agent("support"), TOOL], "ask_expert", "ask_expert"),
        ([agent("support"), TOOL, {"gen_ai.agent.name": "refunds"}], "refunds", "refunds"),
        ([{"ctxadmin.agent": "main"}, TOOL, agent("refunds")], "refunds", "refunds"),
        ([{"ctxadmin.agent": "main"}, agent("triage"), agent("refunds")], "main", "refunds"),
        (
            [{"openinference.span.kind": "AGENT"}, {"openinference.span.kind": "AGENT", "agent.name": "a"}],
            "",
            "a",
        ),
        (
            [{"traceloop.span.kind": kind, "traceloop.entity.name": kind[0]} for kind in ("tool", "agent")],
            "a",
            "a",
        ),
    ],
)
def test_an_agent_inside_another_is_a_side_agent(ancestors, label, name):
    [call] = calls_under(*ancestors)
    assert (call.agent, call.agent_name) == (label, name)


@pytest.mark.parametrize(
    "attributes",
    [
        {"ctxadmin.tags": "tenant:acme"},
        {"tag.tags": '["tenant:acme"]'},
        {"metadata": '{"tenant": "acme", "user_id": "u", "ls_provider": "anthropic", "more": {"a": 1}}'},
        {"traceloop.association.properties.tenant": "acme", "traceloop.association.properties.chat_id": "s"},
        {"langfuse.trace.metadata.tenant": '"acme"'},
        {"langsmith.metadata.tenant": "acme", "langsmith.span.tags": "graph:step:2"},
        {"ai.telemetry.metadata.tenant": "acme", "ai.telemetry.metadata.userId": "u"},
    ],
)
def test_tags_come_from_each_tracers_attributes_and_the_inner_span_holds(attributes):
    [call] = calls_under({"ctxadmin.tags": "tenant:outer,feature:chat"}, attributes)
    assert (call.tags, call.warnings) == ({"tenant": "acme", "feature": "chat"}, [])


def test_time_to_first_token_comes_from_an_attribute_or_an_event():
    streamed = llm()
    streamed["events"] = [
        {"name": "First Token Stream Event", "timeUnixNano": int(streamed["startTimeUnixNano"]) + 10**8}
    ]
    spans = [streamed, *(llm(**{"gen_ai.response.time_to_first_chunk": seconds}) for seconds in (2, -1))]

    assert [calls_under(call=each)[0].first_token_ms for each in spans] == [100, 2000, None]


def test_an_embedding_under_a_chat_span_is_a_call_of_its_own():
    usage = {"gen_ai.usage.input_tokens": 5000, "gen_ai.request.model": "text-embedding-3-small"}
    chat = {"gen_ai.operation.name": "chat", **usage, "gen_ai.request.model": "gpt-5"}
    embedding = span({"gen_ai.operation.name": "embeddings", **usage})
    embedding |= {"startTimeUnixNano": "1", "endTimeUnixNano": "2"}
    first, second = calls_under(chat, call=embedding)

    assert (first.is_embedding, first.partial, cost(first), second.is_embedding) == (
        True,
        False,
        "0.0001",
        False,
    )


def test_a_span_with_another_providers_whole_response_is_priced_at_its_tier():
    response = json.dumps(bodies.chat_response(service_tier="flex"))
    [call] = calls_under(
        call=llm(**{"output.value": response, "llm.model_name": "gpt-5", "llm.system": "openai"})
    )

    assert (cost(call), call.details) == ("0.0012875", {"provider": "openai"})


def test_every_call_of_a_bot_that_mixes_providers_is_charged_to_its_tenant(api):
    api.post("/v1/traces", MIXED_BOT.read_bytes(), PROTOBUF)
    charges = Charge.objects.all()

    assert Counter(charge.model.split("-")[0] for charge in charges) == {"claude": 11, "gpt": 3, "text": 3}
    assert all(charge.cost_nanos and charge.tags == {"tenant": "acme"} for charge in charges)
