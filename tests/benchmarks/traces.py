"""Send an OTLP load to ctxadmin, and to Phoenix, and compare CPU, disk, cost and pages. Then kill ctxadmin.

python -m tests.benchmarks.traces otlp_load.py [--postgresql] [--phoenix ITS_ENVIRONMENT]
"""

import argparse
import itertools
import json
import random
import runpy
import sqlite3
import statistics
import subprocess
import sys
import tempfile
import threading
import time
import timeit
from collections import Counter
from contextlib import ExitStack, closing, contextmanager, suppress
from pathlib import Path

import httpx2
import psutil
import psycopg

from tests.benchmarks.phoenix import Phoenix
from tests.support.postgres import Postgres
from tests.support.server import Installation

ORDER = "ORD-1-48123"
SETTLING_SECONDS = 12  # Work that follows the last answer counts too. This is longer than one sweep.
ROUNDS, VISITS = 8, 5
KILLS = 3


class Ctxadmin:
    count_query = "SELECT count(*) FROM conversations_exchange"
    cost_query = "SELECT sum(cost_nanos) / 1e9 FROM costs_dailyspend"

    def __init__(self, folder, database_url, *command):
        self.site = Installation(folder, *command, DATABASE_URL=database_url)
        self.url, self.close = self.site.url, self.site.close
        self.pid = self.site.serve(wait=False).process.pid

    def wait_until_ready(self):
        self.site.server.wait_until_ready()
        [self.sqlite_file] = list(self.site.data_dir.glob("*.sqlite3")) or [None]
        self.headers = ["--header", f"Authorization: Bearer {self.site.key}"]

    def pages(self, order):
        browser = self.site.sign_in()
        [found] = self.site.api.get("/api/v1/conversations", params={"q": order}).json()["items"]
        paths = {"list": "", "conversation": f"{found['id']}/", "search": f"?q={order}"}
        return {
            name: lambda path=path: browser.get(f"/conversations/{path}").raise_for_status()
            for name, path in paths.items()
        }


class Rig:
    """A product with a database of its own."""

    def __init__(self, product, postgres):
        self.product, self.pids = product, [product.pid]
        self.is_postgres = bool(postgres)
        if postgres:
            self.database = psycopg.connect(postgres.url, autocommit=True)
            self.pids.append(psutil.Process(self.database.info.backend_pid).ppid())
        else:
            self.database = sqlite3.connect(product.sqlite_file, timeout=60, isolation_level=None)

    def value(self, query):
        return self.database.execute(query).fetchall()[0][0]

    def bytes_on_disk(self):
        if self.is_postgres:
            return self.value("SELECT pg_database_size(current_database())")
        return self.value("SELECT page_count * page_size FROM pragma_page_count, pragma_page_size")

    def cpu_seconds(self):
        total = 0
        for root in map(psutil.Process, self.pids):
            for process in [root, *root.children(recursive=True)]:
                with suppress(psutil.NoSuchProcess):
                    total += sum(process.cpu_times()[:4])
        return total


@contextmanager
def running(kind, postgresql, *arguments):
    with ExitStack() as stack:
        folder = stack.enter_context(tempfile.TemporaryDirectory())
        postgres = stack.enter_context(Postgres()) if postgresql else None
        product = stack.enter_context(closing(kind(folder, postgres.url if postgres else "", *arguments)))
        product.wait_until_ready()
        rig = Rig(product, postgres)
        with closing(rig.database):
            yield rig


def load(rig, generator):
    time.sleep(SETTLING_SECONDS)
    disk, cpu = rig.bytes_on_disk(), rig.cpu_seconds()
    command = [sys.executable, generator, "--url", f"{rig.product.url}/v1/traces", "--deadline", "3600"]
    sent = json.loads(subprocess.check_output([*command, *rig.product.headers]))
    while rig.value(rig.product.count_query) < sent["calls"]:
        time.sleep(2)
    time.sleep(SETTLING_SECONDS)
    return {
        "Calls stored per CPU-second": sent["calls"] / (rig.cpu_seconds() - cpu),
        "Disk per call, kB": (rig.bytes_on_disk() - disk) / sent["calls"] / 1000,
        "Total cost, USD": f"{rig.value(rig.product.cost_query):.6f}",
        "The generator's sum, USD": f"{sent['expected_usd']:.6f}",
    }


def browse(rigs):
    """The products take turns, so that a machine whose speed drifts favours neither."""
    for rig in rigs:
        if not rig.is_postgres and isinstance(rig.product, Phoenix):
            rig.database.execute("ANALYZE")  # Without it, its search picks a far slower plan.
    pages, results = {rig: rig.product.pages(ORDER) for rig in rigs}, {rig: {} for rig in rigs}
    for name in ("list", "conversation", "search"):
        times, cpu = {rig: [] for rig in rigs}, Counter()
        for rig in rigs:
            timeit.repeat(pages[rig][name], number=1, repeat=3)
        for _, rig in itertools.product(range(ROUNDS), rigs):
            before = rig.cpu_seconds()
            times[rig] += timeit.repeat(pages[rig][name], number=1, repeat=VISITS)
            cpu[rig] += rig.cpu_seconds() - before
        for rig in rigs:
            results[rig][f"Page: {name}, CPU ms"] = cpu[rig] / len(times[rig]) * 1000
            results[rig][f"Page: {name}, median ms"] = statistics.median(times[rig]) * 1000
    return results


def kill_mid_load(rig, generator):
    """After each SIGKILL of all its processes, look for every call that was acknowledged."""
    tool, site, acknowledged, lost = runpy.run_path(generator), rig.product.site, set(), set()
    options = argparse.Namespace(seed=2, sessions=200, turns=25, tokens=150, users=40, days=6.5)
    vars(options).update(forget_after=0, io="json", project="killed", gzip=False)
    totals = Counter()
    spans = [span for _, span in sorted(tool["calls"](options, totals), key=lambda call: call[0])]
    waiting = [spans[start : start + 50] for start in range(0, len(spans), 50)]

    def send_one():
        body, headers = tool["encode"](waiting[0], options), {"Content-Type": "application/x-protobuf"}
        site.api.post("/v1/traces", content=body, headers=headers).raise_for_status()
        acknowledged.update(f"span:{span.trace_id.hex()}:{span.span_id.hex()}" for span in waiting.pop(0))

    for _ in range(KILLS):
        for _ in range(10):
            send_one()
        killer = threading.Timer(random.uniform(0.2, 1), site.server.kill)
        killer.start()
        with suppress(httpx2.TransportError):
            while True:
                send_one()
        killer.join()
        stored = rig.database.execute(
            "SELECT key FROM costs_charge c JOIN conversations_exchange e ON e.charge_id = c.id"
        )
        lost |= acknowledged - {key for (key,) in stored}
        site.serve()
    while waiting:
        send_one()
    billed = rig.value(f"{Ctxadmin.cost_query} WHERE app = 'killed'")
    return {
        f"Acknowledged calls lost to {KILLS} SIGKILLs": str(len(lost)),
        "Cost after the kills, less the generator's, USD": f"{float(billed) - totals['expected_usd']:z.6f}",
    }


def main():
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("generator", help="the path of otlp_load.py")
    parser.add_argument("--postgresql", action="store_true", help="on servers that it starts")
    parser.add_argument("--phoenix", type=Path, help="the Python environment that holds arize-phoenix")
    options = parser.parse_args()
    results = {}
    with ExitStack() as stack:
        for kind, *arguments in [(Ctxadmin,), *([(Phoenix, options.phoenix)] if options.phoenix else [])]:
            rig = stack.enter_context(running(kind, options.postgresql, *arguments))
            results[rig] = load(rig, options.generator)
        for rig, pages in browse(list(results)).items():
            results[rig] |= pages
        [(rig, ours), *others] = results.items()
        ours |= kill_mid_load(rig, options.generator)
    theirs = others[0][1] if others else {}
    print(f"| {'PostgreSQL' if options.postgresql else 'SQLite'} | ctxadmin | Phoenix |\n|---|--:|--:|")
    for name in ours:
        cells = (column.get(name, "") for column in (ours, theirs))
        print(
            "", name, *(f"{cell:.1f}" if isinstance(cell, float) else cell for cell in cells), "", sep=" | "
        )
    print(f"\nLoad average: {psutil.getloadavg()[1]:.1f} on {psutil.cpu_count()} cores")


if __name__ == "__main__":
    main()
