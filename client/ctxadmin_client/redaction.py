"""Passing everything that was said through the bot's own function, before it leaves the process."""

import json
from collections.abc import Callable
from contextlib import suppress
from typing import Any

Redact = Callable[[str], str]

# A string under any other name is taken for content, so a field that a provider adds is redacted too.
_STRUCTURE = {
    *("type", "role", "object", "status", "category", "modality", "ttl", "speed", "latency"),
    *("id", "call_id", "custom_id", "tool_call_id", "tool_use_id", "toolUseId", "responseId", "RequestId"),
    *("previous_response_id", "previous_message_id", "model", "modelId", "modelVersion", "invokedModelId"),
    *("stop_reason", "stopReason", "finish_reason", "finishReason", "blockReason"),
    *("service_tier", "inference_geo", "format", "media_type", "mimeType", "mime_type", "required"),
}
_USAGE = {"usage", "usageMetadata", "usage_metadata", "tool_usage"}
# The bot's own data: a tool's arguments and results, and metadata. No name in it is structure.
_FREE_FORM = {
    *("args", "arguments", "json", "metadata", "response", "variables"),
    *("parsed", "parsed_arguments", "parsed_output"),
}
# A function on text cannot redact a picture, a file, or a reply that is spelt out token by token.
_UNREADABLE = {"data", "bytes", "file_data", "result"}
_TOKENS = {"logprobs", "logprobsResult"}


class Redactor:
    def __init__(self, redact: Redact) -> None:
        self._redact = redact

    def call(self, body: bytes) -> bytes:
        """The body of `POST /calls`. Its labels stay as they are."""
        record = json.loads(body)
        parts = {
            name: self.content(record[name]) for name in ("request", "response", "error") if name in record
        }
        return json.dumps(record | parts, separators=(",", ":")).encode()

    def content(self, value: Any) -> Any:
        if isinstance(value, dict):
            return {
                name: self._field(name, each, value) for name, each in value.items() if name not in _TOKENS
            }
        if isinstance(value, list):
            return [self.content(each) for each in value]
        return self._text(value) if isinstance(value, str) else value

    def _field(self, name: str, value: Any, parent: dict[str, Any]) -> Any:
        if _is_structure(name, value, parent):
            return value
        if isinstance(value, str):
            if (name in _UNREADABLE and parent.get("type") != "text") or _is_inline_file(name, value):
                return ""
            if name == "arguments":
                with suppress(json.JSONDecodeError):  # Its escapes would hide text from the function.
                    return json.dumps(self._data(json.loads(value)))
        return self._data(value) if _is_free_form(name, value) else self.content(value)

    def _data(self, value: Any) -> Any:
        """Keys and numbers too: either may be a phone number."""
        if isinstance(value, dict):
            return {self._text(name): self._data(each) for name, each in value.items()}
        if isinstance(value, list):
            return [self._data(each) for each in value]
        if value is None or isinstance(value, bool):
            return value
        redacted = self._text(str(value))
        return value if redacted == str(value) else redacted

    def _text(self, text: str) -> str:
        redacted: object = self._redact(text) if text else text
        if not isinstance(redacted, str):
            raise TypeError(f"redact must return a str, not {type(redacted).__name__}")
        return redacted


def without_content(body: bytes) -> bytes:
    return Redactor(lambda text: "").call(body)


def _is_structure(name: str, value: Any, parent: dict[str, Any]) -> bool:
    if name == "name":  # A tool's name is, but not a speaker's or a document's.
        return parent.get("role") in (None, "tool", "function") and "source" not in parent
    return name in _USAGE or (name in _STRUCTURE and not isinstance(value, dict))


def _is_free_form(name: str, value: Any) -> bool:
    """A list under `input` or `output` holds OpenAI's messages, and Bedrock's reply is an `output` too."""
    if name in ("input", "output"):
        return isinstance(value, dict) and (name, list(value)) != ("output", ["message"])
    return name in _FREE_FORM


def _is_inline_file(name: str, value: str) -> bool:
    return name.endswith("url") and value.startswith("data:")
