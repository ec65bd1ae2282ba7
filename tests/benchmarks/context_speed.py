"""How the time to get a `hybrid` context grows with the conversation.

python -m tests.benchmarks.context_speed DATA_FOLDER

It times `build` alone, and the API's route in this process on a scratch SQLite database, in CPU-milliseconds.
"""

import argparse
import json
import os
import statistics
import time
from itertools import count, islice
from pathlib import Path

import django
from django.core.management import call_command

from conversations.context import Entry, History, Settings, Source, build
from conversations.formats.openai import convert_messages

LENGTHS = (1000, 10_000)
QUESTION = "And my booking?"
SHIFTED_DIGITS = [str.maketrans("0123456789", ("0123456789" * 2)[by : by + 10]) for by in range(10)]


def endless(path):
    """The support chats as one conversation. Each pass has other digits, so that new facts keep coming."""
    chats = [json.loads(line)["messages"] for line in path.read_text().splitlines()]
    for lap in count():
        for chat in chats:
            for said in convert_messages([said for said in chat if said["role"] != "system"]):
                yield {"role": said["role"], "content": renumbered(said["content"], SHIFTED_DIGITS[lap % 10])}


def renumbered(value, digits):
    if isinstance(value, dict):
        return {key: renumbered(each, digits) for key, each in value.items()}
    if isinstance(value, list):
        return [renumbered(each, digits) for each in value]
    return value.translate(digits) if isinstance(value, str) else value


class Engine:
    def __init__(self):
        self.source = Source(History(), "claude-sonnet-4-6")

    def store(self, messages):
        for said in messages:
            self.source.history.append(Entry.of(**said))

    def fetch(self):
        assert build(self.source, Settings("hybrid"), message=QUESTION).request


class Route:
    """After each turn, the worker brings the summary and the memory up to date."""

    def __init__(self):
        from ctxadmin.models import ApiKey
        from tests.conftest import ApiClient

        key = ApiKey.issue(f"benchmark {id(self)}")[1]
        self.api = ApiClient(headers={"Authorization": f"Bearer {key}"}, SERVER_NAME="localhost")
        self.url = "/conversations/" + self.api.post("/conversations", {"user_id": "u"}).json()["id"]

    def store(self, messages):
        from ctxkit import jobs

        assert self.api.post(f"{self.url}/messages", {"messages": messages}).status_code < 300
        while jobs.run_next(jobs.SLOW):
            pass

    def fetch(self):
        assert (
            self.api.post(f"{self.url}/context", {"message": QUESTION, "strategy": "hybrid"}).status_code
            == 200
        )


def measure(kind, path, turns):
    """A live bot's turns: get a context, then store two more messages. The lengths take turns."""
    bots = [(kind(), endless(path), length, []) for length in LENGTHS]
    for turn in range(1 + turns):
        for bot, coming, length, times in bots:
            bot.store(list(islice(coming, 2 if turn else length)))
            started = time.thread_time()
            bot.fetch()
            times.append((time.thread_time() - started) * 1000)

    short, long = [(times[0], statistics.median(times[1:]), statistics.mean(times[1:])) for *_, times in bots]
    print(f"\n{kind.__name__:12}{'First':>9}{'Median':>9}{'Mean':>9}")
    for length, row in zip(LENGTHS, (short, long), strict=True):
        print(f"{length:<12,}" + "".join(f"{value:9.1f}" for value in row))
    print(f"{'Ratio':12}" + "".join(f"{b / a:8.2f}×" for a, b in zip(short, long, strict=True)))


def main():
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("data", type=Path)
    parser.add_argument("--turns", type=int, default=200)
    options = parser.parse_args()
    os.environ["DJANGO_SETTINGS_MODULE"] = "tests.settings"
    os.environ.pop("DATABASE_URL", None)
    django.setup()
    call_command("migrate", verbosity=0)
    for kind in (Engine, Route):
        measure(kind, options.data / "support-chats.jsonl", options.turns)


if __name__ == "__main__":
    main()
