"""The real SDK, instrumentors and exporter, from a bot's call to the ledger."""

import json
from contextlib import ExitStack
from decimal import Decimal

import anthropic
import pytest
from openinference.instrumentation import using_attributes
from openinference.instrumentation.anthropic import AnthropicInstrumentor as OpenInference
from opentelemetry import trace
from opentelemetry.exporter.otlp.proto.common.trace_encoder import encode_spans
from opentelemetry.exporter.otlp.proto.http import Compression
from opentelemetry.exporter.otlp.proto.http.trace_exporter import OTLPSpanExporter
from opentelemetry.instrumentation.anthropic import AnthropicInstrumentor as OpenLLMetry
from opentelemetry.sdk.trace import SpanProcessor, TracerProvider
from opentelemetry.sdk.trace.export import SimpleSpanProcessor, SpanExportResult
from opentelemetry.sdk.trace.export.in_memory_span_exporter import InMemorySpanExporter

from conversations.models import Conversation, Exchange
from costs.models import Charge, DailySpend
from tests.support.claude import Answer, FakeClaude, message

HELLO = [{"role": "user", "content": "Hello"}]
CACHED = {
    "input_tokens": 10,
    "output_tokens": 50,
    "cache_read_input_tokens": 2000,
    "cache_creation_input_tokens": 1000,
    "cache_creation": {"ephemeral_5m_input_tokens": 400, "ephemeral_1h_input_tokens": 600},
}
CACHED_NANOS = 10 * 3000 + 50 * 15_000 + 2000 * 300 + 400 * 3750 + 600 * 6000
TRACERS = ["sdk", "openinference", "openllmetry"]


class Association(SpanProcessor):
    """What Traceloop's own SDK does with `set_association_properties`."""

    def on_start(self, span, parent_context=None):
        if span.name == "anthropic.chat":
            properties = {"user_id": "u1", "session_id": "s1"}
            span.set_attributes({f"traceloop.association.properties.{k}": v for k, v in properties.items()})


class Bot:
    def __init__(self, api, stack, monkeypatch):
        self.api, self.stack = api, stack
        self.claude = stack.enter_context(FakeClaude())
        self.finished = InMemorySpanExporter()
        self.provider = TracerProvider(shutdown_on_exit=False)
        self.provider.add_span_processor(Association())
        self.provider.add_span_processor(SimpleSpanProcessor(self.finished))
        monkeypatch.setattr(trace, "_TRACER_PROVIDER", self.provider)  # The public setter works only once.

    def trace_with(self, tracer, **traces):
        if tracer == "sdk":
            traces = {"content_mode": "content", **traces}
        else:
            instrumentor = OpenInference() if tracer == "openinference" else OpenLLMetry()
            instrumentor.instrument(tracer_provider=self.provider)
            self.stack.callback(instrumentor.uninstrument)
            self.stack.enter_context(using_attributes(user_id="u1", session_id="s1"))
        options = {"traces": traces, "conversation_id": "s1"}
        self.client = anthropic.Anthropic(
            api_key="test", base_url=self.claude.url, max_retries=0, open_telemetry=options
        )

    def call(self, answer, messages=HELLO, **arguments):
        if answer:
            self.claude.answers.append(Answer(answer))
        create = self.client.beta.messages.create if "betas" in arguments else self.client.messages.create
        return create(model="claude-sonnet-4-6", max_tokens=100, messages=messages, **arguments)

    def export(self, delivery="together"):
        spans = list(self.finished.get_finished_spans())
        apart = [[span] for span in spans]
        for batch in {"together": [spans], "apart": apart, "reversed": apart[::-1]}[delivery]:
            response = self.api.post(
                "/v1/traces", encode_spans(batch).SerializeToString(), "application/x-protobuf"
            )
            assert response.status_code == 200
        return response.content


@pytest.fixture
def bot(api, monkeypatch):
    with ExitStack() as stack:
        yield Bot(api, stack, monkeypatch)


def stream(usage, final=None):
    events = [
        {"type": "message_start", "message": message(content=[], stop_reason=None, usage=usage)},
        {"type": "content_block_start", "index": 0, "content_block": {"type": "text", "text": ""}},
        {"type": "content_block_delta", "index": 0, "delta": {"type": "text_delta", "text": "Hi."}},
        {"type": "content_block_stop", "index": 0},
        {"type": "message_delta", "delta": {"stop_reason": "end_turn"}, "usage": final},
        {"type": "message_stop"},
    ]
    return "".join(
        f"event: {each['type']}\ndata: {json.dumps(each)}\n\n" for each in events[: 6 if final else 3]
    )


@pytest.mark.parametrize("delivery", ["together", "apart", "reversed"])
@pytest.mark.parametrize("tracer", TRACERS)
def test_a_call_makes_one_charge_at_the_full_price_however_its_spans_arrive(bot, tracer, delivery):
    bot.trace_with(tracer)
    bot.call(message("Hi.", usage=CACHED), system="Be brief.")

    for _ in range(2):
        assert bot.export(delivery) == b""

    user = "unknown" if tracer == "sdk" else "u1"
    assert list(Charge.objects.values_list("user_id", "cost_nanos")) == [(user, CACHED_NANOS)]
    assert list(DailySpend.objects.values_list("user_id", "calls", "cost_nanos")) == [(user, 1, CACHED_NANOS)]
    chat = Conversation.objects.get()
    assert (chat.user_id, chat.session_id, chat.system_prompt) == (user, "s1", "Be brief.")
    assert chat.cost_nanos == CACHED_NANOS
    assert [each.content for each in chat.messages.current()] == ["Hello", "Hi."]
    exchange = Exchange.objects.get()
    assert exchange.stop_reason == "end_turn"
    assert exchange.latency_ms is not None


@pytest.mark.parametrize("delivery", ["together", "apart", "reversed"])
@pytest.mark.parametrize("tracer", TRACERS)
def test_a_stream_is_billed_by_its_final_usage(bot, tracer, delivery):
    bot.trace_with(tracer)
    list(bot.call(stream({**CACHED, "input_tokens": 3, "output_tokens": 7}, CACHED), stream=True))
    bot.export(delivery)

    assert Charge.objects.get().cost_nanos == CACHED_NANOS
    if tracer != "sdk":  # Its span has the text of a stream only where `messages.stream` read it.
        assert Exchange.objects.get().reply.output_tokens == 50


def test_a_stream_that_broke_off_is_marked_partial(bot):
    bot.trace_with("sdk")
    list(bot.call(stream({"input_tokens": 100, "output_tokens": 1}), stream=True))
    bot.export()

    charge = Charge.objects.get()
    assert (charge.is_partial, charge.input_tokens) == (True, 100)


@pytest.mark.parametrize("delivery", ["together", "apart"])
def test_what_only_the_raw_usage_tells_is_billed_too(bot, api, delivery):
    usage = {**CACHED, "inference_geo": "us", "server_tool_use": {"web_search_requests": 2}}
    bot.trace_with("openinference")
    bot.call(message(usage=usage))
    bot.export(delivery)

    direct = api.post("/calls", {"user_id": "u2", "response": message(usage=usage)}).json()
    assert Charge.objects.get(user_id="u1").cost_nanos == Decimal(direct["cost_usd"]) * 10**9 > CACHED_NANOS


def test_the_sdks_span_bills_compaction(bot):
    reply, compaction = (
        {"input_tokens": 10, "output_tokens": 5},
        {"input_tokens": 50_000, "output_tokens": 900},
    )
    usage = {**reply, "iterations": [{"type": "compaction", **compaction}, {"type": "message", **reply}]}
    bot.trace_with("sdk")
    bot.call(message(usage=usage), betas=["compact-2026-01-12"])
    bot.export()

    assert Charge.objects.get().cost_nanos == 50_010 * 3000 + 905 * 15_000


def test_a_span_without_content_is_spend_and_no_conversation(bot):
    bot.trace_with("sdk", content_mode="none")
    bot.call(message(usage=CACHED))
    bot.export()

    assert Charge.objects.get().cost_nanos == CACHED_NANOS
    assert not Conversation.objects.exists()


def test_a_call_that_the_sdk_first_filed_under_nobody_moves_to_its_user(bot):
    bot.trace_with("openinference", content_mode="content")
    bot.call(message("Hi."))
    bot.call(
        message("Bye."), [*HELLO, {"role": "assistant", "content": "Hi."}, {"role": "user", "content": "Bye"}]
    )
    bot.export("apart")

    chat = Conversation.objects.get()
    assert (chat.user_id, chat.message_count, chat.exchanges.count()) == ("u1", 4, 2)
    assert set(Charge.objects.values_list("user_id", "conversation_id")) == {("u1", chat.pk)}


@pytest.mark.parametrize("tracer", TRACERS)
def test_a_tool_loop_is_stored_once_and_matches_the_same_chat_sent_directly(bot, api, tracer):
    use = {"type": "tool_use", "id": "toolu_1", "name": "track", "input": {"order": "48213"}}
    result = {"type": "tool_result", "tool_use_id": "toolu_1", "content": "In Leeds"}
    history = [*HELLO, {"role": "assistant", "content": [use]}, {"role": "user", "content": [result]}]
    bot.trace_with(tracer)
    bot.call(message(content=[use], stop_reason="tool_use"))
    bot.call(message("It is in Leeds."), history)
    bot.export()
    chat = Conversation.objects.get()
    history += [{"role": "assistant", "content": "It is in Leeds."}, {"role": "user", "content": "Thanks"}]
    api.post(
        "/calls",
        {
            "user_id": chat.user_id,
            "session_id": "s1",
            "request": {"messages": history},
            "response": message(),
        },
    )

    assert [each.body for each in chat.messages.current()][1] == [use]
    assert chat.messages.count() == 6
    exchanges = api.get(f"/conversations/{chat.pk}/exchanges").json()["items"]
    assert [(each["stop_reason"], each["dropped"]) for each in exchanges] == [
        ("tool_use", []),
        ("end_turn", []),
        ("end_turn", []),
    ]


@pytest.mark.parametrize("tracer", TRACERS)
def test_a_failed_call_is_recorded_once(bot, tracer):
    bot.trace_with(tracer)
    bot.claude.fail(429, "rate_limit_error")
    with pytest.raises(anthropic.RateLimitError):
        bot.call(None)
    bot.export()
    bot.export()

    error = Exchange.objects.get().error
    assert (error["status"], error["type"]) == (429, "rate_limit_error")
    assert Conversation.objects.get().failed_calls == 1
    assert not Charge.objects.exists()


@pytest.mark.parametrize("tracer", TRACERS)
def test_counting_tokens_is_no_call(bot, tracer):
    bot.trace_with(tracer)
    bot.claude.answers.append(Answer({"input_tokens": 5}))
    bot.client.messages.count_tokens(model="claude-sonnet-4-6", messages=HELLO)

    assert bot.export() == b""
    assert not Charge.objects.exists()


def long_history(count):
    return [{"role": ["user", "assistant"][n % 2], "content": f"Message {n} " * 5} for n in range(count)]


def test_a_span_past_the_attribute_limit_is_billed_through_its_twin(bot):
    bot.trace_with("openinference")
    bot.call(message(usage=CACHED), long_history(99))
    bot.export()

    assert list(Charge.objects.values_list("user_id", "cost_nanos")) == [("u1", CACHED_NANOS)]


def test_the_real_exporter_delivers_gzipped_spans(transactional_db, live_server, api_key, bot):
    bot.trace_with("openinference")
    bot.call(message(usage=CACHED))
    exporter = OTLPSpanExporter(
        f"{live_server.url}/v1/traces",
        headers={"Authorization": f"Bearer {api_key}"},
        compression=Compression.Gzip,
    )

    assert exporter.export(bot.finished.get_finished_spans()) == SpanExportResult.SUCCESS
    assert Conversation.objects.get().cost_nanos == CACHED_NANOS
