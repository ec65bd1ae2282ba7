"""Replay recorded streams through the SDK and the recorder into a real server, and compare with the SDK.

PYTHONPATH=client python -m tests.benchmarks.streams streams.jsonl     (a line holds `request` and `sse`)
"""

import argparse
import json
import sys
import time
from pathlib import Path
from tempfile import TemporaryDirectory

import anthropic

from ctxadmin_client import Ctxadmin, conversation
from tests.client.conftest import ASK, sdk
from tests.support.claude import Answer, FakeClaude
from tests.support.server import Installation


def without_nulls(value):
    if isinstance(value, list):
        return [without_nulls(item) for item in value]
    if isinstance(value, dict):
        return {key: without_nulls(item) for key, item in value.items() if item is not None}
    return value


def replay(bot, model, streams):
    """The SDK's own final messages, and the CPU time that the bot's thread took."""
    model.answers.extend(Answer(stream["sse"]) for stream in streams)
    started = time.thread_time()
    messages = []
    for number, recorded in enumerate(streams):
        with (
            conversation("u", number),
            bot.beta.messages.stream(**ASK, extra_body=recorded["request"]) as stream,
        ):
            messages.append(stream.get_final_message())
    return messages, time.thread_time() - started


def stored_responses(site):
    """By response id, as the installation exports them."""
    site.run("export_conversations", "stored.jsonl")
    responses = {}
    for record in map(json.loads, (site.folder / "stored.jsonl").read_bytes().splitlines()):
        for call in record["ctxadmin"].get("exchanges", []):
            reply = {} if call["reply"] is None else record["messages"][call["reply"]]
            responses[call["charge_key"]] = {**reply, "stop_reason": call["stop_reason"]}
    return responses


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("streams", type=Path)
    streams = [json.loads(line) for line in parser.parse_args().streams.read_bytes().splitlines()]
    with FakeClaude() as model, TemporaryDirectory() as folder, Installation(folder) as site:
        plain = anthropic.Anthropic(api_key="none", base_url=model.url)
        replay(plain, model, streams)  # The SDK builds its models on first use.
        expected, alone = replay(plain, model, streams)
        with Ctxadmin(site.url, site.key, timeout=300) as ctxadmin:
            _, recording = replay(sdk(model, ctxadmin), model, streams)
        stored = stored_responses(site)
    pairs = [
        (
            without_nulls(stored.get(message.id, {})),
            without_nulls(message.to_dict(mode="json", warnings=False)),
        )
        for message in expected
    ]
    for part in ("usage", "content", "stop_reason"):
        same = sum(ours.get(part) == theirs[part] for ours, theirs in pairs)
        print(f"Same {part} as the SDK: {same} of {len(streams)}")
    print(f"CPU in the bot's thread per call: {alone / len(streams) * 1000:.1f} ms alone,", end=" ")
    print(f"{recording / len(streams) * 1000:.1f} ms with the recorder")
    sys.exit(any(ours.get("usage") != theirs["usage"] for ours, theirs in pairs))


if __name__ == "__main__":
    main()
