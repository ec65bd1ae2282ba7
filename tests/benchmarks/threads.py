"""Wrap real chats in side calls, record them, and count the chats that come out exactly right.

python -m tests.benchmarks.threads support-chats.jsonl [--seed N] [--chats N] [--postgresql]
"""

import argparse
import json
import tempfile
from collections import Counter
from contextlib import closing, nullcontext
from pathlib import Path
from random import Random

from conversations.context import starts_turn, text_of
from conversations.context.message_form import bare
from conversations.formats.records import ConversationIn
from tests.support.agents import FEATURES, MAIN_MODEL, Bot, traffic
from tests.support.postgres import scratch_database
from tests.support.server import Installation

BOTS = 10
# Whether the calls have labels, whether chats share an app and so what is learnt, and how the calls arrive.
RUNS = {
    "Labelled, in any order": (True, True, "shuffled"),
    "Unlabelled": (False, True, "in order"),
    "Unlabelled, each chat the first of its app": (False, False, "in order"),
    "Unlabelled, in any order": (False, True, "shuffled"),
    "Unlabelled, with no times": (False, True, "untimed"),
    "Unlabelled, with no session id": (False, True, "unnamed"),
}


def read_chats(path, random):
    """A fifth of them are cut to their first turn, where there is the least evidence."""
    for line in path.read_bytes().splitlines():
        record = ConversationIn.model_validate(json.loads(line))
        messages = [{"role": each.role, "content": each.content} for each in record.messages]
        turns = [at for at, each in enumerate(messages) if starts_turn(each["role"], each["content"])]
        messages = messages[: turns[1]] if random.random() < 0.2 and len(turns) > 1 else messages
        while messages[-1]["role"] != "assistant":
            messages.pop()
        yield record.system_prompt, messages


def tools_of(chats):
    blocks = (
        b for _, messages in chats for m in messages if isinstance(m["content"], list) for b in m["content"]
    )
    names = sorted({block["name"] for block in blocks if block["type"] == "tool_use"})
    return [{"name": name, "input_schema": {"type": "object"}} for name in names]


def faults(api, sent, messages, user_id):
    chat, *strays = api.get("/api/v1/conversations", params={"user_id": user_id}).json()["items"]
    if strays:
        return ["several conversations"]
    path = f"/api/v1/conversations/{chat['id']}"
    stored, calls = (
        api.get(f"{path}/{part}?limit=1000").json()["items"] for part in ("messages", "exchanges")
    )
    checks = {
        "transcript": [(each["role"], text_of(bare(each["content"]))) for each in stored]
        == [(each["role"], text_of(each["content"])) for each in messages],
        "model or prompt": (chat["model"], api.get(path).json()["system_prompt"])
        == (MAIN_MODEL, sent.system),
        "false cut or flag": not chat["forgot"] and not any(call["dropped"] for call in calls),
        "charges": api.get("/api/v1/spend", params={"user_id": user_id}).json()["calls"] == len(sent.calls),
    }
    return [name for name, held in checks.items() if not held]


def run(api, name, chats, seed):
    is_labelled, shares_app, order = RUNS[name]
    random, tools, found = Random(seed), tools_of(chats), Counter()
    some = [frozenset(random.sample(FEATURES, random.randint(2, 5))) for _ in range(BOTS - 2)]
    bots = [Bot(features, seed * BOTS + n) for n, features in enumerate([*some, *[frozenset(FEATURES)] * 2])]
    for number, (system, messages) in enumerate(chats):
        bot, user_id = bots[number % BOTS], f"{name} {number}"
        labels = {
            "user_id": user_id,
            "session_id": None if order == "unnamed" else "s",
            "app": f"{name} {bot.style}" if shares_app else user_id,
        }
        sent = traffic(bot, system, messages, tools=tools if bot.style % 2 else [], **labels)
        calls = sent.labelled() if is_labelled else list(sent.calls)
        if order == "shuffled":
            random.shuffle(calls)
        for call in calls:
            call = {**call, "created_at": None} if order == "untimed" else call
            api.post("/api/v1/calls", json=call).raise_for_status()
        wrong = faults(api, sent, messages, user_id)
        found.update([*wrong, *["right"] * (not wrong), *["calls"] * len(calls)])
        if wrong:
            print(f"  Chat {number}, {len(messages)} messages, {bot}: {', '.join(wrong)}")
    print(f"{name}: {found['right']} of {len(chats)} chats right, {found['calls']:,} calls")


def main():
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("file", type=Path)
    parser.add_argument("--seed", type=int, default=1, help="chooses the bots' side calls and wording")
    parser.add_argument("--chats", type=int)
    parser.add_argument("--run", choices=RUNS, action="append")
    parser.add_argument("--postgresql", action="store_true", help="on DATABASE_URL's server, or else its own")
    options = parser.parse_args()
    chats = list(read_chats(options.file, Random(options.seed)))[: options.chats]
    database = scratch_database() if options.postgresql else nullcontext("")
    with (
        tempfile.TemporaryDirectory() as folder,
        database as url,
        closing(Installation(folder, DATABASE_URL=url)) as site,
    ):
        site.serve("--role", "web")
        for name in options.run or RUNS:
            run(site.api, name, chats, options.seed)


if __name__ == "__main__":
    main()
