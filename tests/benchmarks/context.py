"""What the strategies keep, beside LangChain's `trim_messages` and BM25, and how far off token estimates are.

python -m tests.benchmarks.context DATA_FOLDER [--embeddings Xenova/all-MiniLM-L6-v2]

It needs the `benchmark` extra, and support-chats.jsonl, long-chats.jsonl and exchanges.jsonl in the folder.
"""

import argparse
import json
import math
import os
import statistics
from collections import Counter, defaultdict
from itertools import product
from pathlib import Path

import django

from conversations.context import (
    STRATEGIES,
    Entry,
    History,
    Settings,
    Source,
    build,
    count_text,
    default_factor,
    family,
    text_of,
)
from conversations.context.blocks import as_json, blocks_of, is_call
from conversations.context.calibration import billed_ratio, count_request, factor_of
from conversations.formats.openai import convert_messages
from tests.benchmarks.rivals import IDENTIFIER, Bm25, identifier_list, langchain, texts
from tests.support.validity import faults

MODEL = "claude-sonnet-4-6"
PROMPT_FIELDS = ("input_tokens", "cache_read_input_tokens", "cache_creation_input_tokens")


def chats(path):
    for line in path.read_text().splitlines():
        chat = json.loads(line)
        chat["messages"] = [message for message in chat["messages"] if message["role"] != "system"]
        yield chat


def entries(messages):
    return [Entry.of(message["role"], message["content"]) for message in convert_messages(messages)]


def words_of(request):
    return "\n".join(
        [text_of(request.get("system", "")), *(text_of(m["content"]) for m in request["messages"])]
    )


def identifiers(path, budget=1000):
    """The share of tool calls whose context held every identifier that they reused."""
    kept = defaultdict(list)
    over = 0
    for chat in chats(path):
        source = Source(History(entries(chat["messages"])), MODEL)
        replies = [at for at, message in enumerate(chat["messages"]) if message["role"] == "assistant"]
        history = source.history.entries
        for given_at, at in zip(
            replies, [at for at, e in enumerate(history) if e.role == "assistant"], strict=True
        ):
            earlier = "\n".join(entry.text for entry in history[:at])
            for call in filter(is_call, blocks_of(history[at].content)):
                needed = set(IDENTIFIER.findall(as_json(call["input"]))) & set(IDENTIFIER.findall(earlier))
                if not needed or count_text(earlier) <= budget:
                    continue
                contexts = {
                    name: build(source, Settings(name, budget), upto=at)
                    for name in ("token_window", "hybrid")
                }
                over += contexts["hybrid"].over_budget
                given = chat["messages"][:given_at]
                [newest], ranking = texts(given[-1:]), Bm25(given[:-1])
                sent = {
                    "LangChain": langchain(given, budget),
                    "BM25": ranking.plain(newest, budget),
                    "BM25 with neighbours": ranking.with_neighbours(newest, budget),
                    "A list of identifiers": identifier_list(given, budget),
                    **{name: words_of(context.request) for name, context in contexts.items()},
                }
                for name, text in sent.items():
                    kept[name].append(all(value in text for value in needed))
    report(f"Identifiers kept in {budget:,} tokens ({over} contexts flagged over budget)", kept)


def evidence(path, embedder, budget=2000):
    """The mean share of a question's evidence messages that its context held word for word."""
    kept = defaultdict(list)
    for chat in chats(path):
        history = History(entries(chat["messages"]))
        sources, ranking = {"recall": Source(history, MODEL)}, Bm25(chat["messages"])
        if embedder:
            vectors = embedder.embed([entry.text for entry in history.entries])
            sources["recall with embeddings"] = Source(
                history,
                MODEL,
                similarity=lambda question, vectors=vectors: vectors @ embedder.embed([question])[0],
            )
        for asked in chat["questions"]:
            sent = {
                name: words_of(build(source, Settings("recall", budget), message=asked["question"]).request)
                for name, source in sources.items()
            }
            question = {"role": "user", "content": asked["question"]}
            sent["LangChain"] = langchain([*chat["messages"][-200:], question], budget)
            sent["BM25"] = ranking.plain(asked["question"], budget)
            sent["BM25 with neighbours"] = ranking.with_neighbours(asked["question"], budget)
            sent["The same, in our tokens"] = ranking.with_neighbours(
                asked["question"], budget / default_factor(MODEL)
            )
            for name, text in sent.items():
                kept[name].append(
                    statistics.mean(history.entries[at].text in text for at in asked["evidence"])
                )
    report(f"Evidence sent in {budget:,} tokens", kept)


def token_error(path):
    """Estimates against the bill. A learnt factor comes from the family's other calls."""
    calls = []
    for line in path.read_text().splitlines():
        call = json.loads(line)
        request, usage = call["request"], call["response"].get("usage") or {}
        # Such a bill sums several prompts, or is for one that the server rewrote.
        is_one_prompt = not (usage.get("iterations") or request.get("mcp_servers")) and not any(
            block["type"].endswith("_tool_use") for block in call["response"].get("content", [])
        )
        billed = sum(usage.get(field) or 0 for field in PROMPT_FIELDS)
        if billed and is_one_prompt:
            calls.append((request, call["response"]["model"], billed, billed_ratio(request, billed)))

    errors = defaultdict(list)
    for call in calls:
        request, model, billed, _ = call
        others = [c[3] for c in calls if c is not call and c[3] and family(c[1]) == family(model)]
        estimate = count_request(request) * (factor_of(others) or default_factor(model))
        by_length = len(as_json([request.get(part) or "" for part in ("system", "tools", "messages")])) / 4
        for group in ("All", "1,000 tokens or more" if billed >= 1000 else "Under 1,000 tokens"):
            errors[group].append(
                (abs(estimate / billed - 1), abs(by_length / billed - 1), abs(estimate - billed))
            )
    print("\nError of token estimates: median, 90th percentile, median of length ÷ 4, median in tokens")
    for group, pairs in sorted(errors.items()):
        ours, naive, tokens = zip(*pairs, strict=True)
        figures = statistics.median(ours), statistics.quantiles(ours, n=10)[-1], statistics.median(naive)
        print(
            f"  {group:24}{len(pairs):4} calls",
            *(f"{figure:7.1%}" for figure in figures),
            f"{statistics.median(tokens):5.0f}",
        )


def validity(path):
    """Each recorded request as a history, under every strategy, at every cut and several budgets."""
    built, faulty = 0, Counter()
    for line in path.read_text().splitlines():
        request = json.loads(line)["request"]
        history = History(Entry.of(said["role"], said["content"]) for said in request["messages"])
        prompt, tools = text_of(request.get("system") or ""), request.get("tools") or ()
        source = Source(history, request.get("model", MODEL), prompt, tools)
        for strategy, budget, upto, message in product(
            STRATEGIES, (200, 1000, None), range(1, len(history) + 1), (None, "And then?")
        ):
            settings = Settings(strategy, budget, cache=upto % 2 == 1)
            context = build(source, settings, upto=upto, message=message)
            if context.scene.length:
                built += 1
                faulty.update(faults(context.request))
                if count_request(context.request) * source.factor > (budget or math.inf):
                    faulty.update([] if context.over_budget else ["over budget, and not flagged"])
    print(f"\nFaults in {built:,} contexts built from recorded requests: {dict(faulty) or 'none'}")


def load_embedder(name):
    os.environ["DJANGO_SETTINGS_MODULE"] = "tests.settings"
    django.setup()
    from conversations.embeddings import Embedder

    return Embedder(name)


def report(title, scores):
    print(f"\n{title}, over {len(scores['LangChain'])} cases")
    for name, values in scores.items():
        print(f"  {name:24} {statistics.mean(values):.1%}")


def main():
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("data", type=Path)
    parser.add_argument("--embeddings", help="a model's name or folder")
    options = parser.parse_args()
    identifiers(options.data / "support-chats.jsonl")
    evidence(options.data / "long-chats.jsonl", options.embeddings and load_embedder(options.embeddings))
    validity(options.data / "exchanges.jsonl")
    token_error(options.data / "exchanges.jsonl")


if __name__ == "__main__":
    main()
