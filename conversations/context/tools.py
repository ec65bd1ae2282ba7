"""Tool definitions in Anthropic's form, whatever form they were stored in."""

import re
from collections.abc import Iterator, Sequence
from typing import Any

from conversations.context.blocks import Block
from conversations.context.validity import unmarked

_ANTHROPIC_TYPE = re.compile(r"\w+_\d{8}|mcp_toolset|tool_search_tool_\w+")
_FUNCTION_TYPES = (None, "custom", "function")
_WRAPPERS = ("function", "custom", "toolSpec")  # OpenAI's two, and Bedrock's.
_LISTS = ("functionDeclarations", "function_declarations")  # Gemini's.
_SCHEMAS = ("input_schema", "inputSchema", "parameters", "parametersJsonSchema", "parameters_json_schema")
_SUBSCHEMAS = ("items", "anyOf")


def anthropic_tools(stored: Sequence[Block]) -> list[Block]:
    """Of two with one name, the first. A tool that only another provider can run is left out."""
    tools: dict[object, Block] = {}
    for index, tool in enumerate(filter(None, map(_converted, _definitions(stored)))):
        tools.setdefault(str(tool["name"]) if "name" in tool else index, tool)
    return list(tools.values())


def foreign_tools(stored: Sequence[Block]) -> list[str]:
    """The names of those that are left out."""
    left_out = (each for each in _definitions(stored) if _converted(each) is None)
    return [str(each.get("name") or each.get("type") or next(iter(each), "unnamed")) for each in left_out]


def _definitions(stored: Sequence[Any]) -> Iterator[Block]:
    for tool in (each for each in stored if isinstance(each, dict)):
        if listed := next((tool[key] for key in _LISTS if isinstance(tool.get(key), list)), None):
            yield from _definitions(listed)
        else:
            yield next((tool[key] for key in _WRAPPERS if isinstance(tool.get(key), dict)), tool)


def _converted(tool: Block) -> Block | None:
    kind = tool.get("type")
    if _ANTHROPIC_TYPE.fullmatch(str(kind)):
        return unmarked(tool)
    if kind not in _FUNCTION_TYPES or not tool.get("name"):
        return None
    schema: Block = next((tool[key] for key in _SCHEMAS if isinstance(tool.get(key), dict)), {})
    if kind != "function" and schema is tool.get("input_schema") and schema.get("type") == "object":
        return {key: value for key, value in unmarked(tool).items() if value is not None}
    described = {key: tool[key] for key in ("name", "description") if tool.get(key)}
    return described | {"input_schema": _lower_types(schema.get("json", schema)) | {"type": "object"}}


def _lower_types(schema: Any) -> Block:
    """Gemini names its types in capitals."""
    lowered = dict(schema) if isinstance(schema, dict) else {}
    if isinstance(lowered.get("type"), str):
        lowered["type"] = lowered["type"].lower()
    if isinstance(properties := lowered.get("properties"), dict):
        lowered["properties"] = {name: _lower_types(each) for name, each in properties.items()}
    for key in lowered.keys() & _SUBSCHEMAS:
        inner = lowered[key]
        lowered[key] = list(map(_lower_types, inner)) if isinstance(inner, list) else _lower_types(inner)
    return lowered
