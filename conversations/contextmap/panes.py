"""A row's request, to read or to copy."""

import json
from dataclasses import dataclass
from functools import cached_property
from itertools import groupby, islice, pairwise
from pprint import pformat
from shlex import quote
from typing import Any

from conversations.context import text_of
from conversations.context.blocks import blocks_of
from conversations.contextmap.finding import any_part
from conversations.contextmap.rows import Row

FIRST_SHOWN, LAST_SHOWN = 6, 18
MATCHES_SHOWN = 5
MAX_CHARACTERS = 300_000  # More would freeze the page, so such a request is offered as a file.
URL = "https://api.anthropic.com/v1/messages"


@dataclass
class Pane:
    row: Row
    view: str
    only_here: str = ""
    find: str = ""

    @property
    def prompts(self) -> list[str]:
        return [text for block in blocks_of(self.row.request.get("system", "")) if (text := text_of([block]))]

    @cached_property
    def runs(self) -> list[tuple[int, list[Any]]]:
        """The first and last messages, and some that Find matches, each run after the number left unshown.

        A run starts at a reply, so that no tool call loses its result.
        """
        messages = self.row.request["messages"]
        replies = [at for at, message in enumerate(messages) if at and message["role"] == "assistant"]
        steps = [range(*ends) for ends in pairwise([0, *replies, len(messages)])]
        shown = {
            step for step in steps if step.start < FIRST_SHOWN or step.start >= len(messages) - LAST_SHOWN
        }
        if self.find:
            has, unshown = any_part(self.find), (step for step in steps if step not in shown)
            matching = (step for step in unshown if any(has(text_of(messages[at]["content"])) for at in step))
            shown.update(list(islice(matching, MATCHES_SHOWN)))
        runs: list[tuple[int, list[Any]]] = []
        skipped = 0
        for is_shown, group in groupby(steps, shown.__contains__):
            run = [messages[at] for step in group for at in step]
            if is_shown:
                runs.append((skipped, run))
            skipped = 0 if is_shown else len(run)
        return [*runs, (skipped, [])] if skipped else runs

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
