"""What each gateway mode costs, keeps and adds to a call, for a bot that sends its last five messages.

python -m tests.benchmarks.gateway_modes DATA_FOLDER [--chats 30] [--pause 0] [--postgres]
"""

import argparse
import json
import re
import tempfile
import time
from collections import Counter, defaultdict
from contextlib import ExitStack
from itertools import islice
from pathlib import Path
from statistics import median, quantiles

from conversations.context import count_text, default_factor, starts_turn, text_of
from conversations.context.blocks import blocks_of
from conversations.context.validity import RequestMessage, repaired
from conversations.formats.records import RequestIn
from tests.support.billing_claude import BillingClaude
from tests.support.gateway import MODEL, Gateway
from tests.support.postgres import scratch_database

MODES = ["observe", "cache", "policy"]
WINDOW = 5
IDENTIFIER = re.compile(r"(?=[\w-]*\d)[\w-]{5,40}")
RULE = "Be brief, and never promise a date of delivery. "


def support_chats(folder, count):
    for line in islice((folder / "support-chats.jsonl").open(), count):
        chat = RequestIn.model_validate({"messages": json.loads(line)["messages"]})
        said = repaired(RequestMessage(each.role, each.content) for each in chat.messages)
        last_reply = max(at for at, each in enumerate(said) if each.role == "assistant")
        yield chat.system, [each._asdict() for each in said[: last_reply + 1]]


def plain_chat():
    """25 turns after a prompt of 1,700 tokens."""
    said = []
    for turn in range(25):
        said += [
            {"role": "user", "content": f"Does the lamp come in shade {turn}, and what would it cost?"},
            {"role": "assistant", "content": f"Yes, shade {turn} is in stock, in matt and in gloss."},
        ]
    return RULE * round(1700 / default_factor(MODEL) / count_text(RULE.strip())), said


def last_five(history):
    """From a turn's start, as the API requires. A longer turn goes whole."""
    starts = [at for at, each in enumerate(history) if starts_turn(**each)]
    return history[next((at for at in starts if at >= len(history) - WINDOW), starts[-1]) :]


def needed(history, reply):
    """The identifiers that a tool call takes from the history."""
    arguments = json.dumps([block["input"] for block in blocks_of(reply["content"]) if "input" in block])
    return set(IDENTIFIER.findall(arguments)) & set(IDENTIFIER.findall(words(history)))


def words(messages):
    return "\n".join(text_of(each["content"]) for each in messages)


class Run:
    def __init__(self, gateway, claude, pause):
        self.gateway, self.claude, self.pause = gateway, claude, pause
        self.milliseconds, self.kept = defaultdict(list), defaultdict(list)

    def play(self, mode, user, session, system, said, trim):
        for at in (at for at, each in enumerate(said) if each["role"] == "assistant"):
            self.claude.reset()
            self.claude.content = lambda request, at=at: blocks_of(said[at]["content"])
            prompt = f"{user}\n{system}"  # So that no mode reads what another has cached.
            request = {"model": MODEL, "max_tokens": 1024, "system": prompt, "messages": trim(said[:at])}
            started = time.perf_counter()
            self.gateway.call(request, app=mode, user=user, session=session).raise_for_status()
            self.milliseconds[user].append((time.perf_counter() - started - self.claude.seconds) * 1000)
            if wanted := needed(said[:at], said[at]):
                sent = self.claude.requests[-1]
                seen = text_of(sent["system"]) + words(sent["messages"])
                self.kept[user].append(all(each in seen for each in wanted))
            time.sleep(self.pause)

    def report(self, user, lengths):
        whose = f"user_id = '{user}'"
        [(nanos,)] = self.gateway.rows(f"SELECT sum(cost_nanos) FROM costs_charge WHERE {whose}")
        counts = dict(self.gateway.rows(f"SELECT session_id, message_count FROM conversations WHERE {whose}"))
        outcomes = self.gateway.rows(
            "SELECT gateway_outcome FROM conversations_exchange "
            f"JOIN conversations ON conversations.id = conversation_id WHERE {whose}"
        )
        times, kept = self.milliseconds[user], self.kept[user]
        whole = sum(counts[session] == length for session, length in lengths.items())
        print(
            f"{user}: ${float(nanos) / 1e9:.4f}; identifiers sent in {sum(kept)} of {len(kept)} tool calls; "
            f"{whole} of {len(lengths)} transcripts whole; {dict(Counter(each for (each,) in outcomes))}; "
            f"{median(times):.1f} ms outside the upstream, {quantiles(times, n=20)[-1]:.1f} at p95"
        )


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("data", type=Path)
    parser.add_argument("--chats", type=int, default=30)
    parser.add_argument("--pause", type=float, default=0, help="Seconds. After one, no call is in the spool.")
    parser.add_argument("--budget", type=int, default=4000, help="The policy's, in tokens.")
    parser.add_argument("--strategy", default="hybrid")
    parser.add_argument("--postgres", action="store_true")
    options = parser.parse_args()
    chats = {f"s{number}": chat for number, chat in enumerate(support_chats(options.data, options.chats))}
    with ExitStack() as stack:
        claude, folder = (
            stack.enter_context(BillingClaude()),
            stack.enter_context(tempfile.TemporaryDirectory()),
        )
        database = {"DATABASE_URL": stack.enter_context(scratch_database())} if options.postgres else {}
        gateway = stack.enter_context(Gateway(folder, claude.url, **database))
        policy = {"strategy": options.strategy, "token_budget": options.budget}
        gateway.run("shell", "-c", f"Policy.objects.default(); Policy.objects.update(**{policy})")
        for mode in MODES:
            gateway.api.put(f"/api/v1/apps/{mode}", json={"gateway_mode": mode}).raise_for_status()
        gateway.call()
        time.sleep(5)
        run = Run(gateway, claude, options.pause)
        for mode in MODES:
            run.play(mode, f"25-turns-{mode}", "s", *plain_chat(), trim=list)
        for session, chat in chats.items():
            for mode in MODES:
                run.play(mode, f"support-{mode}", session, *chat, trim=last_five)
        gateway.wait_until_recorded()
        for mode in MODES:
            run.report(f"25-turns-{mode}", {"s": 50})
        for mode in MODES:
            run.report(f"support-{mode}", {session: len(said) for session, (_, said) in chats.items()})


if __name__ == "__main__":
    main()
