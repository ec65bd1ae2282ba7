"""Claude Code's session logs. A reply has a row for each block, and every one repeats its usage."""

from collections.abc import Iterator
from dataclasses import dataclass, field
from typing import Any

from conversations.context.blocks import blocks_of
from conversations.formats.files.base import Fields, Found, Problem
from conversations.formats.files.exports.spool import Part
from conversations.formats.files.exports.values import first, time_of
from conversations.formats.providers.values import as_object
from ctxkit.errors import Refused

NAME = "Claude Code"
APP = "claude-code"

_SAID = ("user", "assistant")
_TITLES = ("customTitle", "aiTitle")
_KEPT = (
    "type",
    "uuid",
    "parentUuid",
    "isSidechain",
    "isMeta",
    "agentId",
    "attributionAgent",
    "message",
    "requestId",
    *_TITLES,
)
_OTHER_ROWS = "Rows that are no message, such as reminders, file snapshots and progress, were left out."
_REWOUND = "Turns that the user rewound were left out of the transcript. Their calls are charged."


@dataclass
class _Message:
    part: Part  # Its first row.
    fields: Fields


@dataclass
class _Thread:
    messages: list[_Message] = field(default_factory=list)
    rewound: list[_Message] = field(default_factory=list)
    _replies: dict[Any, Fields] = field(default_factory=dict)
    _prompts: dict[Any, int] = field(default_factory=dict)  # Where the prompt that follows each row stands.

    def add(self, part: Part) -> None:
        row, said = part.value, part.value["message"]
        fields = {"role": row["type"], "content": said["content"], "created_at": row["at"]}
        if row["type"] == "assistant":
            self._add_reply(part, fields, said)
            return
        last = self.messages[-1].fields if self.messages else {}
        if _is_results(fields) and _is_results(last):
            last["content"] = [*last["content"], *fields["content"]]
            return
        if (parent := row.get("parentUuid")) and not (_is_results(fields) or row.get("isMeta")):
            self._rewind_to(self._prompts.get(parent))
            self._prompts[parent] = len(self.messages)
        self.messages.append(_Message(part, fields))

    def _add_reply(self, part: Part, fields: Fields, said: Fields) -> None:
        # Claude Code writes some replies by itself, such as an API error.
        usage = None if said.get("model") == "<synthetic>" else said.get("usage")
        if reply := self._replies.get(said.get("id")):
            reply["content"] = [*blocks_of(reply["content"]), *blocks_of(fields["content"])]
        else:
            self.messages.append(_Message(part, reply := fields))
        if said.get("id"):
            self._replies[said["id"]] = reply
        if usage and (usage.get("output_tokens") or 0) >= (reply.get("usage", {}).get("output_tokens") or 0):
            reply |= {name: said.get(name) for name in ("model", "stop_reason", "stop_details")}
            reply |= {"usage": usage, "charge_key": said.get("id")}
            reply["provider_request_id"] = part.value.get("requestId")

    def _rewind_to(self, position: int | None) -> None:
        if position is not None:
            self.rewound += self.messages[position:]
            del self.messages[position:]
            self._prompts = {parent: at for parent, at in self._prompts.items() if at < position}


def matches(record: Fields) -> bool:
    if "messages" in record or "role" in record or not isinstance(record.get("type"), str):
        return False
    is_snapshot = record["type"].startswith("file-history")
    return is_snapshot or "leafUuid" in record or ("sessionId" in record and "traceId" not in record)


def read(record: Fields) -> Iterator[Fields | Part]:
    row = {name: record[name] for name in _KEPT if name in record}
    queued = as_object(record.get("attachment"))
    if queued.get("type") == "queued_command" and queued.get("prompt"):  # Typed while Claude was working.
        row |= {"type": "user", "message": {"content": queued["prompt"]}, "parentUuid": None}
    if row["type"] not in _SAID:
        row.pop("message", None)
        yield {"warnings": [_OTHER_ROWS]}
    elif not isinstance(as_object(row.get("message")).get("content"), str | list):
        raise Refused("The row has no message.")
    if "message" in row or "parentUuid" in row or first(row, *_TITLES):
        row["at"] = time_of(record.get("timestamp"))
        yield Part(_assemble, str(record["sessionId"]), row, row["at"])


def _assemble(parts: list[Part]) -> Iterator[Found | Problem]:
    threads: dict[Any, _Thread] = {None: _Thread()}
    thread_of: dict[Any, Any] = {}
    for part in parts:
        row = part.value
        if row.get("uuid") and row["uuid"] in thread_of:  # A resumed session repeats rows.
            continue
        # Before sub-agents had files of their own, only the chain of parents told them apart.
        side = row.get("agentId") or thread_of.get(row.get("parentUuid")) or row.get("uuid") or "side"
        thread_of[row.get("uuid")] = name = side if row.get("isSidechain") else None
        if "message" in row:
            threads.setdefault(name, _Thread()).add(part)
    labels, main = {"session_id": parts[0].group, "app": APP}, threads.pop(None)
    if main.messages:
        title = next(filter(None, (first(part.value, *_TITLES) for part in reversed(parts))), "")
        said = [message.fields for message in main.messages]
        warnings = [_REWOUND] if main.rewound else []
        yield main.messages[0].part.found(
            {**labels, "title": title[:500], "messages": said, "warnings": warnings}
        )
    for message in main.rewound:
        yield from _call(message, [], {**labels, "agent": "main"})
    for thread in threads.values():
        names = (message.part.value.get("attributionAgent") for message in thread.messages)
        agent = {**labels, "agent": next(filter(None, names), "subagent")}
        for index, message in enumerate(thread.messages):
            yield from _call(message, thread.messages[:index], agent)
        for message in thread.rewound:
            yield from _call(message, [], agent)


def _call(message: _Message, before: list[_Message], labels: Fields) -> Iterator[Found]:
    reply = message.fields
    if reply.get("usage"):
        sent = [{"role": each.fields["role"], "content": each.fields["content"]} for each in before]
        call = {
            "request": {"model": reply["model"], "messages": sent} if sent else None,
            "response": {**reply, "type": "message", "id": reply["charge_key"]},
            "key": message.part.value.get("uuid"),
            "provider_request_id": reply["provider_request_id"],
            "created_at": reply["created_at"],
        }
        yield message.part.found({**labels, **call})


def _is_results(message: Fields) -> bool:
    match message:
        case {"role": "user", "content": [{"type": "tool_result"}, *_]}:
            return True
    return False
