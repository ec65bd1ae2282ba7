"""ShareGPT, as FastChat and LLaMA-Factory read it."""

from collections.abc import Iterator
from typing import Any

from conversations.formats import openai
from conversations.formats.files.base import Fields
from conversations.formats.files.exports.transcripts import Transcript, as_text, tool_result
from conversations.formats.files.exports.values import list_of, parsed
from conversations.formats.providers.values import as_object, objects, text_block, tool, without
from ctxkit.errors import Refused

NAME = "ShareGPT"

_LISTS = ("conversations", "conversation", "items", "messages")
_ASSISTANTS = ("gpt", "chatgpt", "bing", "bard", "claude")
_RESULTS = ("observation", "tool", "function", "function_response")


def is_message(value: Any) -> bool:
    return isinstance(value, dict) and "from" in value and "value" in value


def matches(record: Fields) -> bool:
    return is_message(record) or _list_name(record) is not None


def read(record: Fields) -> Iterator[Fields]:
    chat, name = Transcript(), _list_name(record)
    unanswered: list[str] = []
    for index, turn in enumerate(objects(record[name], name) if name else [record]):
        if "value" not in turn:  # Some sets keep ShareGPT's outer form around OpenAI's messages.
            chat.messages.append(turn)
            continue
        role = openai.role_of({"role": turn.get("from")})
        if role == "function_call":
            calls = {f"call_{index}_{n}": as_object(each) for n, each in enumerate(list_of(turn["value"]))}
            chat.add("assistant", [_tool_use(*each) for each in calls.items()])
            unanswered += calls
        elif role in _RESULTS and unanswered:
            outputs = list_of(turn["value"]) if len(unanswered) > 1 else [turn["value"]]
            outputs = outputs if len(outputs) == len(unanswered) else [turn["value"]]
            chat.add("user", [tool_result(unanswered.pop(0), each) for each in outputs])
        else:
            role = "assistant" if role in _ASSISTANTS else "user" if role in _RESULTS else role
            chat.add(role, [text_block(as_text(turn["value"]))])
            if role == "user":
                unanswered.clear()
    if name is None:
        yield from ({**without(record, "from", "value"), **each} for each in chat.messages)
        yield {"warnings": chat.warnings}
        return
    if any(record.get(kind) for kind in ("image", "images", "videos", "audios", "chosen", "rejected")):
        chat.warnings.append("Media files, and `chosen` and `rejected` answers, were left out.")
    tools = [_tool(as_object(parsed(each))) for each in list_of(record.get("tools"))]
    if not all(tools):
        chat.warnings.append("Definitions of tools that are not valid JSON were left out.")
    yield chat.conversation(**without(record, name, "tools"), tools=list(filter(None, tools)))


def _list_name(record: Fields) -> str | None:
    for name in _LISTS:
        if isinstance(turns := record.get(name), list) and turns:
            has_roles = name in _LISTS[:2] and "messages" not in record and "role" in as_object(turns[0])
            if has_roles or is_message(turns[0]):
                return name
    return None


def _tool_use(call_id: str, call: Fields) -> Fields:
    if "name" not in call:
        raise Refused("A function_call is not JSON with a name.")
    return openai.tool_use(call_id, call["name"], call.get("arguments"))


def _tool(given: Fields) -> Fields:
    return (
        tool(given["name"], given.get("description"), given["parameters"]) if "parameters" in given else given
    )
