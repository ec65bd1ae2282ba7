"""OpenAI's Chat Completions, which many other providers also serve."""

import re
from typing import Any

from conversations.formats import openai
from conversations.formats.providers.values import (
    Json,
    as_object,
    count,
    given,
    has_only_usage,
    objects,
    other_answers,
    renamed,
    text_block,
    thinking_block,
)

PROVIDER = "openai"

_MODEL = re.compile(r"(?:.*/)?(?:gpt-|o\d|chatgpt-|ft:)")
_SETTINGS = {"max_completion_tokens": "max_tokens", "stop": "stop_sequences"}
_TOOL_CHOICES = {"auto": "auto", "none": "none", "required": "any"}
STOP_REASONS = {
    "stop": "end_turn",
    "length": "max_tokens",
    "tool_calls": "tool_use",
    "function_call": "tool_use",
    "content_filter": "refusal",
}


def is_request(request: Json) -> bool:
    """Nothing but its model tells a plain request from Anthropic's. Messages are converted in either."""
    is_openai = "max_completion_tokens" in request or _MODEL.match(str(request.get("model")))
    return "messages" in request and bool(is_openai)


def is_response(response: Json) -> bool:
    return "choices" in response or has_only_usage(response, "prompt_tokens")


def read_request(request: Json) -> Json:
    converted = renamed(given(request), _SETTINGS)
    if isinstance(converted.get("stop_sequences"), str):
        converted["stop_sequences"] = [converted["stop_sequences"]]
    if "tool_choice" in converted:
        converted["tool_choice"] = convert_tool_choice(converted["tool_choice"])
    if "functions" in converted and "tools" not in converted:
        converted["tools"] = [{"function": each} for each in objects(converted.pop("functions"), "functions")]
    return {"request": converted}


def read_response(response: Json) -> Json:
    if not isinstance(response.get("usage"), dict):
        raise ValueError(
            'the response has no usage. For a stream, set stream_options={"include_usage": true}'
        )
    choices = objects(response.get("choices"), "choices")
    choice = choices[0] if choices else {}
    message = as_object(choice.get("message"))
    content = _reply(message)
    usage = convert_usage(response["usage"], hides_thinking="gemini" in str(response.get("model")))
    is_chunk = response.get("object") == "chat.completion.chunk"
    return {
        "response": {
            "id": response.get("id"),
            "model": response.get("model"),
            "content": content,
            "stop_reason": _stop_reason(choice.get("finish_reason"), message, content),
            "usage": usage | given({"service_tier": response.get("service_tier")}),
        },
        "warnings": ["A stream's chunk lacks the reply. Send the whole completion."]
        if is_chunk
        else other_answers(choices),
    }


def convert_usage(usage: Json, *, hides_thinking: bool = False) -> Json:
    """OpenAI counts cached tokens inside the prompt's figure, and Anthropic beside it."""
    if usage.get("prompt_tokens") is None:
        return usage
    asked, answered = (as_object(usage.get(f"{side}_tokens_details")) for side in ("prompt", "completion"))
    prompt, completion = count(usage, "prompt_tokens"), count(usage, "completion_tokens")
    read = count(usage, "cache_read_input_tokens") or count(asked, "cached_tokens")
    written = count(usage, "cache_creation_input_tokens") or count(asked, "cache_write_tokens")
    # Google and xAI leave reasoning out of the completion's figure, though not out of the total.
    unlisted = count(usage, "total_tokens") - prompt - completion
    if unlisted > 0 and (hides_thinking or unlisted == count(answered, "reasoning_tokens")):
        completion += unlisted
    by_token_type = {
        kind: {"input_tokens": count(asked, name), "output_tokens": count(answered, name)}
        for kind, name in (("audio", "audio_tokens"), ("image", "image_tokens"))
        if asked.get(name) or answered.get(name)
    }
    return {
        **usage,
        "input_tokens": prompt - read - written,
        "output_tokens": None if usage.get("completion_tokens") is None else completion,
        "cache_read_input_tokens": read,
        **given({"cache_creation_input_tokens": written or None, "by_token_type": by_token_type or None}),
    }


def convert_tool_choice(choice: Any) -> Any:
    match choice:
        case str() if choice in _TOOL_CHOICES:
            return {"type": _TOOL_CHOICES[choice]}
        case {"function": {"name": name}} | {"type": "function", "name": name}:
            return {"type": "tool", "name": name}
    return choice


def _reply(message: Json) -> list[Json]:
    [converted] = openai.convert_messages([{"content": None, **message, "role": "assistant"}])
    content = converted["content"] or None
    blocks = [text_block(content)] if isinstance(content, str) else objects(content, "content")
    thought = message.get("reasoning_content") or message.get("reasoning")
    return [thinking_block(thought), *blocks] if thought and isinstance(thought, str) else blocks


def _stop_reason(reason: Any, message: Json, content: list[Json]) -> Any:
    if message.get("refusal"):
        return "refusal"
    if reason == "stop" and any(block.get("type") == "tool_use" for block in content):  # A forced tool.
        return "tool_use"
    return STOP_REASONS.get(str(reason), reason)
