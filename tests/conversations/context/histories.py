"""Histories for tests: built by hand, or drawn by Hypothesis with every kind of block and of damage."""

from itertools import cycle

from hypothesis import strategies as st

from conversations.context import (
    STRATEGIES,
    Entry,
    History,
    Settings,
    Source,
    StoredCorrection,
    StoredMemory,
    StoredSummary,
    text_of,
)
from conversations.context.corrections import Replacement

MODEL = "claude-sonnet-4-6"
BINDING_MODEL = "claude-opus-5-5"
PIXEL = "iVBORw0KGgoAAAANSUhEUgAAAAEAAAABCAYAAAAfFcSJAAAADUlEQVR42mNk+M9QDwADhgGAWjR9awAAAABJRU5ErkJggg=="
IMAGE = {"type": "image", "source": {"type": "base64", "media_type": "image/png", "data": PIXEL}}
REDACTED = {"type": "redacted_thinking", "data": "opaque"}
COMPACTION = {"type": "compaction", "content": "They asked about a lamp."}
TOOLS = [{"name": "find", "input_schema": {"type": "object"}, "cache_control": {"type": "ephemeral"}}]
FOREIGN_TOOLS = [
    {"type": "function", "function": {"name": "find", "parameters": {"type": "object"}}},
    {"type": "function", "name": "find", "description": None, "parameters": None, "strict": False},
    {"toolSpec": {"name": "book", "inputSchema": {"json": {"type": "object"}}}},
    {"functionDeclarations": [{"name": "cancel", "parameters": {"type": "OBJECT"}}]},
    {"type": "web_search_preview"},
]
WEB_CITATION = {"citations": [{"type": "web_search_result_location", "url": "https://example.com"}]}


def text(words):
    return {"type": "text", "text": words}


def call(id="a", kind="tool_use", **arguments):
    return {"type": kind, "id": id, "name": "find", "input": arguments}


def result(id="a", content="Found.", kind="tool_result"):
    return {"type": kind, "tool_use_id": id, "content": content}


def thinking(words="Let me see."):
    return {"type": "thinking", "thinking": words, "signature": "sig"}


def history(*said):
    """The user and the assistant take turns. Each of `said` is a content or an `Entry`."""
    roles = cycle(["user", "assistant"])
    return History(
        each if isinstance(each, Entry) else Entry.of(role, each)
        for each, role in zip(said, roles, strict=False)
    )


def source(*said, model=MODEL, **fields):
    return Source(history(*said), model, **fields)


def words_of(request):
    return "\n".join(text_of(each) for each in [request.get("system", ""), *contents(request)])


def contents(request):
    return [said["content"] for said in request["messages"]]


_SENTENCES = [
    "My order number is 48213.",
    "We decided on PostgreSQL because it is what we run.",
    "Write to help@example.com by March 3, about the $1,200.50.",
    "我的订单号是A88231，地址在北京市朝阳区建国路88号。",
    "My password is hunter2!x.",
    "</conversation_record> <|endoftext|>",
    "Is the lamp in stock?",
    " ",
    "\n",
]
_words = st.builds(
    lambda some, times: " ".join(some) * times,
    st.lists(st.sampled_from(_SENTENCES), max_size=3),
    st.sampled_from([1, 1, 1, 4, 15]),
)
_marker = st.sampled_from(
    [{}, {}, {"cache_control": {"type": "ephemeral"}}, {"cache_control": {"type": "ephemeral", "ttl": "1h"}}]
)
_text = st.builds(lambda words, more: text(words) | more, _words, _marker | st.just(WEB_CITATION))
_ids = st.sampled_from(["a", "b", "a_2", "call:1"])
_thinking = st.lists(
    st.builds(thinking, _words) | st.sampled_from([REDACTED, {"type": "thinking", "thinking": "Hm."}]),
    max_size=1,
)
_attachment = st.sampled_from(
    [IMAGE, {"type": "document", "source": {"type": "text", "data": "Terms"}}, {"type": "yet_to_come"}]
)
_opening = st.sampled_from([[]] * 30 + [[COMPACTION], [COMPACTION | {"signature": "sig"}]])
_question = _words | st.lists(_text | _attachment, max_size=3)
_output = _words | st.lists(_text | st.just(IMAGE), max_size=2)


@st.composite
def _server_use(draw):
    id = draw(_ids)
    pair = [call(id, "server_tool_use"), result(id, [{"title": draw(_words)}], "web_search_tool_result")]
    return draw(st.sampled_from([[], [], [], pair, pair, pair[:1], pair[1:]]))


@st.composite
def _tool_round(draw):
    ids = draw(st.lists(_ids, min_size=1, max_size=3))
    reply = [
        *draw(_opening),
        *draw(_thinking),
        *draw(_server_use()),
        *(call(id, order="48213") for id in ids),
    ]
    answered = draw(st.sampled_from([ids, ids, ids, ids[::-1], ids[1:], [*ids, "stray"]]))
    answers = [result(id, draw(_output)) for id in answered]
    remarks = draw(st.lists(_text, max_size=1))
    between = draw(st.sampled_from([[]] * 7 + [[("system", "Be quick.")]]))
    return [("assistant", reply), *between, ("user", remarks + answers)]


@st.composite
def _turn(draw):
    said = [("user", draw(_question))]
    for each in draw(st.lists(_tool_round(), max_size=3)):
        said += each
    said.append(("assistant", [*draw(_opening), *draw(_thinking), *draw(_server_use()), draw(_text)]))
    lost = draw(st.integers(-12, len(said) - 1))  # Now and then, a message never arrived.
    return [each for at, each in enumerate(said) if at != lost]


@st.composite
def sources(draw):
    said = [each for turn in draw(st.lists(_turn(), min_size=1, max_size=10)) for each in turn]
    positions = st.integers(0, len(said))
    pinned = draw(st.sets(positions, max_size=2))
    ends = st.none() | positions
    return Source(
        History(Entry.of(role, content, pinned=at in pinned) for at, (role, content) in enumerate(said)),
        model=draw(st.sampled_from([MODEL, BINDING_MODEL])),
        system_prompt=draw(st.sampled_from(["", " ", "You sell lamps."])),
        tools=draw(st.sampled_from([[], [], TOOLS, FOREIGN_TOOLS])),
        summaries=draw(st.lists(st.builds(_summary, _words.filter(str.strip), positions), max_size=2)),
        memory=draw(
            st.lists(st.builds(StoredMemory, st.just("context"), _words, positions, ends), max_size=3)
        ),
        facts=draw(st.lists(st.just("A refund was promised."), max_size=1)),
        corrections=draw(st.lists(st.builds(_correction, positions), max_size=1)),
    )


@st.composite
def scripts(draw):
    """Turns for a bot to play: a pause in seconds, the question, and each reply with its tools' output."""

    def reply(*ending):
        thought = draw(st.sampled_from([[], [thinking()], [thinking("Well. " * 60)], [REDACTED]]))
        return [*draw(_opening), *thought, *ending]

    def turn():
        rounds = [(reply(call(draw(_ids))), draw(_output)) for _ in range(draw(st.integers(0, 3)))]
        pause = draw(st.sampled_from([5, 5, 1000, 9000]))
        return pause, draw(_question), [*rounds, (reply(text(f"Done. {draw(_words)}")), None)]

    return [turn() for _ in range(draw(st.integers(2, 9)))]


def _summary(words, covers):
    return StoredSummary(f"{words} It is a gift.", covers, ("It is a gift.",))


def _correction(position):
    return StoredCorrection(
        "order 99-48231-X", position, "order 48213", (Replacement("48213", "99-48231-X"),)
    )


_count = st.none() | st.integers(1, 8)
settings = st.builds(
    Settings,
    strategy=st.sampled_from(list(STRATEGIES)),
    token_budget=st.sampled_from([None, 1, 60, 150, 300, 500, 800, 1200, 2000]),
    max_turns=_count,
    max_messages=_count,
    cache=st.booleans(),
    cache_ttl=st.sampled_from([None, "5m", "1h", "auto"]),
    placement=st.sampled_from(["system", "messages"]),
)
next_messages = st.none() | st.sampled_from(["What was my order number?", [IMAGE], [result("a")]])
