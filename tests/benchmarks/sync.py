"""Sync beside an application that keeps writing and commits late, and then time a sync of large tables.

python -m tests.benchmarks.sync [--turns 1000] [--messages 2000000]
"""

import argparse
import json
import random
import time
from concurrent.futures import ThreadPoolExecutor
from tempfile import TemporaryDirectory

import psycopg

from tests.conversations.transfer.sync.conftest import SCHEMA, Application
from tests.support.postgres import scratch_database
from tests.support.server import Installation

WRITERS = 8


def write(url, chats, turns):
    chance = random.Random(turns.start)
    with psycopg.connect(url) as connection:
        for turn in turns:
            Application(url, connection).turn(
                chance.choice(chats), f"Question {turn}", "Yes.", second=turn * 2
            )
            time.sleep(chance.choice([0.05] * 9 + [3]))
            connection.commit()


def race(site, application, turns):
    url, chats, syncs = application.url, [application.start() for _ in range(50)], 1
    with ThreadPoolExecutor(WRITERS) as pool:
        writers = [pool.submit(write, url, chats, range(first, turns, WRITERS)) for first in range(WRITERS)]
        while not all(writer.done() for writer in writers):
            site.run("sync_database", url)
            syncs += 1
    site.run("sync_database", url)
    site.run("export_conversations", "ours.jsonl")
    records = sorted(map(json.loads, (site.folder / "ours.jsonl").open("rb")), key=lambda each: each["id"])
    ours = [message["id"] for record in records for message in record["messages"]]
    rows = application.execute("SELECT id::text FROM messages ORDER BY conversation_id, created_at")
    charges = sum(len(record["ctxadmin"].get("charges", [])) for record in records)
    print(f"{syncs} syncs: {len(ours):,} of {turns * 2:,} messages, {charges:,} of {turns:,} charges")
    assert (ours, charges) == ([pk for (pk,) in rows], turns), "The messages or their order differ."


def scan(site, application, messages):
    """The rows belong to no conversation, so they are scanned and never stored."""
    application.execute(
        "INSERT INTO messages (id, role, content) "
        "SELECT gen_random_uuid(), 'user', repeat('word ', 60) FROM generate_series(1, %s)",
        [messages],
    )
    site.run("sync_database", application.url)
    script = (
        "import time; from conversations.transfer.sync import database, passes\n"
        f"with database.connect({application.url!r}) as theirs:\n"
        "    started = time.monotonic(); list(passes.Sync(theirs).run()); print(time.monotonic() - started)"
    )
    seconds = min(float(site.run("shell", "-v0", "-c", script).stdout) for _ in range(3))
    print(f"A sync that finds nothing new among {messages:,} messages: {seconds:.2f} s")


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--turns", type=int, default=1000)
    parser.add_argument("--messages", type=int, default=2_000_000)
    options = parser.parse_args()
    with (
        TemporaryDirectory() as folder,
        scratch_database() as url,
        psycopg.connect(url, autocommit=True) as connection,
    ):
        connection.execute(SCHEMA)
        site, application = Installation(folder), Application(url, connection)
        site.run("migrate")
        race(site, application, options.turns)
        scan(site, application, options.messages)


if __name__ == "__main__":
    main()
