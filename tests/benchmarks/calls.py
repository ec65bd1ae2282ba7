"""CPU and disk for calls as production sends them: one at a time from 16 threads, with a long prompt.

python -m tests.benchmarks.calls [--beside CHECKOUT] [--postgresql] [--chats 96] [--turns 12]

The prompt has about 8,000 tokens and the time in it, and there are 20 tools. Every third turn uses a tool.
With `--beside`, another checkout takes the same calls, in turns with this one.
"""

import argparse
import http.client
import json
import sys
import time
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack
from datetime import UTC, datetime, timedelta
from pathlib import Path
from random import Random

from tests.benchmarks.traces import SETTLING_SECONDS, Ctxadmin, running
from tests.support.claude import message
from tests.support.server import ROOT

THREADS, ROUNDS = 16, 4
MARKER = {"cache_control": {"type": "ephemeral"}}
COMMON = [
    "the",
    "to",
    "and",
    "a",
    "you",
    "of",
    "it",
    "for",
    "is",
    "that",
    "in",
    "my",
    "on",
    "have",
    "with",
    "this",
    "order",
    "will",
    "please",
    "if",
    "refund",
    "help",
    "item",
]
RARE = [
    one + other + last
    for one in COMMON
    for other in ("", "ver", "lan", "sti")
    for last in ("s", "ed", "ing", "ly")
]


def prose(random, sentences, separator=" "):
    words = (random.choices(COMMON * 30 + RARE, k=random.randint(8, 16)) for _ in range(sentences))
    return separator.join(" ".join(each).capitalize() + "." for each in words)


def tool(random, number):
    fields = {f"field_{n}": {"type": "string", "description": prose(random, 1)} for n in range(8)}
    schema = {"type": "object", "properties": fields}
    return {"name": f"tool_{number}", "description": prose(random, 8), "input_schema": schema}


def chat(number, turns, rules, tools):
    """Its calls, in order."""
    random, said = Random(number), []
    now = datetime.now(UTC) - timedelta(days=1) + timedelta(seconds=number * 7)
    for turn in range(turns):
        use = {
            "type": "tool_use",
            "id": f"toolu_{turn}",
            "name": "tool_3",
            "input": {"field_0": f"{number}-{turn}"},
        }
        result = {"type": "tool_result", "tool_use_id": use["id"], "content": prose(random, 10)}
        answer = [{"type": "text", "text": prose(random, 6)}]
        question = prose(random, 3)
        for sent, reply in [(question, answer)] if turn % 3 else [(question, [use]), ([result], answer)]:
            now += timedelta(seconds=20)
            said.append({"role": "user", "content": sent})
            text = f"{rules[0]}\nThe current time is {now.isoformat()}.\n{rules[1]}"
            system = [{"type": "text", "text": text, **MARKER}]
            request = {"model": "claude-sonnet-4-6", "max_tokens": 1024, "system": system, "tools": tools}
            yield {
                "user_id": f"user-{number}",
                "session_id": f"chat-{number}",
                "app": "shop",
                "created_at": now.isoformat(),
                "latency_ms": 1500,
                "request": request | {"messages": list(said)},
                "response": message(content=reply, input_tokens=15_000),
            }
            said.append({"role": "assistant", "content": reply})


def chats(count, turns):
    random = Random(0)
    rules, tools = [prose(random, 8, "\n"), prose(random, 480, "\n")], [tool(random, n) for n in range(20)]
    return [list(chat(number, turns, rules, tools)) for number in range(count)]


def send(site, some):
    headers = {"Authorization": f"Bearer {site.key}", "Content-Type": "application/json"}

    def post(calls):
        connection = http.client.HTTPConnection("127.0.0.1", site.port, timeout=120)
        for call in calls:
            connection.request("POST", "/api/v1/calls", json.dumps(call), headers)
            response = connection.getresponse()
            answer = json.loads(response.read())
            assert response.status == 200, answer
        connection.close()
        return answer["conversation_id"]

    with ThreadPoolExecutor(THREADS) as pool:
        return list(pool.map(post, some))


def read_back_exactly(site, pk, calls):
    path = f"/api/v1/conversations/{pk}/exchanges"
    stored = site.api.get(path, params={"limit": 1000}).json()["items"]
    return [site.api.get(f"{path}/{each['id']}/request").json() for each in stored] == [
        call["request"] for call in calls
    ]


def main():
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("--beside", type=Path, metavar="CHECKOUT")
    parser.add_argument("--postgresql", action="store_true")
    parser.add_argument("--chats", type=int, default=96)
    parser.add_argument("--turns", type=int, default=12)
    options = parser.parse_args()
    traffic = chats(THREADS + options.chats, options.turns)
    warm_up, measured = [calls[:3] for calls in traffic[:THREADS]], traffic[THREADS:]
    count = sum(map(len, measured))
    with ExitStack() as stack:
        rigs = {
            checkout: stack.enter_context(
                running(Ctxadmin, options.postgresql, [sys.executable, checkout / "manage.py"])
            )
            for checkout in filter(None, [ROOT, options.beside])
        }
        for rig in rigs.values():
            send(rig.product.site, warm_up)
        time.sleep(SETTLING_SECONDS)  # The workers load their code for the first calls.
        before = {rig: (rig.cpu_seconds(), rig.bytes_on_disk()) for rig in rigs.values()}
        size = -(-len(measured) // ROUNDS)
        for start in range(0, len(measured), size):
            last = {rig: send(rig.product.site, measured[start : start + size])[-1] for rig in rigs.values()}
        time.sleep(SETTLING_SECONDS)
        print(f"{count:,} calls of {len(json.dumps(measured[0][len(measured[0]) // 2])) // 1000} kB")
        for checkout, rig in rigs.items():
            cpu, disk = (
                now - then
                for now, then in zip((rig.cpu_seconds(), rig.bytes_on_disk()), before[rig], strict=True)
            )
            is_exact = read_back_exactly(rig.product.site, last[rig], measured[-1])
            each = f"{cpu / count * 1000:.1f} CPU-ms and {disk / count / 1000:.1f} kB a call"
            print(f"{checkout.name}: {each}. Read back exactly: {is_exact}")


if __name__ == "__main__":
    main()
