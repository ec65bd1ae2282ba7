"""How long live calls take while a very large user is indexed, erased and scrubbed out of the file.

python -m tests.benchmarks.erasure [--postgresql] [--retention] [--messages N] [--charges N] [--megabytes N]

The user has one long conversation, which the charges name, and one with a single huge message.
"""

import argparse
import random
import statistics
import threading
import time
from contextlib import ExitStack
from datetime import timedelta
from itertools import count
from tempfile import TemporaryDirectory

from tests.support.claude import message
from tests.support.postgres import scratch_database
from tests.support.server import ROOT, Installation

USER = "leaving"
BATCH = 500


def seed(messages, charges, megabytes):
    """Runs in the installation's shell. The huge message is left for the worker to index."""
    from django.db import transaction
    from django.utils import timezone

    from conversations import search
    from conversations.models import Conversation, Message
    from costs import ledger
    from costs.models import Charge

    chance, when = random.Random(1), timezone.now() - timedelta(days=100)
    words = ["".join(chance.choices("etaoinshrdlucmfw0123", k=chance.randint(2, 9))) for _ in range(5000)]

    def store(chat, positions, length):
        said = [
            Message(
                conversation=chat,
                position=at,
                serial=at,
                role="assistant" if at % 2 else "user",
                content=" ".join(chance.choices(words, k=length * 2 // 13)),
            )
            for at in positions
        ]
        with transaction.atomic():
            search.index(Message.objects.bulk_create(said))

    long, huge = (
        Conversation.objects.create(user_id=USER, message_count=size, created_at=when, last_updated=when)
        for size in (messages, 1)
    )
    for start in range(0, messages, BATCH):
        store(long, range(start, min(start + BATCH, messages)), 150)
    call = {"user_id": USER, "model": "claude-sonnet-4-6", "conversation_id": long.pk, "created_at": when}
    for start in range(0, charges, BATCH):
        numbers = range(start, min(start + BATCH, charges))
        ledger.record([Charge(key=f"old-{n}", usage={"input_tokens": 9}, **call) for n in numbers])
    store(huge, [0], megabytes * 1_000_000)


class Bot(threading.Thread):
    """Another user's calls, ten a second."""

    def __init__(self, site):
        super().__init__(daemon=True)
        self.client = site.client(Authorization=f"Bearer {site.key}")
        self.seconds, self.failures, self.stopped = [], 0, threading.Event()

    def run(self):
        for number in count():
            request = {
                "model": "claude-sonnet-4-6",
                "messages": [{"role": "user", "content": f"Hi {number}"}],
            }
            call = {
                "user_id": "other",
                "session_id": str(number),
                "request": request,
                "response": message("Hi"),
            }
            started = time.monotonic()
            self.failures += not self.client.post("/api/v1/calls", json=call).is_success
            self.seconds.append(time.monotonic() - started)
            if self.stopped.wait(0.1):
                return

    def during(self, name, work):
        started, first = time.monotonic(), len(self.seconds)
        work()
        time.sleep(0.5)
        seconds = self.seconds[first:]
        print(
            f"{name}: {time.monotonic() - started:.0f} s, {len(seconds)} live calls, "
            f"median {statistics.median(seconds):.3f} s, slowest {max(seconds):.2f} s, "
            f"{self.failures} failed",
            flush=True,
        )


def wait_for_jobs(site, kind):
    """Until the last job of that kind has ended, or one has given way to the live calls."""
    query = f"SELECT state FROM ctxkit_job WHERE kind = '{kind}'"
    while ("running",) in (states := site.rows(query)) or states == [("queued",)]:
        time.sleep(0.2)


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--postgresql", action="store_true")
    parser.add_argument("--retention", action="store_true", help="Delete by age, and not by request")
    for name, default in [("messages", 60_000), ("charges", 100_000), ("megabytes", 40)]:
        parser.add_argument(f"--{name}", type=int, default=default)
    options = parser.parse_args()
    with ExitStack() as stack:
        url = stack.enter_context(scratch_database()) if options.postgresql else ""
        folder = stack.enter_context(TemporaryDirectory())
        site = stack.enter_context(Installation(folder, DATABASE_URL=url, PYTHONPATH=str(ROOT)))
        sizes = options.messages, options.charges, options.megabytes
        site.run("shell", "-c", f"from tests.benchmarks.erasure import seed; seed{sizes}")
        (bot := Bot(site)).start()
        bot.during("Indexing", lambda: wait_for_jobs(site, "index"))
        if options.retention:
            apply = "from ctxadmin.privacy import retention; retention.apply(30)"
            bot.during("Retention", lambda: site.run("shell", "-c", apply))
        else:
            erase = f"/api/v1/users/{USER}/erase"
            bot.during("Erasure", lambda: site.api.post(erase, timeout=600).raise_for_status())
        if not options.postgresql:
            print(f"The file has {(site.data_dir / 'ctxadmin.sqlite3').stat().st_size / 1e6:.0f} MB.")
            bot.during("Scrubbing", lambda: wait_for_jobs(site, "scrub"))
        bot.stopped.set()
        bot.join()
        for table in ("conversations", "costs_charge"):
            assert not site.rows(
                f"SELECT 1 FROM {table} WHERE user_id NOT LIKE 'erased-%' AND user_id != 'other'"
            )


if __name__ == "__main__":
    main()
