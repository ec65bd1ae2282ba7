"""What the strategies keep, beside LangChain's `trim_messages`, and how fast a context is built.

python -m tests.benchmarks.context DATA_FOLDER [--embeddings Xenova/all-MiniLM-L6-v2]

It needs the `benchmark` extra, and support-chats.jsonl and long-chats.jsonl in the folder.
"""

import argparse
import json
import re
import statistics
import time
from functools import cache
from itertools import cycle, islice
from pathlib import Path

from langchain_core.messages import convert_to_messages, trim_messages

from conversations.context import Entry, History, Settings, Source, build, count_text, text_of
from conversations.context.blocks import as_json, blocks_of, is_call
from conversations.embeddings import Embedder
from conversations.ingest.openai import convert_messages

MODEL = "claude-sonnet-4-6"
IDENTIFIER = re.compile(r"(?<![\w-])(?=[\w-]*\d)[\w-]{5,40}(?![\w-])")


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


def langchain(messages, budget):
    def text(message):
        return message.text + "".join(as_json(call["args"]) for call in getattr(message, "tool_calls", []))

    def count(some):
        return sum(cached_count(text(message)) + 3 for message in some)

    kept = trim_messages(convert_to_messages(messages), max_tokens=budget, token_counter=count)
    return "\n".join(map(text, kept))


cached_count = cache(count_text)


def identifiers(path, budget=1000):
    """The share of tool calls whose context held every identifier that they reused."""
    kept = {"LangChain": [], "token_window": [], "hybrid": []}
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
                contexts = {name: build(source, Settings(name, budget), upto=at) for name in list(kept)[1:]}
                over += contexts["hybrid"].over_budget
                texts = {name: words_of(context.request) for name, context in contexts.items()}
                texts["LangChain"] = langchain(chat["messages"][:given_at], budget)
                for name, text in texts.items():
                    kept[name].append(all(value in text for value in needed))
    report(f"Identifiers kept in {budget:,} tokens ({over} contexts flagged over budget)", kept)


def evidence(path, embedder, budget=2000):
    """The mean share of a question's evidence messages that its context held word for word."""
    kept = {"LangChain": [], "recall": [], **({"recall with embeddings": []} if embedder else {})}
    for chat in chats(path):
        history = History(entries(chat["messages"]))
        sources = {"recall": Source(history, MODEL)}
        if embedder:
            vectors = embedder.embed([entry.text for entry in history.entries])
            sources["recall with embeddings"] = Source(
                history,
                MODEL,
                similarity=lambda question, vectors=vectors: vectors @ embedder.embed([question])[0],
            )
        for asked in chat["questions"]:
            texts = {
                name: words_of(build(source, Settings("recall", budget), message=asked["question"]).request)
                for name, source in sources.items()
            }
            question = {"role": "user", "content": asked["question"]}
            texts["LangChain"] = langchain([*chat["messages"][-200:], question], budget)
            for name, text in texts.items():
                kept[name].append(
                    statistics.mean(history.entries[at].text in text for at in asked["evidence"])
                )
    report(f"Evidence sent in {budget:,} tokens", kept)


def speed(path, turns=200):
    """A live bot's turn: two more messages, then a hybrid request."""
    pool = [entry for chat in chats(path) for entry in entries(chat["messages"])]
    print("\n| Messages | First build, ms | Later turns: median | mean |\n|--:|--:|--:|--:|")
    for length in (1000, 10_000):
        coming = cycle(pool)
        started = time.perf_counter()
        source = Source(History(islice(coming, length)), MODEL)
        times = []
        for _ in range(1 + turns):
            assert build(source, Settings("hybrid"), message="And my booking?").request
            times.append((time.perf_counter() - started) * 1000)
            started = time.perf_counter()
            for entry in islice(coming, 2):
                source.history.append(entry)
        later = times[1:]
        print(
            f"| {length:,} | {times[0]:.0f} | {statistics.median(later):.2f} | {statistics.mean(later):.2f} |"
        )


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
    evidence(options.data / "long-chats.jsonl", options.embeddings and Embedder(options.embeddings))
    speed(options.data / "support-chats.jsonl")


if __name__ == "__main__":
    main()
