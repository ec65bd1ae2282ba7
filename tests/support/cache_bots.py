"""Sample bots with one planted fault each, and a stand-in for the API's prompt cache that bills them.

The stand-in shares no code with the analysis, and counts tokens its own way. A bot's true extra cost is its
bill less that of the same bot without the fault, on the same chats.
"""

import json
from dataclasses import dataclass, field
from datetime import UTC, datetime, timedelta
from hashlib import sha256
from random import Random
from uuid import uuid4

from conversations.formats.records import CallIn
from conversations.recording.calls import record_calls
from costs.pricing import PriceList

START = datetime(2026, 12, 1, 9, tzinfo=UTC)
MODEL, OTHER_MODEL = "claude-sonnet-4-6", "claude-sonnet-4-5"
MARKER = {"cache_control": {"type": "ephemeral"}}
LEAST_CACHED, LOOKBACK = 1024, 20

# Each fault with the cause that should be named.
FAULTS = {
    "time in the prompt": "system_changed",
    "request id at the prompt's end": "system_changed",
    "customer's name at the top": "system_changed",
    "retrieved text in the prompt": "system_changed",
    "shuffled tools": "tools_changed",
    "tools chosen for each call": "tools_changed",
    "time in a tool": "tools_changed",
    "model changed in mid-chat": "model_changed",
    "tool choice that varies": "settings_changed",
    "sliding window": "history_changed",
    "time in the first message": "history_changed",
    "long pauses": "expired",
    "no markers": "no_marker",
    "marker on the prompt only": "no_marker",
    "calls spread over workspaces": "unknown",
}
# Habits that waste nothing.
SOUND = [
    "plain",
    "name below the marker",
    "time in the newest message",
    "one-hour entries and pauses",
    "one release",
    "history cut in steps",
    "regenerated replies",
    "side calls",
]

_WORDS = [
    "order",
    "refund",
    "parcel",
    "seat",
    "fare",
    "baggage",
    "account",
    "policy",
    "customer",
    "agent",
    "ticket",
    "change",
    "cancel",
    "upgrade",
    "delay",
    "voucher",
    "member",
    "travel",
    "insurance",
    "payment",
    "card",
    "booking",
    "cabin",
    "route",
    "weather",
    "office",
    "limit",
    "reason",
    "number",
]


def prose(random, sentences):
    return " ".join(
        f"{' '.join(random.choices(_WORDS, k=random.randint(8, 16))).capitalize()}." for _ in range(sentences)
    )


def made_up_chats(count, turns=(3, 7), seed=0):
    random = Random(seed)
    return [
        [
            {"role": role, "content": prose(random, random.randint(*length))}
            for _ in range(random.randint(*turns))
            for role, length in (("user", (1, 4)), ("assistant", (4, 14)))
        ]
        for _ in range(count)
    ]


PROMPT = "\n".join(["You are a sample airline's support agent.", *(prose(Random(n), 3) for n in range(40))])
TOOLS = [
    {
        "name": name,
        "description": prose(Random(name), 3),
        "input_schema": {"type": "object", "properties": {"id": {"type": "string"}}},
    }
    for name in ("find_booking", "cancel_booking", "change_seat", "add_bag", "send_voucher", "call_person")
]


class Api:
    """Bills requests. Send them in time order."""

    def __init__(self):
        self._entries = {}

    def usage(self, request, at, workspace=""):
        blocks = list(self._blocks(request))
        digest, prefixes, size = sha256(f"{workspace}{request['model']}".encode()), [], 0
        for kind, block in blocks:
            text = json.dumps({name: value for name, value in block.items() if name != "cache_control"})
            if kind not in ("tool", "system"):
                digest.update(json.dumps([request.get("tool_choice"), request.get("thinking")]).encode())
            digest.update(f"{kind}{text}".encode())
            size += round(len(text) / (3.1 if kind == "tool" else 4.6))
            prefixes.append((digest.hexdigest(), size))
        marked = [
            at
            for at, (_, block) in enumerate(blocks)
            if "cache_control" in block and prefixes[at][1] >= LEAST_CACHED
        ]
        reachable = [prefixes[each] for end in marked for each in range(max(0, end - LOOKBACK), end + 1)]
        alive = [
            each
            for each in reachable
            if each[0] in self._entries and at - self._entries[each[0]][0] <= self._entries[each[0]][1]
        ]
        key, read = max(alive, key=lambda each: each[1], default=(None, 0))
        if key:
            self._entries[key] = at, self._entries[key][1]
        is_long = bool(marked) and blocks[marked[-1]][1]["cache_control"].get("ttl") == "1h"
        for end in marked:
            self._entries[prefixes[end][0]] = at, timedelta(minutes=60 if is_long else 5)
        written = prefixes[marked[-1]][1] - read if marked else 0
        return {
            "input_tokens": size + 3 - read - written,
            "cache_read_input_tokens": read,
            "cache_creation_input_tokens": written,
            "cache_creation": {"ephemeral_1h_input_tokens": written * is_long},
        }

    @staticmethod
    def _blocks(request):
        yield from (("tool", tool) for tool in request.get("tools", []))
        yield from (("system", block) for block in _as_blocks(request.get("system", [])))
        for message in request["messages"]:
            yield from ((message["role"], block) for block in _as_blocks(message["content"]))


@dataclass
class Bot:
    """`habit` is a key of `FAULTS`, or one of `SOUND`. It begins with the chat numbered `since`."""

    app: str
    habit: str = "plain"
    since: int = 0
    prompt: str = PROMPT
    tools: list = field(default_factory=lambda: TOOLS)
    start: datetime = START
    seconds_between_chats: float = 120

    def calls(self, chats):
        """The bodies of `POST /calls`, in time order."""
        planned = sorted(
            (call for number, chat in enumerate(chats) for call in self._chat(number, chat)),
            key=lambda call: call[0],
        )
        api, calls = Api(), []
        for at, number, request, reply, labels in planned:
            usage = api.usage(request, at, labels.pop("workspace", ""))
            usage["output_tokens"] = len(json.dumps(reply)) // 4
            response = {
                "id": f"msg_{uuid4().hex}",
                "model": request["model"],
                "content": _as_blocks(reply),
                "usage": usage,
            }
            labels = {
                "user_id": f"user-{number}",
                "session_id": f"{self.app}-{number}",
                "app": self.app,
                **labels,
            }
            calls.append(
                {
                    **labels,
                    "created_at": at.isoformat(),
                    "latency_ms": 900,
                    "request": request,
                    "response": response,
                }
            )
        return calls

    def _chat(self, number, chat):
        habit = self.habit if number >= self.since else "plain"
        pace, random = Random(number), Random(f"{habit} {number}")
        at = self.start + timedelta(seconds=self.seconds_between_chats * (number + pace.random()))
        replies = [index for index, each in enumerate(chat) if index and each["role"] == "assistant"]
        if habit == "time in the newest message":
            chat = [_prefixed(each, f"[Sent at 09:{index % 60:02}] ") for index, each in enumerate(chat)]
        for count, stop in enumerate(replies):
            is_paused = "pauses" in habit and _starts_turn(chat[stop - 1]) and random.random() < 0.6
            at += timedelta(seconds=pace.uniform(5, 40) + is_paused * random.uniform(400, 1500))
            request = self._request(
                habit, number, at, chat[:stop], random, is_late=count >= len(replies) // 2
            )
            labels = {"workspace": str(random.random())} if habit == "calls spread over workspaces" else {}
            if habit == "regenerated replies" and count == 1:
                yield at - timedelta(seconds=3), number, request, "Let me think about that again.", {}
            yield at, number, request, chat[stop]["content"], labels
            if habit == "side calls":
                side = {
                    "model": "claude-haiku-4-5",
                    "max_tokens": 5,
                    "system": "Is this abusive? Answer yes or no.",
                }
                question = [{"role": "user", "content": json.dumps(chat[stop - 1]["content"])}]
                yield at + timedelta(seconds=1), number, {**side, "messages": question}, "no", {}

    def _request(self, habit, number, at, messages, random, *, is_late):  # noqa: C901 (one case for each habit)
        marker = (
            {"cache_control": {"type": "ephemeral", "ttl": "1h"}} if habit.startswith("one-hour") else MARKER
        )
        request, prompt, tools, below = {"model": MODEL, "max_tokens": 1024}, self.prompt, self.tools, []
        turns = [index for index, each in enumerate(messages) if _starts_turn(each)]
        match habit:
            case "time in the prompt":
                prompt = f"Current time: {at:%Y-%m-%d %H:%M:%S}\n{prompt}"
            case "request id at the prompt's end":
                prompt = f"{prompt}\nQuote reference R{random.getrandbits(40)} if asked."
            case "customer's name at the top":
                prompt = f"You are speaking with {_name(number)}.\n{prompt}"
            case "retrieved text in the prompt":
                prompt = "\n".join(
                    [prompt, "Articles:", *(prose(Random(-n), 2) for n in random.sample(range(1, 30), 2))]
                )
            case "name below the marker":
                below = [
                    {"type": "text", "text": f"You are speaking with {_name(number)}. Greet them by name."}
                ]
            case "one release":
                prompt = f"{prompt}\nOffer a voucher after any delay."
            case "shuffled tools":
                tools = random.sample(tools, len(tools))
            case "tools chosen for each call":
                dropped = random.choice(tools)
                tools = [tool for tool in tools if tool is not dropped]
            case "time in a tool":
                tools = [
                    {**tools[0], "description": f"As of {at:%H:%M:%S}. {tools[0]['description']}"},
                    *tools[1:],
                ]
            case "model changed in mid-chat" if is_late:
                request["model"] = OTHER_MODEL
            case "tool choice that varies":
                request["tool_choice"] = {"type": "auto", "disable_parallel_tool_use": len(messages) % 4 == 1}
            case "sliding window":
                messages = messages[turns[-4:][0] :]
            case "history cut in steps":
                messages = messages[turns[max(0, (len(turns) - 2) // 4 * 4)] :]
            case "time in the first message":
                messages = [_prefixed(messages[0], f"[It is now {at:%H:%M:%S}] "), *messages[1:]]
        system = [{"type": "text", "text": prompt, **({} if habit == "no markers" else marker)}, *below]
        if habit not in ("no markers", "marker on the prompt only"):
            *blocks, last = _as_blocks(messages[-1]["content"])
            messages = [*messages[:-1], {**messages[-1], "content": [*blocks, {**last, **marker}]}]
        return {**request, "tools": tools, "system": system, "messages": messages}


def bill(calls):
    """In nano-dollars."""
    prices = PriceList.load()
    return sum(prices.cost_of(each["response"]["model"], each["response"]["usage"], START) for each in calls)


def record(calls, at_once=100):
    for start in range(0, len(calls), at_once):
        record_calls([CallIn.model_validate(each) for each in calls[start : start + at_once]])


def _name(number):
    return "".join(Random(number).choices("aeiklmnorst", k=7)).capitalize()


def _as_blocks(content):
    return [{"type": "text", "text": content}] if isinstance(content, str) else content


def _starts_turn(message):
    return message["role"] == "user" and isinstance(message["content"], str)


def _prefixed(message, text):
    return {**message, "content": text + message["content"]} if _starts_turn(message) else message
