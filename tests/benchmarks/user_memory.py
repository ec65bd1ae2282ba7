"""Memory across conversations: the evidence that it sends, and how its time grows with a user's past.

python -m tests.benchmarks.user_memory DATA_FOLDER

Each long chat is cut into conversations of 25 messages, a day apart, and each question is asked in a new one.
The times are those of the API's route, in this process, on a scratch SQLite database.
"""

import argparse
import json
import os
import statistics
import time
from datetime import UTC, datetime, timedelta
from itertools import count, cycle, islice
from pathlib import Path

import django
from django.core.management import call_command

from conversations.context import Settings, build, text_of

PIECE = 25
BUDGET = 2000
START = datetime(2023, 1, 1, 12, tzinfo=UTC)
TIMED_TURNS = 60


class Bot:
    def __init__(self):
        from ctxadmin.models import ApiKey
        from tests.conftest import ApiClient

        key = ApiKey.issue("benchmark")[1]
        self.api = ApiClient(headers={"Authorization": f"Bearer {key}"}, SERVER_NAME="localhost")

    def store(self, user, messages=(), day=0):
        dated = [each | {"created_at": (START + timedelta(days=day)).isoformat()} for each in messages]
        return self.api.post("/conversations", {"user_id": user, "messages": dated}).json()["id"]

    def remember(self, user):
        from ctxkit import jobs

        while self.api.post(f"/users/{user}/memory").json()["queued"]:
            while jobs.run_next(jobs.SLOW):
                pass

    def fetch(self, conversation, question, **settings):
        body = {"token_budget": BUDGET, "user_memory": True, "message": question, **settings}
        context = self.api.post(f"/conversations/{conversation}/context", body).json()
        assert context["tokens"] <= BUDGET


def pieces(chat):
    return [chat["messages"][at : at + PIECE] for at in range(0, len(chat["messages"]), PIECE)]


def evidence(bot, chats):
    from conversations.models import Conversation
    from conversations.sources import source_of

    settings = Settings("hybrid", BUDGET, user_memory=True)
    for chat in chats:
        for day, piece in enumerate(pieces(chat)):
            bot.store(chat["session_id"], piece, day)
    for title in ("Messages alone", "With rule-made items"):
        shares = []
        for chat in chats:
            with source_of(Conversation.objects.get(pk=bot.store(chat["session_id"]))) as source:
                for asked in chat["questions"]:
                    context = build(source, settings, message=asked["question"])
                    assert not context.over_budget
                    sent = words_of(context.request)
                    shares.append(
                        statistics.mean(chat["messages"][at]["content"] in sent for at in asked["evidence"])
                    )
            bot.remember(chat["session_id"])
        print(
            f"{title:24} {statistics.mean(shares):.1%} of the evidence for {len(shares)} questions",
            flush=True,
        )


def words_of(request):
    return "\n".join(text_of(each["content"]) for each in request["messages"])


def speed(bot, chats, sizes):
    """Each copy of a chat has other words here and there, so that its messages and items are no repeats."""
    from conversations.user_memory import recollecting

    def copies():
        for lap in count():
            for piece in (piece for chat in chats for piece in pieces(chat)):
                yield [each | {"content": each["content"].replace("ing ", f"ing x{lap} ")} for each in piece]

    def timed(conversation, **settings):
        started = time.thread_time()
        bot.fetch(conversation, next(questions), **settings)
        return (time.thread_time() - started) * 1000

    questions = cycle(asked["question"] for asked in chats[0]["questions"])
    print(f"\n{'Conversations':14}{'Ever first':>12}{'Cold':>8}{'New one':>9}{'Median':>8}{'Off':>8}  CPU-ms")
    for size in sizes:
        user, coming = f"{size} conversations", copies()
        for day, piece in enumerate(islice(coming, size)):
            bot.store(user, piece, day)
        bot.remember(user)
        current = bot.store(user, next(coming)[:4], size)
        first = timed(current)
        recollecting._pasts.clear()
        cold = timed(current)
        on, off = zip(
            *((timed(current), timed(current, user_memory=False)) for _ in range(TIMED_TURNS)), strict=True
        )
        new = timed(bot.store(user))
        print(
            f"{size:<14,}{first:12.0f}{cold:8.0f}{new:9.0f}{statistics.median(on):8.1f}{statistics.median(off):8.1f}"
        )


def main():
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("data", type=Path)
    parser.add_argument("--only", choices=["evidence", "speed"])
    parser.add_argument("--sizes", type=int, nargs="+", default=[10, 100, 1000])
    options = parser.parse_args()
    os.environ["DJANGO_SETTINGS_MODULE"] = "tests.settings"
    os.environ.pop("DATABASE_URL", None)
    django.setup()
    call_command("migrate", verbosity=0)
    chats = [json.loads(line) for line in (options.data / "long-chats.jsonl").read_text().splitlines()]
    bot = Bot()
    if options.only != "speed":
        evidence(bot, chats)
    if options.only != "evidence":
        speed(bot, chats, options.sizes)


if __name__ == "__main__":
    main()
