"""How often the Forgot flag is false.

python -m tests.benchmarks.forgot DATA_FOLDER [--show]

The replies in these chats were written with the whole history in view, so nothing was forgotten. Each chat is
recorded as if its bot had sent only the last few turns, on a scratch SQLite database. Every flag is false.
"""

import argparse
import json
import os
from pathlib import Path

import django
from django.core.management import call_command

from conversations.context import starts_turn
from conversations.formats.openai import convert_messages
from tests.support.claude import message

FILES = ("support-chats.jsonl", "long-chats.jsonl", "chinese-chats.jsonl")
MOST_MESSAGES = 200


def calls(chat, turns):
    said = convert_messages([each for each in chat["messages"] if each["role"] != "system"])[:MOST_MESSAGES]
    said = [{"role": each["role"], "content": each["content"]} for each in said]
    starts = []
    for at, each in enumerate(said):
        if starts_turn(each["role"], each["content"]):
            starts.append(at)
        elif each["role"] == "assistant" and starts:
            content = each["content"]
            yield {
                "user_id": f"{turns} turns",
                "session_id": chat["session_id"],
                "agent": "main",
                "request": {"model": "claude-sonnet-4-6", "messages": said[starts[-turns:][0] : at]},
                "response": message(content) if isinstance(content, str) else message(content=content),
            }


def measure(path, turns, show):
    from conversations.formats.records import CallIn
    from conversations.recording.calls import record_calls

    cut = flagged = 0
    for chat in map(json.loads, path.read_text().splitlines()):
        made = list(calls(chat, turns))
        conversation = record_calls([CallIn.model_validate(call) for call in made])[-1].conversation
        cut += made[-1]["request"]["messages"][0] != made[0]["request"]["messages"][0]
        for exchange in conversation.exchanges.exclude(forgot=""):
            flagged += 1
            if show:
                near = conversation.messages.current().filter(position__gte=exchange.last.position)[:3]
                print(exchange.forgot, *(repr(each.content[-300:]) for each in near), sep="\n    ")
    print(f"{path.name:22} last {turns} turns: {flagged:3} of {cut:3} cut chats flagged")


def main():
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("data", type=Path)
    parser.add_argument("--turns", type=int, nargs="+", default=[2, 3, 5])
    parser.add_argument("--show", action="store_true", help="print the messages around each flag")
    options = parser.parse_args()
    os.environ["DJANGO_SETTINGS_MODULE"] = "tests.settings"
    os.environ.pop("DATABASE_URL", None)
    django.setup()
    call_command("migrate", verbosity=0)
    for name in FILES:
        for turns in options.turns:
            measure(options.data / name, turns, options.show)


if __name__ == "__main__":
    main()
