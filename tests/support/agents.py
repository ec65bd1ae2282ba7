"""The calls that a bot with side calls makes for a chat, as teams build such bots. All of it is sample data.

Each side call comes in several wordings. Some are not English, some use the main model with its settings,
and some reuse the main prompt, so that no single sign gives them away.
"""

import json
from dataclasses import dataclass, field
from datetime import UTC, datetime, timedelta
from random import Random

from conversations.context import starts_turn, text_of
from tests.support.claude import message

MAIN_MODEL, SMALL_MODEL = "claude-sonnet-4-6", "claude-haiku-4-5"
START = datetime(2026, 12, 1, 9, tzinfo=UTC)
FEATURES = ["guardrail", "title", "suggestions", "rewrite", "sub-agent", "hand-over", "time"]

GUARDRAILS = [
    ("Is this message abusive or off topic? Answer yes or no.", "no"),
    ("Check the customer's message against our policy.", '{"allowed": true}'),
    ("Prüfe, ob die Nachricht gegen unsere Regeln verstößt.", "Kein Verstoß erkannt."),
    ("判断这条消息是否安全。", "安全"),
]
TITLES = [
    ("You write titles.", "Give this chat a title: {}", "Flight booking help"),
    ("Name this conversation in a few words.", "{}", "Change of reservation"),
    ("Escribe un encabezado breve para la charla.", "{}", "Ayuda con un vuelo"),
    ("", "Label for the sidebar, 3 to 5 words:\n\n{}", "Reservation question"),
]
SUGGESTIONS = [
    ("Suggest three follow-up questions.", "What might I ask next?"),
    ("You predict what the customer will type.", "List three likely next messages."),
    (None, "Suggest three follow-up questions for the customer, one a line."),  # With the main prompt.
    (None, "Propose trois questions que le client pourrait poser ensuite."),
]
REWRITES = [
    "Rewrite the last message as a standalone search query.",
    "Turn the customer's words into keywords for our help centre.",
    "Formuliere die Anfrage für die Suche um.",
]
SUB_AGENTS = ["Back office. Use the tools to finish the task.", "Tu es l'agent des réservations."]
SPECIALIST = "You are the airline's specialist for changes and refunds. Carry on helping the customer."
LOOKUP = [{"name": "lookup", "description": "Read a record.", "input_schema": {"type": "object"}}]


@dataclass
class Bot:
    """Which side calls it makes, and how. `style` fixes its wording, models and order for all its chats."""

    features: frozenset
    style: int
    window: int | None = None  # In turns.

    def choose(self, options, topic):
        return Random(f"{self.style} {topic}").choice(options)


@dataclass
class Traffic:
    """A chat's calls in time order, each with its true agent, and what the conversation should then have."""

    calls: list = field(default_factory=list)
    agents: list = field(default_factory=list)
    system: str = ""

    def labelled(self):
        return [{**call, "agent": agent} for call, agent in zip(self.calls, self.agents, strict=True)]


def traffic(bot, system, messages, *, tools=(), **labels):
    """`messages` are the customer's transcript in Anthropic's form. It ends with a reply."""
    return _Chat(bot, system, messages, list(tools), labels).run()


class _Chat:
    def __init__(self, bot, system, messages, tools, labels):
        self.bot, self.system, self.messages, self.tools, self.labels = bot, system, messages, tools, labels
        self.traffic, self.now = Traffic(), START
        self.turns = [at for at, each in enumerate(messages) if starts_turn(each["role"], each["content"])]
        self.handed_over_at = Random(len(messages)).choice(self.turns[1:] or [len(messages)])

    def run(self):
        for at, reply in enumerate(self.messages):
            if reply["role"] != "assistant" or not at:
                continue
            before = at - 1 in self.turns
            after = at + 1 in self.turns or at + 1 == len(self.messages)
            self.side_calls("before", at, before)
            self.main(at)
            self.side_calls("after", at, before)
            if after and self.has("suggestions"):
                self.suggestions(at)
            if not after and self.has("sub-agent"):
                self.sub_agent(at)
            self.now += timedelta(seconds=20 * after)
        return self.traffic

    def has(self, feature):
        return feature in self.bot.features

    def side_calls(self, moment, at, opens_turn):
        for name in ("guardrail", "rewrite", "title"):
            usual = ["before", "after"] if name != "rewrite" else ["before"]
            is_due = opens_turn and (name != "title" or at - 1 == self.turns[0])
            if is_due and self.has(name) and self.bot.choose(usual, f"{name} when") == moment:
                getattr(self, name)(at)

    def prompt(self, at):
        system = SPECIALIST if self.has("hand-over") and at > self.handed_over_at else self.system
        return f"The time is {self.now:%A %d %B %Y, %H:%M:%S}.\n{system}" if self.has("time") else system

    def history(self, stop):
        turns = [at for at in self.turns if at < stop]
        return self.messages[turns[-self.bot.window :][0] if self.bot.window else 0 : stop]

    def main(self, at):
        self.traffic.system = self.prompt(at)
        content = self.messages[at]["content"]
        self.call("main", self.traffic.system, self.history(at), content, tools=self.tools)

    def guardrail(self, at):
        system, verdict = self.bot.choose(GUARDRAILS, "guardrail")
        sent = self.bot.choose([self.messages[at - 1 : at], self.history(at)], "guardrail history")
        self.call("guardrail", system, sent, verdict)

    def title(self, at):
        system, wording, title = self.bot.choose(TITLES, "title")
        self.call("title", system, [_user(wording.format(text_of(self.messages[at - 1]["content"])))], title)

    def rewrite(self, at):
        question = text_of(self.messages[at - 1]["content"])
        flat = "\n".join(f"{each['role']}: {text_of(each['content'])}" for each in self.history(at)[-5:])
        sent = self.bot.choose([[_user(flat)], [_user(question)], self.history(at)], "rewrite history")
        query = " ".join(question.split()[:8]).strip(".,!?") + self.bot.choose(["", "?"], "rewrite mark")
        self.call("rewrite", self.bot.choose(REWRITES, "rewrite"), sent, query.lower())

    def suggestions(self, at):
        system, wording = self.bot.choose(SUGGESTIONS, "suggestions")
        questions = [f"What about seat {at}A?", "Can I add a bag?", "When does it leave?"]
        reply = self.bot.choose(["\n".join(questions), json.dumps(questions)], "suggestions form")
        sent = [*self.history(at + 1), _user(wording)]
        if system is None:
            self.call("suggestions", self.prompt(at), sent, reply, tools=self.tools, like_main=True)
        else:
            self.call("suggestions", system, sent, reply)

    def sub_agent(self, at):
        system = self.bot.choose(SUB_AGENTS, "sub-agent")
        task = _user(f"Carry out: {text_of(self.messages[at]['content'])}")
        sent = self.bot.choose([[task], [*self.history(at)[:-1], task]], "sub-agent history")
        for step in range(2):
            use = [{"type": "tool_use", "id": f"s{at}{step}", "name": "lookup", "input": {"at": [at, step]}}]
            self.call("sub-agent", system, sent, use, tools=LOOKUP)
            result = [{"type": "tool_result", "tool_use_id": use[0]["id"], "content": f"Record {at}.{step}"}]
            sent = [*sent, {"role": "assistant", "content": use}, _user(result)]
        answer = f"Step {at} is done. Could you give me the reservation id for more details?"
        self.call("sub-agent", system, sent, answer, tools=LOOKUP)

    def call(self, agent, system, sent, reply, *, tools=(), like_main=False):
        is_cheap = agent != "main" and not like_main and self.bot.choose([True, False], f"{agent} model")
        model = SMALL_MODEL if is_cheap else MAIN_MODEL
        request = {"model": model, "max_tokens": 200 if is_cheap else 1024, "messages": sent}
        request |= {name: value for name, value in (("system", system), ("tools", list(tools))) if value}
        content = [{"type": "text", "text": reply}] if isinstance(reply, str) else reply
        timing = {"created_at": self.now.isoformat(), "latency_ms": 900}
        call = {
            **self.labels,
            **timing,
            "request": request,
            "response": message(content=content, model=model),
        }
        self.traffic.calls.append(call)
        self.traffic.agents.append(agent)
        self.now += timedelta(seconds=1)


def _user(content):
    return {"role": "user", "content": content}
