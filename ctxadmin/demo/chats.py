"""Puts the sample conversations together from the scripts in `scripts/`."""

import tomllib
from collections.abc import Iterator
from dataclasses import dataclass, field, replace
from functools import cache
from importlib.resources import files
from random import Random
from string import Template
from typing import Any

from conversations.context import Block

Script = dict[str, Any]
# `user` and `bot`; perhaps `thinking`, `document`, and a `tool` with `input` and `result`.
Turn = dict[str, Any]

DAYS = 30
FORGOT_EXAMPLE = "order-number"
FORGOT_EXAMPLE_USER = "sample-customer-7"
PLANNING = "planning-meeting"
HEAVY_USER = "sample-heavy-user"

TENANTS = ["sample-outfitters", "sample-bakery", "sample-bookshop"]
ITEMS = ["rain jacket", "sleeping bag", "backpack", "tent", "down vest", "bivvy bag", "dry bag", "fleece"]


@dataclass(frozen=True)
class Bot:
    app: str
    model: str
    system_prompt: str
    tools: list[Block] = field(default_factory=list)
    max_turns: int | None = None  # The bot's own trimming. One that sends everything uses the prompt cache.
    has_side_calls: bool = False


@dataclass(frozen=True)
class Chat:
    session_id: str
    user_id: str
    title: str
    bot: Bot
    turns: list[Turn]
    days_ago: int
    tags: dict[str, str] = field(default_factory=dict)
    complaint: str = ""  # The comment on a bad score for its last reply.


@cache
def script(name: str) -> Script:
    return tomllib.loads((files("ctxadmin.demo") / "scripts" / f"{name}.toml").read_text("utf-8"))


def sample_chats(random: Random) -> Iterator[Chat]:
    shop = _bot("shop", "shop-support", "claude-sonnet-4-6", max_turns=20)
    chinese = _bot("shop-chinese", "shop-support-zh", "claude-haiku-4-5", max_turns=20)
    agent = replace(_bot("agent", "on-call-agent", "claude-opus-4-6"), has_side_calls=True)
    preview = replace(shop, app="staging", model="sample-model-without-a-price")

    def everyday(name: str, bot: Bot, user_id: str, days_ago: int, topics: int) -> Chat:
        title, turns = _random_chat(script(name), topics, random)
        return Chat(f"chat-{random.getrandbits(32):08x}", user_id, title, bot, turns, days_ago)

    for _ in range(135):
        customer = f"sample-customer-{random.randint(1, 45)}"
        yield everyday("shop", shop, customer, random.randrange(DAYS), random.choice([0, 1, 1, 2, 3]))
    for _ in range(24):
        customer = f"sample-customer-{random.randint(46, 57)}"
        yield everyday("shop-chinese", chinese, customer, random.randrange(DAYS), random.randint(0, 2))
    for _ in range(22):
        engineer = random.randint(1, 3)
        chat = everyday(
            "agent", agent, f"sample-engineer-{engineer}", random.randrange(DAYS), random.randint(2, 4)
        )
        yield replace(chat, tags={"tenant": TENANTS[engineer - 1]})
    for days_ago in (0, 0, 0, 1, 1, 1, 1, 5, 9, 16, 23, 29):
        yield everyday("shop", shop, HEAVY_USER, days_ago, 3)
    for days_ago in (2, 4, 6):
        yield everyday("shop", preview, "sample-tester", days_ago, 0)

    yield _forgot_example("shop", shop, FORGOT_EXAMPLE, FORGOT_EXAMPLE_USER)
    yield _forgot_example("shop-chinese", chinese, f"{FORGOT_EXAMPLE}-zh", "sample-customer-50")
    meeting = script("planning")
    minutes = _bot("planning", "meeting-notes", "claude-sonnet-4-6", max_turns=11)
    yield Chat(PLANNING, "sample-engineer-1", meeting["title"], minutes, meeting["turns"], days_ago=2)
    library = _bot("library", "document-search", "claude-haiku-4-5")
    reviews = [_review(item, random) for item in ITEMS + [f"junior {item}" for item in ITEMS[:5]]]
    yield Chat("long-documents", "sample-buyer", script("library")["title"], library, reviews, days_ago=3)
    yield from _troubled_chats(shop)


def _troubled_chats(bot: Bot) -> Iterator[Chat]:
    troubles = (trouble for trouble in script("troubles")["chats"] for _ in range(trouble["times"]))
    for number, trouble in enumerate(troubles, 1):
        details = _details(Random(number))
        turns = [_fill(turn, details) for turn in trouble["turns"]]
        labels = f"trouble-{number}", f"sample-customer-{60 + number}", _fill(trouble["title"], details)
        yield Chat(*labels, bot, turns, days_ago=0, complaint=trouble.get("complaint", ""))


def catalogue_chats(app: str, count: int, days: int, random: Random) -> Iterator[Chat]:
    """Short chats with a bot whose prompt lists the whole catalogue, and is long enough to be cached."""
    shop = script("shop")
    stock = [f"{item}, size {size}: ${20 + 3 * len(item) + size}." for item in ITEMS for size in range(1, 13)]
    bot = Bot(app, "claude-sonnet-4-6", "\n".join([shop["system_prompt"].strip(), "", "In stock:", *stock]))
    for _ in range(count):
        said, details = random.choice(shop["topics"])["turns"], _details(random)
        turns = [_fill(turn, details) for turn in said[: random.randint(2, 3)]]
        session_id, user_id = f"chat-{random.getrandbits(32):08x}", f"sample-visitor-{random.randint(1, 20)}"
        yield Chat(session_id, user_id, "", bot, turns, days_ago=random.randint(1, days))


def advice_chats(app: str, model: str, days: int, each_day: int, random: Random) -> Iterator[Chat]:
    """Chats with a bot whose prompt describes every product, and which is sent tools that it never needs."""
    shop = script("shop")
    stock = [
        f"{item.capitalize()}, model {size}: ${20 + 3 * len(item) + size}, {90 * size + 7 * len(item)} g, "
        f"rated to {10 - size} °C, from the {random.choice(['north', 'south'])} warehouse."
        for item in ITEMS
        for size in range(1, 25)
    ]
    bot = Bot(app, model, "\n".join([shop["system_prompt"].strip(), "", "Products:", *stock]), shop["tools"])
    for days_ago in [*[0] * 2 * each_day, *sorted([*range(days)] * each_day)]:
        said = [turn for topic in random.sample(shop["topics"], 2) for turn in topic["turns"][:2]]
        turns = [_fill(turn, _details(random)) for turn in said]
        session_id, user_id = f"chat-{random.getrandbits(32):08x}", f"sample-visitor-{random.randint(1, 20)}"
        yield Chat(session_id, user_id, "", bot, turns, days_ago)


def _bot(name: str, app: str, model: str, max_turns: int | None = None) -> Bot:
    return Bot(app, model, script(name)["system_prompt"].strip(), script(name).get("tools", []), max_turns)


def _forgot_example(name: str, bot: Bot, session_id: str, user_id: str) -> Chat:
    forgot_example = script(name)["forgot_example"]
    small_talk = [turn for topic in script(name)["topics"] for turn in topic["turns"]]
    turns = forgot_example["opening"] + small_talk + forgot_example["closing"]
    return Chat(session_id, user_id, forgot_example["title"], bot, turns, days_ago=0)


def _random_chat(texts: Script, topics: int, random: Random) -> tuple[str, list[Turn]]:
    case = random.choice(texts["cases"])
    small_talk = [turn for topic in random.sample(texts["topics"], topics) for turn in topic["turns"]]
    details = _details(random)
    turns = case["opening"] + small_talk + case["closing"]
    return _fill(case["title"], details), [_fill(turn, {**details, "log": _log(random)}) for turn in turns]


def _details(random: Random) -> dict[str, str]:
    return {
        "order": str(random.randint(50_000, 72_999)),
        "item": random.choice(ITEMS),
        "price": f"${random.randint(39, 329)}.{random.choice(['00', '50', '95'])}",
        "tracking": f"TRK{random.randrange(10**9):09}",
        "ticket": f"CS-{random.randint(1000, 9999)}",
        "code": f"TRAIL{random.choice([10, 15, 20])}",
        "day": random.choice(["Monday", "Tuesday", "Wednesday", "Thursday", "Friday"]),
        "address": f"{random.randint(2, 240)} Sample {random.choice(['Street', 'Road', 'Lane', 'Avenue'])}",
        "service": random.choice(["checkout", "catalogue", "search", "basket"]),
        "deploy": f"rel-{random.randint(2000, 2999)}",
    }


def _log(random: Random) -> str:
    def line() -> str:
        status, ms = (
            (504, random.randint(4000, 9000)) if random.random() < 0.2 else (200, random.randint(9, 90))
        )
        path = random.choice(["items", "basket", "stock", "prices"])
        return f"host={random.choice('abcd')} GET /{path} status={status} took {ms} ms"

    return "\n".join(line() for _ in range(80))


def _review(item: str, random: Random) -> Turn:
    """A question with a retrieved report of about 17,000 tokens."""
    texts = script("library")
    fault = random.choice(texts["faults"])
    failures = [random.random() < 0.06 for _ in range(290)]
    details = {
        "item": item,
        "report": f"QR-{random.randint(100, 999)}",
        "fault": fault,
        "batches": len(failures),
        "failed": sum(failures),
    }
    paragraphs = [
        _fill(
            random.choice(texts["failed" if failed else "passed"]),
            {"batch": batch, "drawn": random.randint(8, 40), "fault": fault},
        )
        for batch, failed in enumerate(failures, 1)
    ]
    document = {"title": _fill(texts["heading"], details), "text": "\n\n".join(paragraphs)}
    return {
        "user": _fill(texts["question"], details),
        "bot": _fill(texts["answer"], details),
        "document": document,
    }


def _fill(texts: Any, details: dict[str, Any]) -> Any:
    if isinstance(texts, dict):
        return {name: _fill(value, details) for name, value in texts.items()}
    return Template(texts).safe_substitute(details)
