"""What a blocking budget adds to a call through the gateway, and how far parallel calls pass a limit.

python -m tests.benchmarks.budgets [CHATS]
"""

import random
import statistics
import sys
import tempfile
import time
from concurrent.futures import ThreadPoolExecutor
from contextlib import nullcontext
from decimal import Decimal

from tests.support.claude import Answer, FakeClaude, message
from tests.support.gateway import MODEL, Gateway
from tests.support.postgres import scratch_database

TURNS = 25
WORDS = [
    "order",
    "parcel",
    "refund",
    "invoice",
    "address",
    "courier",
    "label",
    "size",
    "colour",
    "payment",
    "late",
    "missing",
    "return",
]
AMPLE = {"daily_usd": "100000", "monthly_usd": "1000000", "block": True}
CASES = {
    "No budget": {"user": "free"},
    "A user's budget": {"user": "held"},
    "A user's, a tag's, an app's and a rate limit": {"user": "held", "app": "held", "tags": "tenant:acme"},
}
PARALLEL, BURSTS = 40, 5
SNAPSHOT_SECONDS = 3


class Claude(FakeClaude):
    request_queue_size = 128


def prose(generator, words):
    return " ".join(generator.choices(WORDS, k=words))


def latency(site, chats, pause):
    """The cases take turns call by call, so that the machine's load is the same for each."""
    generator, times = random.Random(1), {case: [] for case in CASES}
    head = {"model": MODEL, "max_tokens": 1024, "system": prose(generator, 5000)}
    for chat in range(-1, chats):  # The first warms the gateway up.
        messages = []
        for _ in range(TURNS):
            messages.append({"role": "user", "content": prose(generator, 40)})
            for case, labels in generator.sample(list(CASES.items()), len(CASES)):
                started = time.perf_counter()
                site.call(
                    head | {"messages": messages}, session=f"{pause}-{chat}-{len(labels)}", **labels
                ).raise_for_status()
                times[case] += [1000 * (time.perf_counter() - started)] * (chat >= 0)
                time.sleep(pause)
            messages.append({"role": "assistant", "content": "Noted."})
    free = statistics.median(times["No budget"])
    for case, each in times.items():
        median, slow = statistics.median(each), statistics.quantiles(each, n=20)[-1]
        print(f"  {case}: median {median:.1f} ms ({median - free:+.1f}), 95th percentile {slow:.1f} ms")
    site.wait_until_recorded()


def bursts(site, claude):
    """Replies vary in length and in how long they take."""
    generator, urls, limit = random.Random(2), [site.gateway_url, site.start_another()], Decimal("0.1")
    request = {
        "model": MODEL,
        "max_tokens": 1000,
        "messages": [{"role": "user", "content": prose(generator, 700)}],
    }
    dearest = Decimal("0.018")

    def answer(_):
        time.sleep(generator.uniform(0.05, 0.5))
        return Answer(message(input_tokens=1000, output_tokens=generator.randint(100, 1000)))

    for burst in range(BURSTS):
        site.api.put(f"/api/v1/users/burst-{burst}/budget", json={"daily_usd": str(limit), "block": True})
    time.sleep(SNAPSHOT_SECONDS)
    claude.answers.extend([answer] * PARALLEL * BURSTS)
    for user in (f"burst-{burst}" for burst in range(BURSTS)):
        with ThreadPoolExecutor(PARALLEL) as pool:
            calls = [
                pool.submit(site.call, request, url=urls[number % 2], user=user) for number in range(PARALLEL)
            ]
        statuses = [call.result().status_code for call in calls]
        site.wait_until_recorded()
        spent = Decimal(site.api.get("/api/v1/spend", params={"user_id": user}).json()["total_usd"])
        print(f"  {statuses.count(200)} answered, {statuses.count(402)} refused, ${spent} of ${limit}")
        assert set(statuses) == {200, 402}
        assert limit <= spent < limit + dearest


def main(chats=4):
    for name, database in {"SQLite": nullcontext(""), "PostgreSQL": scratch_database()}.items():
        with (
            database as url,
            tempfile.TemporaryDirectory() as folder,
            Claude() as claude,
            Gateway(folder, claude.url, DATABASE_URL=url) as site,
        ):
            for route in ("users/held/budget", "budgets/tags/tenant/*", "budgets/apps/held"):
                rate = {"calls_per_minute": 100_000} if "apps" in route else {}
                site.api.put(f"/api/v1/{route}", json=AMPLE | rate).raise_for_status()
            time.sleep(SNAPSHOT_SECONDS)
            for pause, pace in {0.1: "100 ms between calls", 0: "no pause between calls"}.items():
                print(f"{name}, {pace}")
                latency(site, chats, pause)
            print(f"{name}, {PARALLEL} calls at once across two gateways")
            bursts(site, claude)


if __name__ == "__main__":
    main(*map(int, sys.argv[1:]))
