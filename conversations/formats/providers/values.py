"""Reading JSON that has not been validated yet. What cannot be read raises `ValueError`."""

from typing import Any

Json = dict[str, Any]


def as_object(value: Any) -> Json:
    return value if isinstance(value, dict) else {}


def objects(value: Any, name: str) -> list[Json]:
    if value is None:
        return []
    if not isinstance(value, list) or not all(isinstance(item, dict) for item in value):
        raise ValueError(f"{name} must be a list of objects")
    return value


def count(counts: Json, name: str) -> int:
    """A count that is left out is 0."""
    value = counts.get(name)
    if isinstance(value, float) and value.is_integer():
        value = int(value)
    if isinstance(value, str) and value.isdecimal():
        value = int(value)
    if value is not None and (not isinstance(value, int) or value < 0):
        raise ValueError(f"{name} must be a count of tokens, not {value!r:.40}")
    return value or 0


def has_only_usage(response: Json, count_name: str) -> bool:
    """Whether a response was cut down to its usage, which has this count."""
    return "content" not in response and count_name in as_object(response.get("usage"))


def given(fields: Json) -> Json:
    """An SDK's dump has a null for each field that the API left out."""
    return {name: value for name, value in fields.items() if value is not None}


def without(fields: Json, *names: str) -> Json:
    return {name: value for name, value in fields.items() if name not in names}


def renamed(settings: Json, names: dict[str, str]) -> Json:
    return {names.get(name, name): value for name, value in settings.items()}


def text_block(text: Any) -> Json:
    return {"type": "text", "text": text}


def thinking_block(text: Any) -> Json:
    """It has no signature, since another provider's means nothing to Claude."""
    return {"type": "thinking", "thinking": text}


def media_block(media_type: Any, source: Json) -> Json:
    """Anthropic's form has no block for audio or video, so they are documents."""
    return {"type": "image" if str(media_type).startswith("image") else "document", "source": source}


def base64_source(media_type: Any, data: Any) -> Json:
    return {"type": "base64", "media_type": media_type, "data": data}


def tool(name: Any, description: Any, schema: Any) -> Json:
    return given({"name": name, "description": description, "input_schema": schema or {"type": "object"}})


def other_answers(answers: list[Json]) -> list[str]:
    """A warning, where a call gave several answers to choose from."""
    if len(answers) < 2:
        return []
    return [f"Only the first of the call's {len(answers)} answers was kept. All are charged."]
