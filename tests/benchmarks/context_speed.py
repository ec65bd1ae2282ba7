"""How the time to fetch a `hybrid` context grows with the conversation, through the API's route.

python -m tests.benchmarks.context_speed DATA_FOLDER

The route runs in this process, on a scratch SQLite database, and is timed in CPU-milliseconds.
"""

import argparse
import json
import os
import statistics
import time
from collections import defaultdict
from itertools import count, islice
from pathlib import Path

import django
from django.core.management import call_command

LENGTHS = (1000, 10_000)
SHUFFLED_DIGITS = [str.maketrans("0123456789", ("0123456789" * 2)[by : by + 10]) for by in range(10)]


def endless(path):
    """The support chats as one conversation. Each pass has other digits, so that new facts keep coming."""
    from conversations.ingest.openai import convert_messages

    chats = [json.loads(line)["messages"] for line in path.read_text().splitlines()]
    for lap in count():
        for chat in chats:
            for said in convert_messages([said for said in chat if said["role"] != "system"]):
                yield {
                    "role": said["role"],
                    "content": renumbered(said["content"], SHUFFLED_DIGITS[lap % 10]),
                }


def renumbered(value, digits):
    if isinstance(value, dict):
        return {key: renumbered(each, digits) for key, each in value.items()}
    if isinstance(value, list):
        return [renumbered(each, digits) for each in value]
    return value.translate(digits) if isinstance(value, str) else value


def measure(path, turns, *, with_worker):
    """A live bot's turns: fetch a context, then store two more messages. The lengths take turns."""
    from ctxadmin.models import ApiKey
    from ctxkit import jobs
    from ctxkit.models import Job
    from tests.conftest import ApiClient

    api = ApiClient(
        headers={"Authorization": f"Bearer {ApiKey.issue('benchmark')[1]}"}, SERVER_NAME="localhost"
    )
    coming, urls, times = {}, {}, defaultdict(list)
    for length in LENGTHS:
        coming[length] = endless(path)
        made = api.post("/conversations", {"user_id": "u", "messages": list(islice(coming[length], length))})
        urls[length] = f"/conversations/{made.json()['id']}"
    api.post(
        f"/conversations/{api.post('/conversations', {'user_id': 'u'}).json()['id']}/context",
        {"message": "Hi"},
    )
    for _ in range(1 + turns):
        for length, url in urls.items():
            started = time.thread_time()
            answer = api.post(f"{url}/context", {"strategy": "hybrid", "message": "And my booking?"})
            times[length].append((time.thread_time() - started) * 1000)
            assert answer.status_code == 200, answer.content
            api.post(f"{url}/messages", {"messages": list(islice(coming[length], 2))})
            while with_worker and jobs.run_next(jobs.SLOW):
                pass
    Job.objects.all().delete()
    return [(each[0], statistics.median(each[1:]), statistics.mean(each[1:])) for each in times.values()]


def speed(path, turns=200):
    os.environ["DJANGO_SETTINGS_MODULE"] = "tests.settings"
    os.environ.pop("DATABASE_URL", None)
    django.setup()
    call_command("migrate", verbosity=0)
    for title, with_worker in [("nothing stored", False), ("summary and memory kept up", True)]:
        short, long = measure(path, turns, with_worker=with_worker)
        print(f"\nCPU-ms to fetch a hybrid context over {turns} turns, {title}")
        print(f"  {'Messages':10}{'First':>9}{'Median':>9}{'Mean':>9}")
        for length, row in zip(LENGTHS, (short, long), strict=True):
            print(f"  {length:<10,}" + "".join(f"{value:9.1f}" for value in row))
        print(f"  {'Ratio':10}" + "".join(f"{b / a:8.2f}×" for a, b in zip(short, long, strict=True)))


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("data", type=Path)
    parser.add_argument("--turns", type=int, default=200)
    options = parser.parse_args()
    speed(options.data / "support-chats.jsonl", options.turns)
