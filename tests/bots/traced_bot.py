"""A bot whose tracer takes every setting from OpenTelemetry's environment variables."""

import anthropic
from opentelemetry import trace
from opentelemetry.exporter.otlp.proto.http.trace_exporter import OTLPSpanExporter
from opentelemetry.instrumentation.anthropic import AnthropicInstrumentor
from opentelemetry.sdk.trace import TracerProvider
from opentelemetry.sdk.trace.export import BatchSpanProcessor

TOOLS = [{"name": "find_order", "input_schema": {"type": "object"}}]
LABELS = {"user.id": "customer-17", "session.id": "chat-1"}


def ask(messages):
    create = anthropic.Anthropic().messages.create
    return create(model="claude-sonnet-4-6", max_tokens=100, tools=TOOLS, messages=messages).content


if __name__ == "__main__":
    provider = TracerProvider()
    provider.add_span_processor(BatchSpanProcessor(OTLPSpanExporter()))
    trace.set_tracer_provider(provider)
    AnthropicInstrumentor().instrument()
    with trace.get_tracer("bot").start_as_current_span("turn", attributes=LABELS):
        question = {"role": "user", "content": "Where is order 48213?"}
        [use] = ask([question])
        result = {"type": "tool_result", "tool_use_id": use.id, "content": "Shipped"}
        ask([question, {"role": "assistant", "content": [use]}, {"role": "user", "content": [result]}])
