"""What `auto` costs against cached `hybrid` and cached full history, on real pauses and on brisk chats.

python -m tests.benchmarks.auto DATA_FOLDER [--release CHECKOUT] [--model MODEL] [--part pauses|brisk]

It needs pauses.jsonl and support-chats.jsonl in the folder. With `--release`, a checkout of an earlier
version builds and prices its own `hybrid` too. Each figure is worked out twice: by `POST /replay`, and by a
model of the cache in this file, which reads the rendered requests and shares no code with the lab.
"""

import argparse
import io
import json
import math
import os
import random
import subprocess
import sys
import tempfile
from datetime import UTC, datetime, timedelta
from functools import cache
from pathlib import Path

import django

BUDGET, PROMPT_TOKENS = 12_000, 1700
START = datetime(2026, 11, 1, tzinfo=UTC)
WORDS = (  # noqa: SIM905 (one token each)
    "we they think about going home after work and then maybe cook some food with friends because the "
    "weather is good but my sister wants to see a new film at night so you can come if that sounds fun"
).split()
HYBRID = {"strategy": "hybrid", "token_budget": BUDGET, "cache": True}
AUTO = {"strategy": "auto", "token_budget": BUDGET}
FULL = {"strategy": "full", "cache": True}
CANDIDATES = {
    "pauses": {"hybrid": HYBRID, "hybrid, 1h": HYBRID | {"cache_ttl": "1h"}, "full": FULL, "auto": AUTO},
    "brisk": {"full": FULL, "hybrid": HYBRID, "auto": AUTO},
}


def filler(tokens, chance):
    """The file has sizes and times but no text. A full stop is a token too."""
    words = ["." if at % 12 == 11 else f" {chance.choice(WORDS)}" for at in range(max(tokens, 1))]
    return "".join(words).strip()


def chats(data, part, model):
    chance = random.Random(0)
    if part == "brisk":
        lines = (data / "support-chats.jsonl").read_text().splitlines()
        return [json.loads(line) | {"model": model} for line in lines]
    prompt = filler(PROMPT_TOKENS, chance)
    return [
        {"user_id": f"user-{number}", "model": model, "system_prompt": prompt}
        | {
            "messages": [
                {
                    "role": role,
                    "content": filler(size, chance),
                    "created_at": str(START + timedelta(seconds=at)),
                }
                for role, size, at in json.loads(line)["messages"]
            ]
        }
        for number, line in enumerate((data / "pauses.jsonl").read_text().splitlines())
    ]


def prompt_cost(requests, read_rate):
    """In tokens at the plain input rate, with the tokens sent. Each request comes with its time."""
    from conversations.context import count_content

    size = cache(lambda block: count_content([json.loads(block)]) + 3)
    entries, cost, sent = {}, 0, 0  # By prefix: when it expires, and its lifetime.
    for at, request in requests:
        contents = [request.get("system", []), *(message["content"] for message in request["messages"])]
        prefixes, markers, tokens = [], [], 0
        for content in contents:
            for block in [{"type": "text", "text": content}] if isinstance(content, str) else content:
                text = json.dumps({name: value for name, value in block.items() if name != "cache_control"})
                tokens += size(text)
                prefixes.append((hash(((prefixes[-1:] and prefixes[-1][0]) or 0, text)), tokens))
                if "cache_control" in block:
                    markers.append((len(prefixes), block["cache_control"].get("ttl") == "1h"))
        seen = [each for stop, _ in markers for each in prefixes[max(stop - 20, 0) : stop]]
        live = [(upto, key) for key, upto in seen if key in entries and entries[key][0] >= at]
        for _, key in live:
            entries[key] = at + entries[key][1], entries[key][1]
        done = max(live, default=[0])[0]
        cost += done * read_rate
        for stop, is_hour in markers:
            key, upto = prefixes[stop - 1]
            if upto > done:
                lifetime = timedelta(minutes=60 if is_hour else 5)
                cost, done, entries[key] = (
                    cost + (upto - done) * (2 if is_hour else 1.25),
                    upto,
                    (at + lifetime, lifetime),
                )
        cost, sent = cost + tokens - done, sent + tokens
    return cost, sent


def measure(options, part, names):
    """For each candidate, a row for each chat: the replay's dollars and tokens, then this file's own."""
    from django.core.management import call_command
    from django.test import Client
    from django.utils import timezone

    from conversations.context import Settings, build
    from conversations.models import Conversation
    from conversations.sources import source_of
    from costs.pricing import cost_of

    call_command("create_key", f"benchmark-{part}", stdout=(printed := io.StringIO()))
    client = Client(
        headers={"Authorization": f"Bearer {printed.getvalue().split()[-1]}", "Host": "127.0.0.1"}
    )
    plain, read = (
        cost_of(options.model, {"input_tokens": 0, kind: 10_000}, timezone.now())
        for kind in ("input_tokens", "cache_read_input_tokens")
    )
    rows = {name: [] for name in names}
    for chat in chats(options.data, part, options.model):
        pk = client.post("/api/v1/conversations", chat, "application/json").json()["id"]
        tried = [CANDIDATES[part][name] for name in names]
        replayed = client.post(
            f"/api/v1/conversations/{pk}/replay", {"candidates": tried}, "application/json"
        )
        conversation = Conversation.objects.get(pk=pk)
        for name, settings, item in zip(names, tried, replayed.json()["items"], strict=True):
            own = math.nan, math.nan
            if part == "pauses":
                with source_of(conversation) as source:
                    said = source.history.entries
                    asked = [
                        at
                        for at in range(1, len(said))
                        if (said[at - 1].role, said[at].role) == ("user", "assistant")
                    ]
                    built = (
                        (said[at - 1].created_at, build(source, Settings(**settings), upto=at).request)
                        for at in asked
                    )
                    own = prompt_cost(built, read / plain)
            rows[name].append([float(item["cost_usd"]), item["input_tokens"], *own])
    return rows


def report(part, rows):
    base = next(iter(rows))
    print(f"\n{part}, against {base}\n")
    print("| Candidate | Replay: cost | Change | Tokens | Dearer chats | Requests alone: change | Tokens |")
    totals = {name: [sum(column) for column in zip(*each, strict=True)] for name, each in rows.items()}
    for name, total in totals.items():
        cost, tokens, own_cost, own_tokens = (
            ours / theirs for ours, theirs in zip(total, totals[base], strict=True)
        )
        dearer = sum(ours[0] > theirs[0] for ours, theirs in zip(rows[name], rows[base], strict=True))
        own = "| |" if math.isnan(own_cost) else f"| {own_cost - 1:+.1%} | {own_tokens:.1%}"
        replayed = f"${total[0]:.2f} | {cost - 1:+.1%} | {tokens:.1%} | {dearer} of {len(rows[name])}"
        print(f"| {name} | {replayed} {own} |", flush=True)


def of_release(options):
    """This same file, run with the release's code on its path."""
    command = [sys.executable, __file__, options.data.resolve(), "--model", options.model, "--as-release"]
    environment = os.environ | {"PYTHONPATH": str(options.release.resolve())}
    done = subprocess.run(command, env=environment, cwd=options.release, stdout=subprocess.PIPE, check=True)
    return json.loads(done.stdout)


def main():
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("data", type=Path)
    parser.add_argument("--release", type=Path)
    parser.add_argument("--model", default="claude-sonnet-4-6")
    parser.add_argument("--part", choices=list(CANDIDATES))
    parser.add_argument("--as-release", action="store_true", help=argparse.SUPPRESS)
    options = parser.parse_args()
    with tempfile.TemporaryDirectory() as folder:
        os.environ.update(
            DJANGO_SETTINGS_MODULE="ctxadmin.settings", CTXADMIN_DATA_DIR=folder, DATABASE_URL=""
        )
        if options.as_release:
            # Its costs.py would hide the package of that name.
            sys.path.remove(str(Path(__file__).parent))
        django.setup()
        from django.core.management import call_command

        call_command("migrate", verbosity=0)
        if options.as_release:
            print(json.dumps(measure(options, "pauses", ["hybrid"])["hybrid"]))
            return
        for part in [options.part] if options.part else CANDIDATES:
            earlier = (
                {"the release's hybrid": of_release(options)} if options.release and part == "pauses" else {}
            )
            report(part, earlier | measure(options, part, list(CANDIDATES[part])))


if __name__ == "__main__":
    main()
