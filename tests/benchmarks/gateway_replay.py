"""Recorded calls and streams through the gateway: are the bytes, the charges and the replies right?

python -m tests.benchmarks.gateway_replay DATA_FOLDER

The reference is a second installation, to which the real SDK's reading of each response is posted.
"""

import json
import random
import sys
import tempfile
from collections import Counter
from contextlib import closing
from itertools import pairwise
from pathlib import Path

import anthropic

from tests.support.gateway import Gateway, label_headers
from tests.support.server import Installation
from tests.support.upstream import Upstream


def in_pieces(body, chance):
    """Cut anywhere, even inside a character."""
    cuts = sorted({0, len(body), *chance.sample(range(len(body)), min(len(body), 40))})
    return [body[start:end] for start, end in pairwise(cuts)]


def as_the_sdk_reads(upstream, body):
    upstream.scripts.append(lambda line: line.stream(body))
    sdk = anthropic.Anthropic(base_url=upstream.url, api_key="reference", max_retries=0)
    with sdk.beta.messages.stream(model="any", max_tokens=1, messages=[]) as stream:
        return stream.get_final_message().model_dump(mode="json", exclude_none=True, warnings=False)


def replay(gateway, reference, upstream, user, case, chance):
    """Whether the upstream got the bot's bytes, and the bot the upstream's."""
    request, status = json.dumps(case["request"], indent=1).encode(), case.get("status", 200)
    if "sse" in case:
        answer = case["sse"].encode()
        response = as_the_sdk_reads(upstream, answer)
        upstream.scripts.append(lambda line: line.stream(*in_pieces(answer, chance)))
    else:
        response, answer = case["response"], json.dumps(case["response"], ensure_ascii=False).encode()
        upstream.will_answer(answer, status)
    got = gateway.bot.post("/v1/messages", content=request, headers=label_headers(user=user))
    call = {"user_id": user, "app": "bot", "request": case["request"], "response": response}
    reference.api.post("/api/v1/calls", json=call).raise_for_status()
    return upstream.requests[-1].body == request, (got.status_code, got.content) == (status, answer)


def charges(site):
    return set(
        site.rows("SELECT key, user_id, model, cost_nanos, output_tokens, is_partial FROM costs_charge")
    )


def transcript(site, user):
    """Each block's type and what it says. The SDK adds fields of its own."""
    said = []
    for chat in site.api.get("/api/v1/conversations", params={"user_id": user}).json()["items"]:
        for message in site.api.get(f"/api/v1/conversations/{chat['id']}/messages").json()["items"]:
            blocks = (
                message["content"] if isinstance(message["content"], list) else [{"text": message["content"]}]
            )
            names = ("type", "text", "thinking", "signature", "input", "id")
            said.append([[block.get(name) for name in names] for block in blocks])
    return said


def main():
    data, chance, counts = Path(sys.argv[1]), random.Random(1), Counter()
    cases = {
        f"{name}-{number}": json.loads(line)
        for name in ("exchanges", "streams")
        for number, line in enumerate((data / f"{name}.jsonl").read_bytes().splitlines())
    }
    with (
        tempfile.TemporaryDirectory() as folder,
        Upstream() as upstream,
        Gateway(Path(folder, "gateway"), upstream.url) as gateway,
        closing(Installation(Path(folder, "reference"))) as reference,
    ):
        reference.serve("--role", "web")
        for user, case in cases.items():
            sent, returned = replay(gateway, reference, upstream, user, case, chance)
            counts.update({"calls": 1, "requests unchanged": sent, "responses unchanged": returned})
        gateway.wait_until_recorded()
        ours, expected = charges(gateway), charges(reference)
        differing = [user for user in cases if transcript(gateway, user) != transcript(reference, user)]
        print(dict(counts), f"set aside: {len(gateway.spooled('bad'))}")
        print(f"{len(ours & expected)} of {len(expected)} charges agree. Others: {ours ^ expected or None}")
        print(f"Transcripts that differ: {differing or None}")


if __name__ == "__main__":
    main()
