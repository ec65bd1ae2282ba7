"""Calls a second from many users on PostgreSQL, with one web process and with two.

python -m tests.benchmarks.throughput [--calls 3000] [--users 500] [--threads 16] [--processes 1 2]

All calls share one app, one model and a few tenants, and count toward a default and an installation budget,
so that every total and alert that users share is contended. The sender runs on the same machine.
"""

import argparse
import http.client
import json
import os
import statistics
import time
from concurrent.futures import ThreadPoolExecutor
from decimal import Decimal
from tempfile import TemporaryDirectory

import psutil

from tests.support.postgres import scratch_database
from tests.support.server import Installation
from tests.support.waiting import wait_until

MODEL = "claude-haiku-4-5"
USAGE = {"input_tokens": 900, "output_tokens": 20}
COST = Decimal("0.001")
WARM_UP_CALLS = 64


def body(user, turn):
    said = [f"Message {number} of user {user}, about order {user * 7919}." for number in range(2 * turn + 2)]
    *history, reply = said
    messages = [{"role": ("user", "assistant")[at % 2], "content": text} for at, text in enumerate(history)]
    call = {
        "user_id": f"user-{user}",
        "session_id": "chat",
        "app": "shop",
        "tags": {"tenant": f"t{user % 3}", "feature": "support"},
        "request": {"model": MODEL, "max_tokens": 100, "system": "Help.", "messages": messages},
        "response": {
            "id": f"msg_{user}_{turn}",
            "model": MODEL,
            "content": [{"type": "text", "text": reply}],
            "usage": USAGE,
        },
    }
    return json.dumps(call).encode()


def send(site, calls, threads):
    """Each user's calls go in order from one thread. Returns the seconds that each call took."""
    headers = {"Authorization": f"Bearer {site.key}", "Content-Type": "application/json"}

    def post(share):
        connection, seconds = http.client.HTTPConnection("127.0.0.1", site.port, timeout=60), []
        for each in share:
            started = time.perf_counter()
            connection.request("POST", "/api/v1/calls", each, headers)
            response = connection.getresponse()
            answer = response.read()
            assert response.status < 300, answer
            seconds.append(time.perf_counter() - started)
        connection.close()
        return seconds

    shares = [[each for user, each in calls if user % threads == thread] for thread in range(threads)]
    with ThreadPoolExecutor(threads) as pool:
        return [seconds for share in pool.map(post, shares) for seconds in share]


def verify(site, users, turns):
    calls = users * turns + WARM_UP_CALLS
    right = [(calls, calls * COST * 10**9)]
    assert site.rows("SELECT count(*), sum(cost_nanos) FROM costs_charge") == right
    for table in ("dailyspend", "weeklyspend", "dailytotal", "taggedspend", "tagtotal WHERE key = 'tenant'"):
        assert site.rows(f"SELECT sum(calls), sum(cost_nanos) FROM costs_{table}") == right, table
    site.run("rebuild_totals", "--check")
    wait_until(lambda: not site.rows("SELECT 1 FROM costs_pendingcheck"), what="the shared budget's check")
    alerts = dict(site.rows("SELECT kind, count(*) FROM costs_alert GROUP BY kind"))
    assert alerts == {"user": users, "installation": 1}, alerts
    assert site.rows("SELECT deadlocks FROM pg_stat_database WHERE datname = current_database()") == [(0,)]


def measure(options, processes):
    turns = max(2, options.calls // options.users)
    calls = [(user, body(user, turn)) for turn in range(turns) for user in range(options.users)]
    with (
        TemporaryDirectory() as folder,
        scratch_database() as url,
        Installation(folder, DATABASE_URL=url, CTXADMIN_WEB_PROCESSES=str(processes)) as site,
    ):
        for scope, limit in {"default": turns * COST, "installation": len(calls) * COST / 2}.items():
            budget = {"monthly_usd": str(limit), "thresholds": [100]}
            site.api.put(f"/api/v1/budgets/{scope}", json=budget).raise_for_status()
        others = range(options.users, options.users + WARM_UP_CALLS)
        send(site, [(user, body(user, 0)) for user in others], options.threads)
        psutil.cpu_percent()
        cpu, started = site.server.cpu_seconds(), time.perf_counter()
        seconds = send(site, calls, options.threads)
        elapsed, cpu, busy = (
            time.perf_counter() - started,
            site.server.cpu_seconds() - cpu,
            psutil.cpu_percent(),
        )
        verify(site, options.users, turns)
    median, slow = (1000 * statistics.quantiles(seconds, n=100)[at] for at in (49, 98))
    speed = f"{len(calls) / elapsed:.0f} | {median:.0f} | {slow:.0f}"
    print(f"| {processes} | {speed} | {1000 * cpu / len(calls):.1f} | {busy:.0f}% |", flush=True)


def main():
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("--calls", type=int, default=3000)
    parser.add_argument("--users", type=int, default=500)
    parser.add_argument("--threads", type=int, default=16)
    parser.add_argument("--processes", type=int, nargs="+", default=[1, 2])
    options = parser.parse_args()
    print(f"{os.cpu_count()} cores. CPU is that of `serve`'s processes, without PostgreSQL.\n")
    print(
        "| Web processes | Calls a second | Median, ms | 99th percentile, ms | CPU ms a call | Machine busy |"
    )
    print("|--:|--:|--:|--:|--:|--:|")
    for processes in options.processes:
        measure(options, processes)
    print("\nThe totals equal the charges, each budget alerted once, and there was no deadlock.")


if __name__ == "__main__":
    main()
