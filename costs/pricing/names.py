"""The many spellings of a model's id: its maker's, Bedrock's, Vertex's and those of gateways."""

import re
from functools import lru_cache
from typing import NamedTuple

_BEDROCK_PREFIX = re.compile(r"(?:(?P<region>[a-z-]+)\.)?anthropic\.")
_OTHER_BEDROCK_ID = re.compile(r"(?:[a-z-]+\.)?[a-z]+\.[a-z]")
_PROVIDER_PREFIX = re.compile(r"^(?:.*/|(?!ft:)[a-z_-]+:)")
_HOSTED = re.compile(r"([a-z_-]+)[/:](.+)")
_DATE_SUFFIX = re.compile(r"-(?:\d{8}|\d{4}-\d\d-\d\d)$")
# Only their makers run these, so a gateway's prefix does not change the price.
_MAKERS = {
    "openai": re.compile(r"(?:ft:)?gpt-(?!oss)|o\d|chatgpt-|codex-|computer-use|text-embedding-[3a]"),
    "google": re.compile(r"gemini-"),
}
_RELEASE_SUFFIX = re.compile(r"(?:[-@](?:\d{8}|\d{4}-\d\d-\d\d|latest|default)|-v\d(?::\w+)*|\[\w+\])+$")
_ON_A_CLOUD = re.compile(r"@|^(?:bedrock|vertex|azure|foundry|openrouter|arn:)|publishers/", re.IGNORECASE)
_CLAUDE_2 = re.compile(r"claude-v?2\b")
_VERSION = re.compile(r"claude-(?:[a-z]+-)?(\d+)(?:-(\d\d?)\b)?")
_FAMILY_AND_VERSION = re.compile(
    r"(?:claude-)?(?:([a-z]+)-(\d+(?:-\d\d?)?)|(\d+(?:-\d\d?)?)-([a-z]+))(?:-v\d)?"
)
_DISPLAY_NAME = re.compile(r"(?:claude|opus|sonnet|haiku|fable|mythos) [^()]+")


class ModelName(NamedTuple):
    plain: str
    """Without provider, region or release date: `claude-sonnet-4-5`."""
    listed: str
    """What to look up in the list prices, where another maker's dated or regional id may have its own."""
    provider: str | None = None
    """Whose list that is. None leaves it to the name."""
    is_regional: bool = False
    """Claude, under a Bedrock id that is not the global one."""
    is_bedrock: bool = False
    version: tuple[int, int] = (0, 0)
    """(0, 0) for anything but Claude."""

    @property
    def is_claude(self) -> bool:
        return self.plain.startswith("claude-")


@lru_cache(maxsize=1024)
def parse(model: str) -> ModelName:
    model = model.strip().lower()
    name = _PROVIDER_PREFIX.sub("", model)
    bedrock = _BEDROCK_PREFIX.match(name)
    if bedrock:
        name = name[bedrock.end() :]
    if not name.startswith("claude-"):
        return _other(model, name)
    name = "claude-2" if _CLAUDE_2.match(name) else _RELEASE_SUFFIX.sub("", name).replace(".", "-")
    numbers = _VERSION.match(name)
    return ModelName(
        plain=name,
        listed=name,
        is_regional=bedrock is not None and bedrock["region"] != "global",
        is_bedrock=bedrock is not None,
        version=(int(numbers[1]), int(numbers[2] or 0)) if numbers else (0, 0),
    )


def is_billed_by_anthropic(model: str) -> bool:
    """As far as its id tells. A cloud may also answer under the plain name."""
    name = parse(model)
    return name.is_claude and not name.is_bedrock and not _ON_A_CLOUD.search(model)


def of_display_name(name: str) -> str:
    """The plain name of a Claude model, from one such as `Claude Sonnet 4.6` or from any of its ids."""
    plain = parse("-".join(name.split())).plain
    if not (found := _FAMILY_AND_VERSION.fullmatch(plain.replace(".", "-"))):
        return plain
    family, version = found[1] or found[4], (found[2] or found[3]).removesuffix("-0")
    # Before Claude 4, an id put the version first.
    return f"claude-{version}-{family}" if version[0] == "3" else f"claude-{family}-{version}"


def typed(model: str) -> str:
    """What a person means by this name. No call has a display name, so a price under one would never hold."""
    return of_display_name(model) if _DISPLAY_NAME.fullmatch(model.lower()) else model.lower()


def _other(model: str, name: str) -> ModelName:
    plain = _DATE_SUFFIX.sub("", name)
    if _OTHER_BEDROCK_ID.match(name):
        return ModelName(plain, name, "aws", is_bedrock=True)
    if maker := next((maker for maker, pattern in _MAKERS.items() if pattern.match(name)), None):
        return ModelName(plain, name, maker)
    if hosted := _HOSTED.fullmatch(model):  # An open model costs what its host asks.
        return ModelName(plain, hosted[2], "google" if hosted[1] == "models" else hosted[1])
    return ModelName(plain, model)
