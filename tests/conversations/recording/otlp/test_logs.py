"""Messages and calls that come as log records."""

import json
from itertools import permutations

import pytest
from opentelemetry.proto.collector.logs.v1 import logs_service_pb2

from conversations.models import Conversation, KeptSpan
from costs.models import Charge
from tests.conversations.recording.otlp.spans import chat, log, receive, send_logs
from tests.conversations.recording.otlp.test_receiving import NANOS, PROTOBUF, said, span

KIM = {"user.id": "kim", "session.id": "s"}
DETAILS = "gen_ai.client.inference.operation.details"


@pytest.mark.parametrize(
    "order", [each for each in permutations(range(3)) if each.index(1) < each.index(2)], ids=str
)
def test_a_calls_messages_may_come_before_or_after_its_span(api, order):
    call = chat(**KIM)
    use = {"id": "c1", "type": "function", "function": {"name": "track", "arguments": '{"order": 7}'}}
    sent = [
        log(call, "gen_ai.system.message", {"content": "Be brief."}),
        log(call, "gen_ai.user.message", {"content": "Where?"}),
        log(call, "gen_ai.assistant.message", {"tool_calls": [use]}),
        log(call, "gen_ai.tool.message", {"id": "c1", "content": "Leeds"}),
    ]
    reply = log(call, "gen_ai.choice", {"finish_reason": "stop", "message": {"content": "In Leeds."}})
    steps = [lambda: receive(call), lambda: send_logs(api, *sent), lambda: send_logs(api, reply)]
    for index in order:
        steps[index]()
        steps[index]()  # As a retry does.

    conversation = Conversation.objects.get()
    assert (conversation.user_id, conversation.system_prompt, conversation.cost_nanos) == (
        "kim",
        "Be brief.",
        NANOS,
    )
    assert said() == [
        "Where?",
        [{"type": "tool_use", "id": "c1", "name": "track", "input": {"order": 7}}],
        [{"type": "tool_result", "tool_use_id": "c1", "content": "Leeds"}],
        "In Leeds.",
    ]
    assert not KeptSpan.objects.filter(events__isnull=False).exists()


@pytest.mark.parametrize("has_usage", [False, True])
@pytest.mark.parametrize("is_span_first", [False, True])
def test_one_record_may_hold_all_the_messages_and_repeat_the_usage(api, has_usage, is_span_first):
    call = chat(**KIM)
    details = {
        "gen_ai.operation.name": "chat",
        "gen_ai.request.model": "claude-sonnet-4-6",
        "gen_ai.input.messages": [{"role": "user", "parts": [{"type": "text", "content": "Hi"}]}],
        "gen_ai.output.messages": json.dumps(
            [{"role": "assistant", "parts": [{"type": "text", "content": "Yes?"}]}]
        ),
        **({"gen_ai.usage.input_tokens": 1000, "gen_ai.usage.output_tokens": 200} if has_usage else {}),
    }
    steps = [lambda: receive(call), lambda: send_logs(api, log(call, DETAILS, **details))]
    for step in steps if is_span_first else reversed(steps):
        step()

    assert (said(), Conversation.objects.get().user_id, Charge.objects.get().cost_nanos) == (
        ["Hi", "Yes?"],
        "kim",
        NANOS,
    )


def test_claude_codes_record_and_span_of_a_request_make_one_charge(api):
    attributes = {
        "user.id": "installation",
        "user.email": "kim@example.com",
        "model": "claude-sonnet-4-6",
        "request_id": "req_1",
        "input_tokens": "1000",
        "output_tokens": "200",
        "cache_read_tokens": "500",
        "cache_creation_tokens": "0",
    }
    record = log(None, "", "claude_code.api_request", **attributes)
    assert send_logs(api, record, log(None, "", "claude_code.user_prompt", prompt_length=3)) == {}
    receive(span(attributes, name="claude_code.llm_request"))

    assert Charge.objects.values_list("user_id", "cost_nanos").get() == ("kim@example.com", NANOS + 500 * 300)


def test_a_message_that_names_no_span_is_rejected_and_an_ordinary_record_is_not(api):
    request = logs_service_pb2.ExportLogsServiceRequest()
    records = request.resource_logs.add().scope_logs.add().log_records
    records.add(event_name="gen_ai.user.message")
    records.add(body={"string_value": "Started."})
    response = api.post("/v1/logs", request.SerializeToString(), PROTOBUF)

    answer = logs_service_pb2.ExportLogsServiceResponse.FromString(response.content).partial_success
    assert (answer.rejected_log_records, "names no span" in answer.error_message) == (1, True)
    assert not KeptSpan.objects.exists()
