"""What a lab run finds on real chats, the CPU that it takes, and how that grows with a conversation's length.

python -m tests.benchmarks.lab DATA_FOLDER [--part table|scaling] [--repeats 3]

It needs support-chats.jsonl and long-chats.jsonl in the folder.
"""

import argparse
import io
import json
import os
import statistics
import tempfile
import time
from itertools import cycle, islice
from pathlib import Path

import django

SCALED = ["full", "last_turns", "token_window", "hybrid"]


def table(path, budget=None):
    """A whole run, as the command does it: reading the conversations, replaying, and saving the results."""
    from django.core.management import call_command

    from conversations.context import STRATEGIES
    from conversations.lab import candidates, runs
    from conversations.lab.advice import advise
    from conversations.lab.report import Report
    from conversations.models import Conversation
    from conversations.templatetags.lab import share
    from ctxkit.templatetags.kit import number, percent, usd

    Conversation.objects.all().delete()  # So that nothing is left in the process's cache of histories.
    call_command("import_conversations", path, stdout=io.StringIO())
    started = time.process_time()
    run = runs.create(Conversation.objects.all(), candidates.sweep(STRATEGIES, [budget] if budget else []))
    runs.finish(run)
    report, seconds = Report.of(run), time.process_time() - started

    traffic = report.traffic
    print(f"\n{path.name}: {traffic.calls:,} calls, {traffic.needed:,} needed facts, {seconds:.1f} CPU-s\n")
    print("| Candidate | Facts kept | Cost | Summaries, memory | Prompt tokens | From cache | Peak |")
    print("|---|--:|--:|--:|--:|--:|--:|")
    for row in report.rows:
        costs = [usd(row.cost_nanos), usd(row.overhead_nanos)]
        sizes = [number(row.input_tokens), percent(row.cached_share), number(row.peak_tokens)]
        print("|", " | ".join([row.candidate.name, share(row.facts_kept), *costs, *sizes]), "|")
    print(f"\n{advise(report).sentence}")


def turns_of(path):
    """The file's chats, joined end to end."""
    from conversations.context import Entry
    from conversations.formats.openai import convert_messages

    turns = []
    for line in path.read_text().splitlines():
        said = [message for message in json.loads(line)["messages"] if message["role"] != "system"]
        for message in convert_messages(said):
            entry = Entry.of(message["role"], message["content"])
            if not turns or (entry.starts_turn and turns[-1][-1][0] == "assistant"):
                turns.append([])
            turns[-1].append((entry.role, entry.content, entry.tokens))
    return turns


def seconds_to_replay(turns, strategy):
    """From new objects, so that no index or count is left from an earlier try."""
    from conversations.context import Entry, History, Source
    from conversations.lab.replay import Replay
    from conversations.models import Policy

    entries = [Entry(*message) for turn in turns for message in turn]
    started = time.process_time()
    Replay(Source(History(entries), "claude-sonnet-4-6")).under(Policy(strategy=strategy))
    return time.process_time() - started


def scaling(path, repeats):
    """The short figure is the mean over the long chat's ten parts, so that both cover the same text."""
    long = list(islice(cycle(turns_of(path)), 2000))
    parts = [long[start : start + 200] for start in range(0, len(long), 200)]
    print(f"\n{path.name}, joined into one chat. CPU-seconds, the least of {repeats} tries.\n")
    print("| Strategy | 200 turns | 2,000 turns | Ratio |\n|---|--:|--:|--:|")
    for strategy in SCALED:
        tries = [
            (
                statistics.mean(seconds_to_replay(part, strategy) for part in parts),
                seconds_to_replay(long, strategy),
            )
            for _ in range(repeats)
        ]
        short, whole = map(min, zip(*tries, strict=True))
        print(f"| {strategy} | {short:.3f} | {whole:.2f} | {whole / short:.1f} |", flush=True)


def main():
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("data", type=Path)
    parser.add_argument("--part", choices=["table", "scaling"])
    parser.add_argument("--repeats", type=int, default=1, help="of each scaling figure; the least counts")
    options = parser.parse_args()
    support, long = options.data / "support-chats.jsonl", options.data / "long-chats.jsonl"
    with tempfile.TemporaryDirectory() as folder:
        os.environ.update(
            DJANGO_SETTINGS_MODULE="ctxadmin.settings", CTXADMIN_DATA_DIR=folder, DATABASE_URL=""
        )
        django.setup()
        from django.core.management import call_command

        call_command("migrate", verbosity=0)
        if options.part != "scaling":
            table(support)
            table(support, budget=3000)
            table(long, budget=4000)
        if options.part != "table":
            scaling(support, options.repeats)
            scaling(long, options.repeats)


if __name__ == "__main__":
    main()
