"""Learns which parts of a session's requests the next call reads from the cache. It holds hashes alone.

Writing to the cache costs a quarter more than not, so a marker on any other part only adds to the bill.
"""

import re
import time
from collections.abc import Callable, Hashable
from dataclasses import dataclass
from itertools import accumulate
from typing import Any, NamedTuple

from cachetools import TTLCache

from conversations.context.blocks import text_block
from ctxadmin.gateway.calls import Json, encode
from ctxadmin.gateway.marking import Reusable, as_list

LIFETIME_SECONDS = 300
OPENING = 60  # The characters of a prompt that tell a session's agents apart.
NEW_AGENTS_IN_A_ROW = 4  # Any more are taken for one agent whose prompt begins differently each time.

_DIGITS = re.compile(r"\d")


@dataclass
class _Part:
    """It is marked while its credit is not negative. Only a read earns a write beyond the first."""

    credit: int = 0
    wait: int = 1  # The repeats in a row after which it is tried again. Each try that fails doubles them.

    def observe(self, *, is_repeated: bool, sent_marked: bool | None = None) -> None:
        """`sent_marked` is None unless some session sent this very part within the cache's lifetime."""
        if sent_marked or (is_repeated and self.credit >= 0):
            self.credit, self.wait = 1, 1
        elif self.credit < 0 and (is_repeated or sent_marked is not None):
            self.credit = self.credit + 1 or 1
        elif self.credit > 0:
            self.credit -= 1
        elif self.credit == 0:
            self.credit, self.wait = -self.wait, 2 * self.wait
        else:
            self.credit = -max(self.wait // 2, 1)


class _Request(NamedTuple):
    at: float
    head: tuple[int, int]  # Of the tools, and of the prompt with them.
    prefixes: list[int]  # Of all that, as far as each message in turn. A prefill is left out.
    replies: int


@dataclass
class _Agent:
    at: float
    head: tuple[int, int]
    prefix: int
    replies: int
    parts: list[_Part]


class Reuse:
    def __init__(self, clock: Callable[[], float] = time.monotonic) -> None:
        self._clock = clock
        self._agents: TTLCache[int, _Agent] = TTLCache(50_000, 24 * 3600, clock)
        self._new_agents: TTLCache[int, int] = TTLCache(50_000, 24 * 3600, clock)
        # The tools and prompts that any session sent lately, and whether with a marker.
        self._heads: TTLCache[int, bool] = TTLCache(50_000, LIFETIME_SECONDS, clock)

    def reusable(self, session: Hashable, request: Json, *, is_one_chat: bool = True) -> Reusable:
        """Where the calls may be of many chats, one says nothing of the next one's messages."""
        now, key = _read(request, self._clock()), hash((session, _agent_of(request)))
        if last := self._agents.get(key):
            self._new_agents.pop(hash(session), None)
            self._compare(last, now)
            parts = last.parts
        else:
            count = self._new_agents[hash(session)] = self._new_agents.get(hash(session), 0) + 1
            credit = 0 if count <= NEW_AGENTS_IN_A_ROW else -1
            parts = [_Part(0 if each in self._heads else credit) for each in now.head] + [_Part(credit)]
        self._agents[key] = _Agent(now.at, now.head, now.prefixes[-1], now.replies, parts)
        tools, system, messages = (part.credit >= 0 for part in parts)
        has_prompt = bool(request.get("system"))
        self._heads[now.head[0]] = tools and not (system and has_prompt)
        self._heads[now.head[1]] = system and has_prompt
        return Reusable(tools, system, system and (messages or not is_one_chat))

    def _compare(self, last: _Agent, now: _Request) -> None:
        # Other processes may have relayed the calls in between, and each of those renewed the entries.
        is_warm = now.at - last.at <= LIFETIME_SECONDS * max(now.replies - last.replies, 1)
        *head, messages = last.parts
        for part, prefix, before in zip(head, now.head, last.head, strict=True):
            part.observe(is_repeated=is_warm and prefix == before, sent_marked=self._heads.get(prefix))
        messages.observe(is_repeated=is_warm and last.prefix in now.prefixes)


def _agent_of(request: Json) -> tuple[str, str]:
    return str(request.get("model")), _DIGITS.sub("", str(request.get("system"))[: 4 * OPENING])[:OPENING]


def _read(request: Json, at: float) -> _Request:
    tools = hash(encode([request.get("model"), request.get("tools")]))
    system = hash((tools, encode(request.get("system"))))
    settings = encode([request.get(name) for name in ("tool_choice", "thinking", "output_config")])
    messages = [each for each in as_list(request.get("messages")) if isinstance(each, dict)]
    while messages and messages[-1].get("role") != "user":
        messages.pop()
    prefixes = accumulate(map(_digest, messages), lambda *pair: hash(pair), initial=hash((system, settings)))
    replies = sum(each.get("role") == "assistant" for each in messages)
    return _Request(at, (tools, system), list(prefixes), replies)


def _digest(message: dict[str, Any]) -> int:
    content = message.get("content")
    return hash(encode([text_block(content)] if isinstance(content, str) else content))
