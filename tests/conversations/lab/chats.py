"""Made-up transcripts whose sizes, times and needed facts are known."""

import random
from datetime import UTC, datetime, timedelta

from conversations.context import Entry, History, Source
from conversations.context.tokens import MESSAGE_TOKENS
from tests.support.chats import saved_chat

NOON = datetime(2026, 12, 1, 12, tzinfo=UTC)
MODEL = "claude-sonnet-4-6"
NOUNS = "parcel garden window invoice ticket kitchen bicycle letter market river lamp coat table door".split()  # noqa: SIM905


def words(tokens):
    return " word" * tokens


def even_source(turns, *, size=75, system=500, gap=timedelta(seconds=30), model=MODEL):
    """Each message adds exactly `size` tokens to a prompt."""
    entries = [
        Entry.of(role, words(size - MESSAGE_TOKENS), NOON + turn * gap)
        for turn in range(turns)
        for role in ("user", "assistant")
    ]
    return Source(History(entries), model, words(system), token_factor=1)


def small_talk(chance, sentences=3):
    return " ".join(
        "The {} by the {} is near a {} and a {}.".format(*chance.sample(NOUNS, 4)) for _ in range(sentences)
    )


def order_chat(turns=30, **fields):
    """The order number is given in turn 1, and the last reply repeats it."""
    chance = random.Random(turns)
    filler = [small_talk(chance) for _ in range(2 * turns - 4)]
    said = ["My order number is 48213.", "Thank you.", *filler, "Which order was it?", "It was order 48213."]
    return saved_chat(*said, **fields)


def agent_source(turns, seed=0, *, thinks=False):
    """A support agent with tools. Users give references and preferences, which later replies reuse."""
    chance, entries, references = random.Random(seed), [], []

    def say(role, content):
        entries.append(Entry.of(role, content, NOON + timedelta(seconds=20 * len(entries))))

    for turn in range(turns):
        question = small_talk(chance, 2)
        if turn % 3 == 0:
            references.append(f"AB{chance.randrange(10_000, 99_999)}")
            question += f" The booking reference is {references[-1]}."
        if turn % 10 == 5:
            question += " I prefer the {} with a {}.".format(*chance.sample(NOUNS, 2))
        say("user", question)
        if turn % 4 == 1:
            thought = {"type": "thinking", "thinking": small_talk(chance), "signature": "s"}
            call = {"type": "tool_use", "id": f"t{turn}", "name": "find", "input": {"id": references[-1]}}
            say("assistant", [thought, call] if thinks else [call])
            say(
                "user",
                [{"type": "tool_result", "tool_use_id": f"t{turn}", "content": small_talk(chance, 15)}],
            )
        say("assistant", f"{small_talk(chance)} That is for {chance.choice(references[-10:])}.")
    return Source(History(entries), MODEL, words(1100))
