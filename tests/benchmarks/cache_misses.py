"""Plant one fault in each of several bots, and set the cause and waste that are found beside the true ones.

python -m tests.benchmarks.cache_misses support-chats.jsonl [--chats N] [--release CHECKOUT]

With --release, that checkout's code stores the calls, and today's then migrates and analyses them.
"""

import argparse
import json
import os
import subprocess
import sys
import time
from decimal import Decimal
from pathlib import Path
from random import Random
from tempfile import TemporaryDirectory

import django

SCHEMA = {"type": "object", "properties": {"id": {"type": "string", "description": "The record to act on."}}}
STORE = """
import json, sys
from django.test import Client
from ctxadmin.models import ApiKey
client = Client(headers={"Host": "localhost", "Authorization": f"Bearer {ApiKey.issue('store')[1]}"})
for line in sys.stdin:
    assert client.post("/api/v1/calls", line, "application/json").status_code < 300
"""


def real_chats(path, count):
    """Their prompt, tools and messages."""
    from conversations.formats.records import ConversationIn
    from tests.benchmarks.threads import tools_of
    from tests.support.cache_bots import prose

    records = [ConversationIn.model_validate(json.loads(line)) for line in path.read_bytes().splitlines()]
    chats = [[{"role": each.role, "content": each.content} for each in record.messages] for record in records]
    tools = [
        {**tool, "description": prose(Random(tool["name"]), 3), "input_schema": SCHEMA}
        for tool in tools_of([(None, chat) for chat in chats])
    ]
    return records[0].system_prompt, tools, Random(0).sample(chats, count)


def store(calls, release):
    from django.core.management import call_command

    from tests.support.cache_bots import record

    if release:
        manage = [sys.executable, "manage.py"]
        there = {"cwd": release, "check": True, "env": {**os.environ, "PYTHONPATH": str(release)}}
        subprocess.run([*manage, "migrate", "-v0"], **there)
        subprocess.run(
            [*manage, "shell", "-v0", "-c", STORE],
            input="\n".join(map(json.dumps, calls)),
            text=True,
            **there,
        )
    call_command("migrate", verbosity=0)
    if not release:
        record(calls)


def run(options):
    from conversations.analysis import profiling
    from tests.benchmarks.sizes import signed_in_client
    from tests.support.cache_bots import FAULTS, SOUND, Bot, bill

    prompt, tools, chats = real_chats(options.chats_file, options.chats)
    bots = [
        Bot(habit, habit, prompt=prompt, tools=tools) for habit in [*FAULTS, *SOUND] if habit != "one release"
    ]
    bots.append(Bot("one release", "one release", len(chats) // 2, prompt, tools, seconds_between_chats=400))
    bots.append(Bot("a hundred times as busy", prompt=prompt, tools=tools, seconds_between_chats=1.2))
    traffic = {bot.app: bot.calls(chats) for bot in bots}
    calls = [call for own in traffic.values() for call in own]
    store(calls, options.release)
    started = time.process_time()
    profiling.catch_up(seconds=3600)
    took = time.process_time() - started
    client = signed_in_client()
    print(
        "| Bot | Cause found | Waste found | True extra cost | Error | Versions |\n|---|---|--:|--:|--:|--:|"
    )
    for app, own in traffic.items():
        items, versions = (
            client.get(f"/api/v1/{route}", {"app": app}).json()["items"]
            for route in ("cache-misses", "prompts")
        )
        causes = ", ".join(f"`{item['cause']}`" for item in items) or "None"
        figures = " | | "
        if app in FAULTS:
            waste = sum(Decimal(item["wasted_usd"]) for item in items if item["cause"] == FAULTS[app])
            true = Decimal(bill(own) - bill(traffic["plain"])).scaleb(-9)
            figures = f"${waste:.2f} | ${true:.2f} | {waste / true - 1:+z.0%}".replace("-", "−")
        print(f"| {app.capitalize()} | {causes} | {figures} | {len(versions)} |")
    print(f"\n{len(calls):,} calls. The analysis took {1000 * took / len(calls):.1f} ms of CPU for each.")


def main():
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("chats_file", type=Path)
    parser.add_argument("--chats", type=int, default=12, help="for each bot")
    parser.add_argument("--release", type=Path)
    options = parser.parse_args()
    with TemporaryDirectory() as folder:
        os.environ.update(
            DJANGO_SETTINGS_MODULE="ctxadmin.settings", CTXADMIN_DATA_DIR=folder, DATABASE_URL=""
        )
        django.setup()
        run(options)


if __name__ == "__main__":
    main()
