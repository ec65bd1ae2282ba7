"""Replay recorded streams through the SDK and the recorder, and compare what each makes of them.

python -m tests.benchmarks.streams streams.jsonl     (a line holds `request` and `sse`)
"""

import argparse
import json
import sys
import threading
import time
from pathlib import Path

import anthropic

from ctxadmin_client import Ctxadmin
from tests.client.conftest import ASK, Collector, sdk
from tests.support.claude import Answer, FakeClaude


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
    for recorded in streams:
        with bot.beta.messages.stream(**ASK, extra_body=recorded["request"]) as stream:
            messages.append(stream.get_final_message())
    return messages, time.thread_time() - started


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("streams", type=Path)
    streams = [json.loads(line) for line in parser.parse_args().streams.read_bytes().splitlines()]
    with FakeClaude() as model, Collector() as collector:
        threading.Thread(target=collector.serve_forever, daemon=True).start()
        plain = anthropic.Anthropic(api_key="none", base_url=model.url)
        replay(plain, model, streams)  # The SDK builds its models on first use.
        expected, alone = replay(plain, model, streams)
        with Ctxadmin(collector.url, "ctx_key", timeout=60) as ctxadmin:
            _, recording = replay(sdk(model, ctxadmin), model, streams)
        collector.shutdown()
    pairs = [
        (without_nulls(call["response"]), without_nulls(message.to_dict(mode="json", warnings=False)))
        for call, message in zip(collector.calls, expected, strict=True)
    ]
    for part in ("usage", "content", "stop_reason"):
        same = sum(ours[part] == theirs[part] for ours, theirs in pairs)
        print(f"Same {part} as the SDK: {same} of {len(streams)}")
    print(f"CPU in the bot's thread per call: {alone / len(streams) * 1000:.1f} ms alone,", end=" ")
    print(f"{recording / len(streams) * 1000:.1f} ms with the recorder")
    sys.exit(any(ours["usage"] != theirs["usage"] for ours, theirs in pairs))


if __name__ == "__main__":
    main()
