"""The many spellings of a model's id: Anthropic's, Bedrock's, Vertex's and those of gateways."""

import re
from functools import lru_cache
from typing import NamedTuple

_BEDROCK_PREFIX = re.compile(r"(?:(?P<region>[a-z-]+)\.)?anthropic\.")
_PROVIDER_PREFIX = re.compile(r"^(?:.*/|[a-z_-]+:)")
_RELEASE_SUFFIX = re.compile(r"(?:[-@](?:\d{8}|\d{4}-\d\d-\d\d|latest|default)|-v\d(?::\w+)*|\[\w+\])+$")
_CLAUDE_2 = re.compile(r"claude-v?2\b")
_VERSION = re.compile(r"claude-(?:[a-z]+-)?(\d+)(?:-(\d\d?)\b)?")


class ModelName(NamedTuple):
    plain: str
    """Without provider, region or release date: `claude-sonnet-4-5`."""
    is_regional: bool
    """A Bedrock id that is not the global one."""
    version: tuple[int, int]
    """(0, 0) for anything but Claude."""


@lru_cache(maxsize=1024)
def parse(model: str) -> ModelName:
    name = _PROVIDER_PREFIX.sub("", model.strip().lower())
    bedrock = _BEDROCK_PREFIX.match(name)
    if bedrock:
        name = name[bedrock.end() :]
    if not name.startswith("claude-"):
        return ModelName(name, False, (0, 0))
    name = "claude-2" if _CLAUDE_2.match(name) else _RELEASE_SUFFIX.sub("", name).replace(".", "-")
    numbers = _VERSION.match(name)
    return ModelName(
        plain=name,
        is_regional=bedrock is not None and bedrock["region"] != "global",
        version=(int(numbers[1]), int(numbers[2] or 0)) if numbers else (0, 0),
    )
