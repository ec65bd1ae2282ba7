"""Recognising which of an app's agents made a call, by its label or else by its prompt and tools."""

import re
from calendar import day_abbr, day_name, month_abbr, month_name
from collections.abc import Collection, Iterable, Set
from dataclasses import dataclass
from datetime import timedelta
from itertools import pairwise
from typing import Any, Self
from zlib import crc32

from django.utils import timezone
from django.utils.functional import cached_property

from conversations import hash_sets
from conversations.context import text_of
from conversations.models import Agent
from conversations.models.prompts import PartTexts
from conversations.recording import digests, journal, prompts
from conversations.recording.match.calls import AgentRoles
from conversations.recording.match.sessions import Session
from ctxkit import locks
from ctxkit.selects import Select, lists

MOST_AGENTS = 100  # Unlabelled ones, for each app. Further prompts are filed under no agent.
SIMILAR_TEXT = 0.6
SIMILAR_TOOLS = 0.5
OPENING_WORDS = 20  # Prompts that open with as many equal words are one agent's, whatever is retrieved below.
HEAD, TAIL = 1500, 500  # The characters of a prompt that are compared.
NEW_VERSION_BYTES = 1500
NEW_VERSION_EVERY = timedelta(minutes=1)

_AGENTS, _ROLES = Select(Agent), Select(Agent, ["id", "role", "learnt_role", "task"])
_VARYING_LABEL = re.compile(
    r"[ *#-]*(?:\w+ ){0,2}"
    r"(?:time|date|now|today|customer|user|name|account|plan|locale|language|id)\W{0,2}:.{0,80}"
)
_NO_DIGITS = str.maketrans("0123456789,", " " * 11)
_TIME_WORDS = {"am", "pm", *(name.lower() for name in [*day_name, *day_abbr, *month_name, *month_abbr])}


@dataclass
class Signature:
    """What identifies the agent of one call."""

    app: str
    label: str
    task: str
    system: str
    head: dict[str, Any]

    @classmethod
    def of(cls, agent: Agent, head: dict[str, Any]) -> Self:
        return cls(agent.app, agent.label, agent.task, text_of(head.get("system") or ""), head)

    @cached_property
    def tools(self) -> list[str]:
        return sorted({str(tool.get("name") or tool.get("type")) for tool in self.head.get("tools") or []})

    @cached_property
    def words(self) -> list[str]:
        """Of the prompt's two ends, without times, numbers and lines such as `Customer: …`."""
        ends = self.system[:HEAD] + self.system[max(HEAD, len(self.system) - TAIL) :]
        lines = (
            line for line in ends.lower().splitlines() if not (":" in line and _VARYING_LABEL.fullmatch(line))
        )
        text = " ".join(lines).translate(_NO_DIGITS)
        if text.count(" ") * 20 <= len(text):  # Some scripts have no spaces.
            return list(text)
        return [word for word in text.split() if word not in _TIME_WORDS]

    @cached_property
    def fingerprint(self) -> int:
        return digests.of_value([self.label] if self.label else [self.task, self.tools, " ".join(self.words)])

    @cached_property
    def word_pairs(self) -> set[int]:
        return {crc32(f"{one} {other}".encode()) for one, other in pairwise(["", *self.words])}

    @cached_property
    def opening(self) -> int | None:
        words = self.words[:OPENING_WORDS]
        return digests.of_value(words) if len(words) == OPENING_WORDS else None

    @property
    def hashes(self) -> dict[str, Any]:
        """The columns of an agent that follow its newest version."""
        word_pairs = hash_sets.pack(self.word_pairs)
        return {"word_pairs": word_pairs, "segments": prompts.segment_hashes(self.head)}

    def resembles(self, agent: Agent) -> bool:
        return (
            (agent.label, agent.task) == ("", self.task)
            and _similarity(set(agent.tools), set(self.tools)) >= SIMILAR_TOOLS
            and (
                (self.opening is not None and agent.opening == self.opening)
                or _similarity(hash_sets.unpack(agent.word_pairs), self.word_pairs) >= SIMILAR_TEXT
            )
        )


class Agents:
    """The agents of some apps. It is used before any user's lock is taken."""

    def __init__(self, apps: Iterable[str], labels: Iterable[str], *, is_sample: bool = False) -> None:
        self._apps, self._labels, self._is_sample = set(apps), {"", *labels}, is_sample
        self._known = self._read()
        self._found: dict[tuple[str, int], Agent | None] = {}
        self._segments: dict[int, frozenset[int]] = {}

    def of(self, signature: Signature) -> Agent | None:
        key = signature.app, signature.fingerprint
        if key not in self._found:
            self._found[key] = self._find(signature) or self._create(signature)
        return self._found[key]

    def split(self, agent: Agent | None, head: dict[str, Any]) -> prompts.Split:
        """A request that shares too little with the agent's last version becomes its next."""
        if agent is None:
            return prompts.split(head, ())
        if agent.pk not in self._segments:
            self._segments[agent.pk] = hash_sets.unpack(agent.segments)
        split = prompts.split(head, self._segments[agent.pk])
        is_new = split.unshared > NEW_VERSION_BYTES or (not agent.word_pairs and head.get("system"))
        if is_new and timezone.now() - agent.segments_at >= NEW_VERSION_EVERY:
            changes = Signature.of(agent, head).hashes | {"segments_at": timezone.now()}
            Agent.objects.filter(pk=agent.pk).update(**changes)
            vars(agent).update(changes)
            del self._segments[agent.pk]
        return split

    def _read(self) -> list[Agent]:
        return [
            agent
            for listed_apps, apps in lists(self._apps)
            for listed, labels in lists(self._labels)
            for agent in _AGENTS.objects(
                f"app IN {listed_apps} AND label IN {listed} ORDER BY id", *apps, *labels
            )
        ]

    def _find(self, signature: Signature) -> Agent | None:
        own = [agent for agent in self._known if agent.app == signature.app]
        same = (agent for agent in own if agent.fingerprint == signature.fingerprint)
        return next(same, None) or (None if signature.label else next(filter(signature.resembles, own), None))

    def _create(self, signature: Signature) -> Agent | None:
        if not signature.label and len(self._names(signature.app)) >= MOST_AGENTS:
            return None
        with locks.holding(locks.AGENTS):
            self._known = self._read()  # Another process may have just made it.
            if found := self._find(signature):
                return found
            agent = Agent.objects.create(
                app=signature.app,
                label=signature.label,
                name=signature.label or _new_name(signature.task, self._names(signature.app)),
                task=signature.task,
                is_sample=self._is_sample,
                fingerprint=signature.fingerprint,
                opening=signature.opening,
                tools=signature.tools,
                **signature.hashes,
            )
            journal.note_created(agent=agent)
        self._known.append(agent)
        return agent

    def _names(self, app: str) -> list[str]:
        return [agent.name for agent in self._known if agent.app == app and not agent.label]


def forget_text(agent_ids: Collection[int]) -> None:
    """After some of their calls were deleted. An agent's hashes may be of words that named a user."""
    for agent in Agent.objects.filter(pk__in=agent_ids).only("app", "label", "task").order_by("pk"):
        newest = agent.exchanges.order_by("-pk").first()
        head = newest.head(newest.read_fragments(), PartTexts()) if newest else {}
        signature = Signature.of(agent, head)
        # With no call left, its next one brings new hashes.
        renewed = {} if newest else {"segments_at": timezone.now() - NEW_VERSION_EVERY}
        Agent.objects.filter(pk=agent.pk).update(**signature.hashes, **renewed)


def roles_by_id(agent_ids: Collection[int | None]) -> dict[int, AgentRoles]:
    queries = lists(list(filter(None, agent_ids)))
    return {
        row[0]: roles_of(*row) for listed, some in queries for row in _ROLES.rows(f"id IN {listed}", *some)
    }


def roles_of(agent_id: int | None, role: str | None, learnt_role: str | None, task: str | None) -> AgentRoles:
    return AgentRoles(agent_id, _is_main(role), _is_main(learnt_role), bool(task))


def learn(sessions: Iterable[Session]) -> None:
    """An agent that has once been main stays so, so each row is written twice at most.

    Nothing is learnt about a marked agent, or the mark would go on counting after it is taken back.
    """
    lessons = {
        (pk, is_main)
        for session in sessions
        for call in session.calls
        if (pk := call.agent.id) and (is_main := session.learnt.get(pk)) is not None
        if call.agent.marked is None
        if call.agent.learnt is None or (is_main and not call.agent.learnt)
    }
    for pk, is_main in sorted(lessons):
        rows = Agent.objects.filter(pk=pk).exclude(learnt_role=Agent.Role.MAIN)
        rows.update(learnt_role=Agent.Role.MAIN if is_main else Agent.Role.SIDE)


def _is_main(role: str | None) -> bool | None:
    return role == Agent.Role.MAIN if role else None


def _new_name(task: str, taken: list[str]) -> str:
    """It takes no words from the prompt, since charges keep the name after an erasure."""
    numbered = (f"{task or 'agent'}-{number}" for number in range(2 if task else 1, len(taken) + 3))
    return next(name for name in [*filter(None, [task]), *numbered] if name not in taken)


def _similarity(one: Set[Any], other: Set[Any]) -> float:
    return len(one & other) / len(one | other) if one or other else 1
