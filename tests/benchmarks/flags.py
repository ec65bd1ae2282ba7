"""Import chats, and list every flag with its message, so that each can be judged.

python -m tests.benchmarks.flags DATA_FOLDER [--show]
"""

import argparse
import json
import tempfile
from collections import Counter, defaultdict
from pathlib import Path

from conversations.context import text_of
from tests.support.server import Installation

CHATS = ["support-chats.jsonl", "long-chats.jsonl", "chinese-chats.jsonl"]


def items(api, path):
    page = {"next": ""}
    while page["next"] is not None:
        page = api.get(path, params={"limit": 1000, "cursor": page["next"]}).json()
        yield from page["items"]


def main():
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("folder", type=Path)
    parser.add_argument("--show", action="store_true", help="print each flagged message")
    options = parser.parse_args()
    raised, chats, totals = Counter(), defaultdict(set), Counter()
    with tempfile.TemporaryDirectory() as folder, Installation(folder) as site:
        site.run("import_conversations", *(options.folder / name for name in CHATS))
        for line in (options.folder / "exchanges.jsonl").read_bytes().splitlines():
            call = json.loads(line)
            site.api.post("/api/v1/calls", json=call | {"user_id": call["source"]["path"][-255:]})
        for chat in list(items(site.api, "/api/v1/conversations")):
            path = f"/api/v1/conversations/{chat['id']}"
            totals.update(conversations=1, messages=chat["message_count"])
            flags = list(items(site.api, f"{path}/flags"))
            said = list(items(site.api, f"{path}/messages")) if flags and options.show else []
            for flag in flags:
                raised[flag["kind"]] += 1
                chats[flag["kind"]].add(chat["id"])
                if said:
                    content = said[flag["position"] or 0]["content"]
                    text = text_of(content) or json.dumps(content)
                    print(flag["kind"], flag["subject"], chat["session_id"], repr(text[:200]), sep=" | ")
    print(f"{totals['conversations']:,} conversations, {totals['messages']:,} messages")
    for kind, count in raised.most_common():
        print(f"{kind}: {count} flags in {len(chats[kind])} chats")


if __name__ == "__main__":
    main()
