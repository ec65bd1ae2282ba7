"""The fault script's bots that call through the gateway. The upstream's own notes say what was billed."""

import time
from collections import Counter
from contextlib import suppress
from itertools import count

import httpx2

from tests.support.claude import message
from tests.support.gateway import MODEL, label_headers
from tests.support.upstream import events
from tests.support.waiting import wait_until

TURNS = 12
WHOLE_NANOS, PARTIAL_NANOS = 6_000_000, 3_015_000
PREFIX = "relayed-"


class GatewayLoad:
    """Every second call is streamed, and some streams are hung up on."""

    def __init__(self, cluster, stopping):
        self.machine, self.stopping = cluster.machines["gateway"], stopping
        key = self.machine.run("create_key", "relayed", "--scope", "gateway").stdout.splitlines()[-1]
        address = f"http://127.0.0.1:{self.machine.port}"
        self.client = httpx2.Client(base_url=address, headers={"x-api-key": key}, timeout=60, trust_env=False)
        self.billed = {}  # The user of each response id.
        self.begun, self.completed = set(), set()  # The ids whose first event, and whose end, a bot has had.
        self.statuses = Counter()
        self._numbers = count()
        cluster.upstream.default = self._answer

    def bot(self):
        while not self.stopping.is_set():
            user_id, messages = f"{PREFIX}{next(self._numbers):05}", []
            for turn in range(TURNS):
                messages.append({"role": "user", "content": f"Where is order {user_id}/{turn}?"})
                with suppress(httpx2.TransportError):
                    self.call(user_id, messages, stream=turn % 2 == 1, hangs_up=turn == 7)
                messages.append({"role": "assistant", "content": "It is on its way."})
                if self.stopping.wait(0.1):
                    return

    def call(self, user_id, messages, *, stream, hangs_up=False, on_begin=lambda: None):
        request = {"model": MODEL, "max_tokens": 300, "messages": messages, "stream": stream}
        response_id = f"msg_{user_id}_{len(messages)}"
        headers = label_headers(user=user_id, session="s") | {"x-response-id": response_id}
        with self.client.stream("POST", "/v1/messages", json=request, headers=headers) as response:
            self.statuses[response.status_code] += 1
            if response.status_code != 200:
                return
            for _ in response.iter_raw():
                self.begun.add(response_id)
                on_begin()
                if hangs_up:
                    return
        self.completed.add(response_id)

    def carries_on(self):
        before = len(self.completed)
        wait_until(lambda: len(self.completed) > before + 2, 240, "calls through the gateway")

    def kill_in_mid_stream(self):
        user_id, messages = (
            f"{PREFIX}{next(self._numbers):05}",
            [{"role": "user", "content": "Take your time."}],
        )
        with suppress(httpx2.TransportError):
            self.call(user_id, messages, stream=True, on_begin=self.machine.server.kill)

    def spooled(self):
        return [path.name for state in ("open", "ready", "bad") for path in self._folder(state).iterdir()]

    def losses(self, cluster):
        """A call whose usage had not reached the gateway when it was killed must be on record as such."""
        rows = cluster.rows("SELECT key, cost_nanos, is_partial FROM costs_charge WHERE app = 'relayed'")
        charges = {key: (cost, is_partial) for key, cost, is_partial in rows}
        stopped = Counter(
            user_id
            for (user_id,) in cluster.rows(
                "SELECT user_id FROM conversations_exchange JOIN conversations c "
                "ON c.id = conversation_id WHERE charge_id IS NULL AND error ->> 'type' = 'gateway_stopped'"
            )
        )
        uncharged = Counter(self.billed[key] for key in self.billed.keys() - charges.keys())
        whole, partial = (WHOLE_NANOS, False), (PARTIAL_NANOS, True)
        return {
            "relayed calls lost": [*(self.begun - charges.keys()), *(uncharged - stopped)],
            "relayed calls that were never billed": list(charges.keys() - self.billed.keys()),
            "relayed calls with a wrong cost": [
                key
                for key, charge in charges.items()
                if charge not in ([whole] if key in self.completed else [whole, partial])
            ],
            "still in the spool": self.spooled(),
            "errors from the gateway": [status for status in self.statuses if status != 200],
        }

    def _folder(self, state):
        return self.machine.data_dir / "gateway" / state

    def _answer(self, line):
        response = message("It is on its way.", id=line.received.headers["x-response-id"])
        self.billed[response["id"]] = response["id"].split("_")[1]
        if b'"stream":true' not in line.received.body.replace(b" ", b""):
            line.answer(response)
            return
        first, *rest = events(response)
        line.begin_stream()
        line.write(first)
        if b"Take your time." in line.received.body:
            line.wait_for_hang_up()
        else:
            time.sleep(0.05)
            line.write(*rest, b"")
