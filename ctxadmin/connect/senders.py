"""The tracers that the Connect page has a snippet for. Each is in templates/connect/snippets/NAME.txt."""

from typing import NamedTuple

_PIP = "pip install opentelemetry-sdk opentelemetry-exporter-otlp-proto-http "
_NPM = "npm install @opentelemetry/{sdk-trace-node,exporter-trace-otlp-http,resources} "


class Sender(NamedTuple):
    name: str
    title: str
    detail: str
    install: str = ""
    note: str = ""


SENDERS = [
    Sender(
        "langgraph",
        "LangGraph and LangChain",
        "with OpenInference",
        _PIP + "langgraph langchain-anthropic openinference-instrumentation-langchain",
    ),
    Sender("pydantic_ai", "pydantic-ai", "", _PIP + "'pydantic-ai-slim[anthropic]'"),
    Sender("vercel6", "Vercel AI SDK 6", "", _NPM + "ai@6 @ai-sdk/anthropic@3 zod"),
    Sender("vercel7", "Vercel AI SDK 7", "", _NPM + "ai@7 @ai-sdk/anthropic @ai-sdk/otel zod"),
    Sender("typescript", "Anthropic's TypeScript SDK", "", _NPM + "@opentelemetry/api @anthropic-ai/sdk"),
    Sender(
        "traces",
        "Anthropic's Python SDK",
        "with OpenInference",
        _PIP + "anthropic openinference-instrumentation-anthropic",
    ),
    Sender(
        "openai",
        "OpenAI's Python SDK",
        "with OpenInference",
        _PIP + "openai openinference-instrumentation-openai",
    ),
    Sender(
        "langfuse",
        "Langfuse's SDK",
        "",
        _PIP + "langfuse langchain langchain-anthropic",
        "Keep your Langfuse keys set. Spans then go to both.",
    ),
    Sender(
        "langsmith",
        "LangSmith's export",
        "",
        _PIP + "langsmith langchain-anthropic",
        'With `tracing_mode="hybrid"`, runs go to LangSmith too.',
    ),
    Sender("litellm", "LiteLLM", "", _PIP + "litellm"),
    Sender("strands", "Strands", "", _PIP + "'strands-agents[anthropic]'"),
    Sender("claude_code", "Claude Code", "", note="It sends usage, and no messages."),
    Sender(
        "otlp",
        "Any other tracer",
        "such as OpenLLMetry",
        note="Set `user.id` and `session.id` on the call's span, or on any span around it.",
    ),
]
