"""A row's request, to read or to copy."""

import json
from dataclasses import dataclass
from functools import cached_property
from pprint import pformat
from shlex import quote
from typing import Any

from conversations.context import text_of
from conversations.context.blocks import blocks_of
from conversations.contextmap.rows import Row

FIRST_SHOWN, LAST_SHOWN = 6, 18
MAX_CHARACTERS = 300_000  # More would freeze the page, so such a request is offered as a file.
URL = "https://api.anthropic.com/v1/messages"


@dataclass
class Pane:
    row: Row
    view: str
    only_here: str = ""

    @property
    def prompts(self) -> list[str]:
        return [text for block in blocks_of(self.row.request.get("system", "")) if (text := text_of([block]))]

    @cached_property
    def ends(self) -> tuple[list[Any], int, list[Any]]:
        """The first messages, how many follow unshown, and the last ones. No tool call loses its result."""
        messages = self.row.request["messages"]
        replies = [at for at, message in enumerate(messages) if message["role"] == "assistant"]
        stop = next((at for at in replies if at >= FIRST_SHOWN), len(messages))
        start = next((at for at in replies if at >= max(stop, len(messages) - LAST_SHOWN)), len(messages))
        return messages[:stop], start - stop, messages[start:]

    @cached_property
    def code(self) -> str:
        """The request as code, or nothing if it is too long to show."""
        request = self.row.request
        if len(json.dumps(request, ensure_ascii=False)) > MAX_CHARACTERS:
            return ""
        return {"json": as_json, "curl": as_curl, "python": as_python}[self.view](request)


def as_json(request: dict[str, Any]) -> str:
    return json.dumps(request, ensure_ascii=False, indent=2)


def as_curl(request: dict[str, Any]) -> str:
    body = {name: value for name, value in request.items() if name not in ("extra_headers", "extra_body")}
    headers = {"content-type": "application/json", "anthropic-version": "2023-06-01"}
    headers |= _mapping(request.get("extra_headers"))
    options = [f"-H {quote(f'{name}: {value}')}" for name, value in headers.items()]
    command = " \\\n  ".join(
        [f"curl {URL}", '-H "x-api-key: $ANTHROPIC_API_KEY"', *options, "-d @- <<'JSON'"]
    )
    # The quoted marker turns the shell's expansions off, and no line of JSON is that bare word.
    return f"{command}\n{as_json(body | _mapping(request.get('extra_body')))}\nJSON"


def as_python(request: dict[str, Any]) -> str:
    arguments = pformat(request, width=100, sort_dicts=False)
    return (
        f"import anthropic\n\nrequest = {arguments}\nreply = anthropic.Anthropic().messages.create(**request)"
    )


def _mapping(value: object) -> dict[str, Any]:
    return value if isinstance(value, dict) else {}
