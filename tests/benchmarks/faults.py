"""Mixed load on a cluster on loopback while its parts are broken, and then a check that nothing was lost.

python -m tests.benchmarks.faults [--rounds 3] [--seconds 10] [--bots 6] [--seed 1] [--only FAULT]
"""

import argparse
import random
import re
import sys
import tempfile
import threading
import time
from collections import Counter, defaultdict
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager, suppress
from dataclasses import dataclass, field
from decimal import Decimal
from itertools import count
from pathlib import Path

import httpx2

from tests.benchmarks.gateway_faults import GatewayLoad
from tests.support.claude import message, usual
from tests.support.cluster import Cluster
from tests.support.waiting import wait_until

TURNS = 12
CALL_NANOS = 6_000_000  # 1,000 tokens in and 200 out, at Sonnet 4.6's prices.
CALLS_TO_LIMIT = 3
PREFIX = "faults-"
SETTLING_SECONDS = 240
MAILS_AT_ONCE = 2


@dataclass
class Chat:
    user_id: str
    messages: list = field(default_factory=list)
    acknowledged: list = field(default_factory=list)
    id: str = ""


class Load:
    """Bots that record calls, fetch contexts, ask for summaries and search. Each retries until answered."""

    def __init__(self, cluster):
        self.api = cluster.site.api
        self.chats = []
        self.answers = []  # When the request was sent, when it was answered, and the response or None.
        self.in_doubt = set()  # Users whose alert was being mailed as its worker or the mail server died.
        self.stopping = threading.Event()
        self.gateway = GatewayLoad(cluster, self.stopping)
        self._numbers = count()

    def send(self, method, path, **options):
        def attempt():
            sent, response = time.monotonic(), None
            with suppress(httpx2.TransportError):
                response = self.api.request(method, f"/api/v1{path}", **options)
            self.answers.append((sent, time.monotonic(), response))
            return response if response is not None and response.status_code < 500 else None

        return (
            wait_until(attempt, SETTLING_SECONDS, f"an answer to {method} {path}").raise_for_status().json()
        )

    def bot(self):
        while not self.stopping.is_set():
            self.chats.append(chat := Chat(f"{PREFIX}{next(self._numbers):05}"))
            budget = {"daily_usd": str(Decimal(CALLS_TO_LIMIT * CALL_NANOS) / 10**9), "thresholds": [100]}
            self.send("PUT", f"/users/{chat.user_id}/budget", json=budget)
            for turn in range(TURNS):
                self.take_turn(chat, turn)
                if self.stopping.wait(0.05):
                    return
            self.send("POST", f"/conversations/{chat.id}/summaries", json={})
            self.send("GET", "/conversations", params={"q": chat.user_id})

    def take_turn(self, chat, turn):
        chat.messages.append({"role": "user", "content": f"Where is order {chat.user_id}/{turn}?"})
        response = message(f"Parcel {turn} is on its way.")
        request = {"model": response["model"], "messages": chat.messages}
        call = {"user_id": chat.user_id, "session_id": "s", "request": request, "response": response}
        for _ in range(1 + (turn % 5 == 0)):  # Some are sent twice, as after an answer that was lost.
            chat.id = self.send("POST", "/calls", json=call)["conversation_id"]
        chat.acknowledged.append(response["id"])
        chat.messages.append({"role": "assistant", "content": response["content"]})
        if turn % 3 == 0:
            self.send("POST", f"/conversations/{chat.id}/context", json={"message": "And now?"})

    def carries_on(self, seconds):
        """Wait for that long, and until another chat has crossed its budget."""
        before = len(self.over_budget())
        time.sleep(seconds)
        wait_until(lambda: len(self.over_budget()) > before, SETTLING_SECONDS, "the load to move")
        self.gateway.carries_on()

    def over_budget(self):
        return [chat for chat in self.chats if len(chat.acknowledged) >= CALLS_TO_LIMIT]

    def answered_since(self, moment):
        return [response for sent, _, response in self.answers if sent > moment]


@contextmanager
def stopped(server):
    server.stop()
    try:
        yield
    finally:
        server.start()


@contextmanager
def busy_worker(cluster):
    """Claude keeps one job waiting until the block is left."""
    asked, released = threading.Event(), threading.Event()

    def stall(request):
        asked.set()
        released.wait(SETTLING_SECONDS)
        return usual(request)

    cluster.claude.answers.append(stall)
    wait_until(asked.is_set, SETTLING_SECONDS, "a job to call Claude")
    yield
    released.set()


@contextmanager
def unanswered_mail(cluster):
    """The mail server has the whole of one mail, and accepts it when the block is left."""
    mailbox = cluster.mailbox
    mailbox.is_stalling, offers = True, mailbox.offers
    wait_until(lambda: mailbox.offers > offers, SETTLING_SECONDS, "a mail")
    yield
    mailbox.is_stalling = False


def kill_workers(cluster, load, seconds):
    with busy_worker(cluster):  # Either may be the one.
        for name in ("worker-1", "worker-2"):
            cluster.machines[name].server.kill()
    load.carries_on(seconds)
    sending = "SELECT alert_id FROM costs_delivery WHERE state = 'sending'"
    load.in_doubt.update(*cluster.rows(f"SELECT user_id FROM costs_alert WHERE id IN ({sending})"))
    for server in [cluster.start("worker-1"), cluster.start("worker-2")]:
        server.wait_until_ready()


def kill_web(cluster, load, seconds):
    cluster.site.server.kill()
    load.carries_on(seconds)
    cluster.start("web-1").wait_until_ready()


def kill_gateway(cluster, load, seconds):
    load.gateway.kill_in_mid_stream()
    time.sleep(seconds)
    cluster.start("gateway").wait_until_ready()


def restart_redis(cluster, load, seconds):
    with busy_worker(cluster), stopped(cluster.redis):
        load.carries_on(seconds)


def stop_smtp(cluster, load, seconds):
    with stopped(cluster.mailbox):
        load.in_doubt.update(*map(_alerted_in, cluster.mailbox.messages[-MAILS_AT_ONCE:]))
        load.carries_on(seconds)


def crash_postgres(cluster, load, seconds):
    with unanswered_mail(cluster):
        cluster.postgres.stop()
    try:
        down = time.monotonic()
        time.sleep(seconds)
        answers = wait_until(lambda: load.answered_since(down), what="an answer without a database")
        load.gateway.carries_on()
        kill_gateway(cluster, load, 0)  # It must also start without the database.
        load.gateway.carries_on()
    finally:
        cluster.postgres.start()
    for response in answers:
        assert response.status_code == 503, response.text
        assert response.headers["Retry-After"]
        assert "Retry in" in response.json()["detail"]


FAULTS = [kill_workers, kill_web, kill_gateway, restart_redis, crash_postgres, stop_smtp]


def run(cluster, faults, *, seconds, bots):
    """Apply the faults in turn, and return the load that ran through them."""
    load = Load(cluster)
    with ThreadPoolExecutor(2 * bots) as pool:
        running = [pool.submit(load.bot) for _ in range(bots)]
        running += [pool.submit(load.gateway.bot) for _ in range(bots // 2)]
        try:
            for fault in faults:
                fault(cluster, load, seconds)
                load.carries_on(seconds / 4)
        finally:
            load.stopping.set()
            for bot in running:
                bot.result()
    with suppress(TimeoutError):  # `losses` names what is left.
        wait_until(
            lambda: time.sleep(1) or not (load.gateway.spooled() or _waiting(cluster)), SETTLING_SECONDS
        )
    return load


def _waiting(cluster):
    return cluster.rows(
        "SELECT kind, state, error FROM ctxkit_job WHERE state IN ('queued', 'running') UNION ALL "
        "SELECT user_id, state, error FROM costs_alert WHERE state IN ('pending', 'sending')"
    )


def losses(cluster, load):
    """What is wrong, by name. The expected values come from the bots' own notes."""
    ours = f"{PREFIX}%"
    charged = Counter(
        key
        for (key,) in cluster.rows(
            "SELECT key FROM costs_charge WHERE purpose = 'chat' AND user_id LIKE %s AND cost_nanos = %s",
            ours,
            CALL_NANOS,
        )
    )
    acknowledged = Counter(key for chat in load.chats for key in chat.acknowledged)
    sums = "SELECT {0}, sum({1}), sum(cost_nanos), sum(input_tokens) FROM {2} GROUP BY 1"
    wrong_totals = [
        set(cluster.rows(sums.format(by, "calls", table)))
        ^ set(cluster.rows(sums.format(by, 1, "costs_charge")))
        for table, by in {
            "costs_dailyspend": "user_id",
            "costs_weeklyspend": "user_id",
            "costs_dailytotal": "purpose",
        }.items()
    ]
    found = {
        "calls lost": list(acknowledged - charged),
        "calls stored twice or unacknowledged": list(charged - acknowledged),
        "transcripts that differ": [chat.user_id for chat in load.chats if not _is_stored(load, chat)],
        "totals that differ from their charges": set().union(*wrong_totals),
        "alerts missing": {chat.user_id for chat in load.over_budget()} - _message_ids(cluster).keys(),
        "still waiting": _waiting(cluster),
        "jobs failed": cluster.rows("SELECT kind, error FROM ctxkit_job WHERE state = 'failed'"),
        "answers of 500": [each.url for each in load.answered_since(0) if each and each.status_code == 500],
        **load.gateway.losses(cluster),
    }
    return {name: cases for name, cases in found.items() if cases}


def repeats(cluster, load):
    """The users whose alert came again though it need not have, or in a mail that passes for a new one."""
    again = {user_id: ids for user_id, ids in _message_ids(cluster).items() if len(ids) > 1}
    found = {
        "alerts repeated by a worker that could know better": sorted(again.keys() - load.in_doubt),
        "alerts repeated under another Message-ID": [user for user, ids in again.items() if len({*ids}) > 1],
    }
    return {name: cases for name, cases in found.items() if cases}


def _message_ids(cluster):
    """For each user, that of every mail with their alert."""
    ids = defaultdict(list)
    for mail in cluster.mailbox.messages:
        for user_id in _alerted_in(mail):
            ids[user_id].append(mail["Message-ID"])
    return dict(ids)


def _alerted_in(mail):
    text = f"{mail['Subject']} {mail.get_body(['plain']).get_content()}"
    return set(re.findall(rf"({PREFIX}\d+) has reached", text))


def _is_stored(load, chat):
    items = load.send("GET", f"/conversations/{chat.id}/messages", params={"limit": 1000})["items"]
    return [{"role": item["role"], "content": item["content"]} for item in items] == chat.messages


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    for name, default in {"rounds": 3, "seconds": 10, "bots": 6, "seed": 1}.items():
        parser.add_argument(f"--{name}", type=int, default=default)
    parser.add_argument("--only", choices=[fault.__name__ for fault in FAULTS])
    options = parser.parse_args()
    kinds = [fault for fault in FAULTS if options.only in (None, fault.__name__)]
    chance = random.Random(options.seed)
    faults = [fault for _ in range(options.rounds) for fault in chance.sample(kinds, len(kinds))]
    with tempfile.TemporaryDirectory() as folder, Cluster(Path(folder)) as cluster:
        load = run(cluster, faults, seconds=options.seconds, bots=options.bots)
        statuses = Counter(each.status_code if each else "none" for each in load.answered_since(0))
        repeated_alerts = sum(len(ids) > 1 for ids in _message_ids(cluster).values())
        mails = [mail["Message-ID"] for mail in cluster.mailbox.messages]
        [(jobs, repeated)] = cluster.rows(
            "SELECT count(*), count(*) FILTER (WHERE attempts > 1) FROM ctxkit_job"
        )
        print(f"{len(faults)} faults; answers by status: {dict(statuses)}")
        print(f"{sum(len(chat.acknowledged) for chat in load.chats):,} calls acknowledged")
        [(charged, partial)] = cluster.rows(
            "SELECT count(*), count(*) FILTER (WHERE is_partial) FROM costs_charge WHERE app = 'relayed'"
        )
        print(
            f"The gateway: {len(load.gateway.billed):,} calls billed, {charged:,} charged, {partial} partial"
        )
        print(f"{len(load.over_budget())} alerts due, {repeated_alerts} of them mailed more than once")
        print(f"{len(mails)} mails, {len(mails) - len(set(mails))} of them with an earlier one's Message-ID")
        print(f"{jobs} jobs, {repeated} of them tried more than once")
        lost = losses(cluster, load) | repeats(cluster, load)
    print(lost or "Nothing was lost.")
    sys.exit(bool(lost))


if __name__ == "__main__":
    main()
