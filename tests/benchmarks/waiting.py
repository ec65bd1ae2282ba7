"""How long a live call takes while the installation is busy with something else.

python -m tests.benchmarks.waiting [--postgresql] [SCENARIO…]
It exits with 1 if a live call took more than 2 seconds.
"""

import argparse
import json
import socket
import statistics
import sys
import tempfile
import threading
import time
import uuid
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack, contextmanager, nullcontext
from functools import partial

from tests.support.claude import Answer, FakeClaude, message, usual
from tests.support.postgres import scratch_database
from tests.support.server import Installation
from tests.support.waiting import wait_until

TARGET_SECONDS = 2
PAUSE_SECONDS = 0.1
PATIENCE_SECONDS = 600
HUNDREDS = 300
LONG_CONVERSATION = 60_000
NEARLY_40_MB = 39_900_000

PROMPT = "".join(f"Rule {n}: refund order {n * 7919} only after checking its receipt.\n" for n in range(600))
TOOLS = [
    {"name": f"tool_{n}", "description": f"Looks up record {n}. " * 70, "input_schema": {"type": "object"}}
    for n in range(20)
]


def live_call(user_id="live", session_id=None, history=()):
    """A call of about 70 kB, as production sends it."""
    request = {
        "model": "claude-sonnet-4-6",
        "system": f"The time is {time.time()}.\n{PROMPT}",
        "tools": TOOLS,
        "messages": [*history, {"role": "user", "content": f"Where is order {uuid.uuid4().hex}?"}],
    }
    session_id = session_id or uuid.uuid4().hex
    return {"user_id": user_id, "session_id": session_id, "request": request, "response": message()}


def messages(count, characters=60):
    return [
        {
            "role": "assistant" if n % 2 else "user",
            "content": (f"Message {n} is about order {n * 7919}. " * (characters // 20))[:characters],
        }
        for n in range(count)
    ]


class SlowClaude(FakeClaude):
    request_queue_size = 1024


class Run:
    """The installation, and the times of the live calls of one scenario."""

    def __init__(self, site, claude):
        self.site, self.claude, self.seconds, self.failures = site, claude, [], 0
        self.api = site.client(Authorization=f"Bearer {site.key}")
        self.api.timeout = PATIENCE_SECONDS

    def conversation(self, user_id, content):
        body = {"user_id": user_id, "session_id": user_id, "messages": content}
        return self.api.post("/api/v1/conversations", json=body).raise_for_status().json()["id"]

    def time_call(self, client, call):
        started = time.monotonic()
        self.failures += not client.post("/api/v1/calls", json=call, timeout=PATIENCE_SECONDS).is_success
        self.seconds.append(time.monotonic() - started)

    @contextmanager
    def live_calls(self):
        """Send another user's calls, one after another, until the block ends."""
        finished = threading.Event()

        def send():
            while not finished.wait(PAUSE_SECONDS):
                self.time_call(self.site.api, live_call())

        with ThreadPoolExecutor(1) as pool:
            sending = pool.submit(send)
            try:
                yield
                time.sleep(5 * PAUSE_SECONDS)
            finally:
                finished.set()
        sending.result()

    def post_during_live_calls(self, path, body):
        content = json.dumps(body, ensure_ascii=False).encode()  # First, since it would stall the live calls.
        with self.live_calls():
            response = self.api.post(path, content=content, headers={"Content-Type": "application/json"})
        response.raise_for_status()


def idle(run):
    with run.live_calls():
        time.sleep(3)


def half_sent_bodies(run):
    """Half of them have a valid key."""
    with run.live_calls(), ExitStack() as connections:
        for number in range(HUNDREDS):
            key = run.site.key if number % 2 else "wrong"
            head = f"POST /api/v1/calls HTTP/1.1\r\nHost: 127.0.0.1\r\nAuthorization: Bearer {key}\r\n"
            sender = connections.enter_context(socket.create_connection(("127.0.0.1", run.site.port)))
            sender.sendall(f"{head}Content-Length: 70000\r\n\r\n".encode() + b" " * 35_000)
        time.sleep(10)


def slow_chats(run):
    """Chats, trials and counts arrive at once. Claude answers them together, once all are waiting."""
    ids = [run.conversation(f"chatter-{number}", messages(10)) for number in range(HUNDREDS)]
    operator, answer_now, arrived = run.site.sign_in(), threading.Event(), []
    apis = [run.site.client(Authorization=f"Bearer {run.site.key}") for _ in range(4)]  # 100 connections each

    def slowly(request):
        is_count = "max_tokens" not in request
        if not (is_count or "Well?" in str(request["messages"][-1]["content"])[:50]):
            return usual(request)  # A summary or memory job.
        arrived.append(request)
        answer_now.wait(10 if is_count else None)  # ctxadmin gives up on a count after 30 seconds.
        return Answer({"input_tokens": 4321} if is_count else message("Slowly."))

    def ask(number):
        pk = ids[number]
        post, path, body, expected = {
            0: (operator.post, f"/conversations/{pk}/try/", {"data": {"message": "Well?"}}, "Slowly."),
            1: (operator.post, f"/conversations/{pk}/context/count/", {}, "4,321"),
        }.get(number % 10) or (
            apis[number % len(apis)].post,
            f"/api/v1/conversations/{pk}/chat",
            {"json": {"message": "Well?"}},
            "Slowly.",
        )
        response = post(path, **body, timeout=PATIENCE_SECONDS)
        assert expected in response.text, response.text

    run.claude.answers.extend([slowly] * 10 * HUNDREDS)
    with run.live_calls(), ThreadPoolExecutor(HUNDREDS) as pool:
        answers = pool.map(ask, range(HUNDREDS))
        try:
            wait_until(lambda: len(arrived) >= HUNDREDS, 60, "every request to reach Claude")
            time.sleep(3)
        except TimeoutError:
            print(f"Only {len(arrived)} of {HUNDREDS} requests had reached Claude after 60 s.")
        answer_now.set()
        list(answers)


def an_import(run):
    """2,000 conversations of 20 messages, and one of 60,000."""
    path = run.site.folder / "import.jsonl"
    sizes = [20] * 2000 + [LONG_CONVERSATION]
    with path.open("w") as file:
        for number, size in enumerate(sizes):
            print(json.dumps({"user_id": f"imported-{number}", "messages": messages(size)}), file=file)
    with run.live_calls():
        run.site.run("import_conversations", path)


def an_erasure(run):
    run.conversation("leaving", messages(LONG_CONVERSATION))
    run.post_during_live_calls("/api/v1/users/leaving/erase", {})


def a_post(run, count, characters):
    body = {"user_id": f"large-{count}", "messages": messages(count, characters)}
    run.post_during_live_calls("/api/v1/conversations", body)


def odd_text(run):
    for text in ["a" + "\t" * 80_000 + "b", "a" + "\u0301\u0323" * 40_000]:
        call = live_call("odd")
        call["request"]["messages"] = [{"role": "user", "content": text}]
        run.post_during_live_calls("/api/v1/calls", call)


def long_conversation(run):
    """The calls that continue it are timed too."""
    history = messages(LONG_CONVERSATION)
    run.conversation("talkative", history)
    with run.live_calls():
        for _ in range(5):
            call = live_call("talkative", "talkative", history[-20:])
            run.time_call(run.api, call)
            history += [call["request"]["messages"][-1], {"role": "assistant", "content": "Noted."}]


SCENARIOS = {
    "idle": idle,
    "half-sent-bodies": half_sent_bodies,
    "slow-chats": slow_chats,
    "import": an_import,
    "erasure": an_erasure,
    "one-large-message": partial(a_post, count=1, characters=NEARLY_40_MB),
    "many-messages": partial(a_post, count=100_000, characters=360),
    "odd-text": odd_text,
    "long-conversation": long_conversation,
}


def measure(site, claude, name):
    """Print the scenario's row, and return whether it met the target."""
    run, started = Run(site, claude), time.monotonic()
    SCENARIOS[name](run)
    print(
        f"| {name} | {time.monotonic() - started:.0f} s | {len(run.seconds)} | {run.failures} "
        f"| {statistics.median(run.seconds):.2f} s | {max(run.seconds):.2f} s |",
        flush=True,
    )
    return max(run.seconds) <= TARGET_SECONDS and not run.failures


def main():
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("scenarios", nargs="*", help=f"default: {' '.join(SCENARIOS)}")
    parser.add_argument("--postgresql", action="store_true", help="on DATABASE_URL's server, or else its own")
    options = parser.parse_args()
    if unknown := set(options.scenarios) - set(SCENARIOS):
        parser.error(f"There is no scenario {min(unknown)}.")
    with (
        tempfile.TemporaryDirectory() as folder,
        scratch_database() if options.postgresql else nullcontext("") as url,
        SlowClaude() as claude,
        Installation(
            folder, DATABASE_URL=url, ANTHROPIC_API_KEY="sk-ant-test", ANTHROPIC_BASE_URL=claude.url
        ) as site,
    ):
        site.api.post("/api/v1/calls", json=live_call()).raise_for_status()
        print("| Scenario | Lasted | Live calls | Failed | Median | Slowest |\n|---|--:|--:|--:|--:|--:|")
        try:
            met = [measure(site, claude, name) for name in options.scenarios or SCENARIOS]
        except Exception:
            print(site.server.output[-10_000:], file=sys.stderr)
            raise
    sys.exit(not all(met))


if __name__ == "__main__":
    main()
