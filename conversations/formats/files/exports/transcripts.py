"""What the readers of chat applications share: branches, tool calls, and marks for what is left out."""

import json
from collections.abc import Mapping
from itertools import groupby
from typing import Any, NamedTuple

from conversations.formats.files.base import Fields
from conversations.formats.files.exports.values import time_of
from conversations.formats.providers.values import text_block
from ctxkit.errors import Refused

OTHER_BRANCHES = "Edited or regenerated messages off the branch that the user kept were left out."
NO_FILE = "Attached files that the export does not hold as text are marked by name."


class Link(NamedTuple):
    id: Any
    parent: Any
    time: Any
    is_reply: bool


class Transcript:
    def __init__(self) -> None:
        self.messages: list[Fields] = []
        self.warnings: list[str] = []
        self._unknown = 0

    def add(self, role: Any, blocks: list[Fields], **fields: Any) -> None:
        """A turn that holds its tools' results is split, since Claude takes them in a user message."""
        blocks = [each for each in blocks if each.get("type") != "text" or each.get("text")]
        for is_result, run in groupby(blocks, lambda block: block.get("type") == "tool_result"):
            content = list(run)
            is_plain = len(content) == 1 and content[0].get("type") == "text"
            said = content[0]["text"] if is_plain else content
            self.messages.append({**fields, "role": "user" if is_result else role, "content": said})
            fields.pop("id", None)
        if not blocks:
            self.warnings.append("Messages with no content were left out.")

    def unknown(self, kind: Any) -> Fields:
        name = str(kind)[:40]
        self._unknown += 1
        self.warnings.append(f"Content of the type {name!r} is not read. Its place is marked.")
        return text_block(f"[Not imported: {name}]")

    def attachment(self, name: Any) -> Fields:
        self.warnings.append(NO_FILE)
        return text_block(f"[Attachment: {name}]" if name else "[Attachment]")

    def branch(self, parents: Mapping[Any, Any], last: Any) -> list[Any]:
        """The ids from the first message to `last`."""
        path: dict[Any, None] = {}
        while last in parents and last not in path:
            path[last] = None
            last = parents[last]
        if len(path) < len(parents):
            self.warnings.append(OTHER_BRANCHES)
        return list(reversed(path))

    def newest_branch(self, messages: list[Fields], links: list[Link], last: Any = None) -> list[Fields]:
        """All are kept if their links cannot be trusted: a reply always has a parent."""
        by_id = {link.id: message for link, message in zip(links, messages, strict=True)}
        parents = {link.parent for link in links if link.is_reply}
        if len(by_id) < len(links) or not parents or not parents <= by_id.keys() - {None}:
            return _oldest_first(messages, links)
        if last not in by_id:
            # A message that was only just sent may have no time yet. Then the file's order decides.
            is_timed = all(link.time for link in links)
            last = (max(reversed(links), key=lambda link: link.time) if is_timed else links[-1]).id
        return [by_id[key] for key in self.branch({link.id: link.parent for link in links}, last)]

    def conversation(self, **fields: Any) -> Fields:
        contents = (each.get("content") if isinstance(each, dict) else each for each in self.messages)
        if sum(len(each) if isinstance(each, list) and each else 1 for each in contents) <= self._unknown:
            raise Refused("It holds no message that could be read.")
        title = fields.get("title")
        return {
            **fields,
            "title": title[:500] if isinstance(title, str) else title,
            "messages": self.messages,
            "warnings": self.warnings,
        }

    def nothing(self) -> Fields:
        """For a chat that was opened and never used, which these applications export too."""
        return {"warnings": ["Conversations with no messages were left out."]}


def _oldest_first(messages: list[Fields], links: list[Link]) -> list[Fields]:
    """The file's order stands if it opens with a question, since a reply's time may be a little early."""
    if not (links and links[0].is_reply and all(link.time for link in links)):
        return messages
    order = [(time_of(link.time), link.is_reply, index) for index, link in enumerate(links)]
    return [messages[index] for *_, index in sorted(order)]


def tool_result(call_id: Any, output: Any, *, is_error: Any = False) -> Fields:
    block = {"type": "tool_result", "tool_use_id": call_id, "content": as_text(output)}
    return {**block, "is_error": True} if is_error else block


def as_text(value: Any) -> str:
    if value is None:
        return ""
    return value if isinstance(value, str) else json.dumps(value, ensure_ascii=False)
