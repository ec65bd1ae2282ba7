"""Probes: which expected keywords each strategy's context holds, and what Claude answers from it."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import Any

from django.db import transaction
from django.utils import timezone

from conversations import claude
from conversations.context import STRATEGIES, Context, build, keywords, text_of
from conversations.context.tokens import reply_tokens
from conversations.lab import candidates
from conversations.models import Conversation, Policy, Probe, ProbeAnswer
from conversations.sources import source_of
from costs.models import Purpose
from costs.pricing import PriceList, context_window
from ctxkit import jobs
from ctxkit.models import Job

TYPICAL_ANSWER_TOKENS = 150


@dataclass(frozen=True)
class Cell:
    """One probe under one strategy."""

    probe: Probe
    policy: Policy
    context: Context
    fits: bool

    @property
    def request(self) -> dict[str, Any]:
        request = {**self.context.request, "max_tokens": reply_tokens(self.context.scene.source.model)}
        # A probe wants an answer from the context, and nobody is there to run a tool.
        return request | {"tool_choice": {"type": "none"}} if request.get("tools") else request

    @cached_property
    def held(self) -> keywords.Score:
        """The question itself is not searched: a keyword in it would count as remembered."""
        request = self.context.request
        contents = [request.get("system", ""), *(message["content"] for message in request["messages"])]
        before, _, after = "\n".join(map(text_of, contents)).rpartition(self.probe.question)
        return keywords.score(before + after, self.probe.keywords)


@dataclass(frozen=True)
class Estimate:
    calls: int
    usual_nanos: int | None
    most_nanos: int | None  # If every answer ran to its length limit.


def setups(
    conversation: Conversation,
    strategies: Sequence[str] = (),
    token_budget: int | None = None,
    max_turns: int | None = None,
) -> list[Policy]:
    """Each strategy with the size that it goes by. Uncached, so that each answer's cost stands alone."""
    base = conversation.effective_policy
    policies = []
    for name in strategies or STRATEGIES:
        [size] = candidates.sizes(name, [token_budget], [max_turns]) or [{}]
        policy = candidates.variant(base, name, **size)
        policy.cache = False
        policies.append(policy)
    return policies


def table(conversation: Conversation, policies: Sequence[Policy]) -> dict[Probe, list[Cell]]:
    window = context_window(conversation.model)
    rows: dict[Probe, list[Cell]] = {probe: [] for probe in conversation.probes.all()}
    with source_of(conversation) as source:
        for probe, cells in rows.items():
            for policy in policies:
                context = build(source, policy.settings(), message=probe.question)
                cells.append(Cell(probe, policy, context, fits=window is None or context.tokens <= window))
    return rows


def askable(rows: dict[Probe, list[Cell]]) -> list[Cell]:
    return [cell for cells in rows.values() for cell in cells if cell.fits]


def estimate(model: str, cells: Sequence[Cell]) -> Estimate:
    prices, now = PriceList.load(), timezone.now()

    def cost(output_tokens: int) -> int | None:
        usages = ({"input_tokens": cell.context.tokens, "output_tokens": output_tokens} for cell in cells)
        each = [prices.cost_of(model, usage, now) for usage in usages]
        return None if None in each else sum(filter(None, each))

    return Estimate(len(cells), cost(TYPICAL_ANSWER_TOKENS), cost(reply_tokens(model)))


def queue(conversation: Conversation, setup: dict[str, Any]) -> Job:
    """`setup` holds the arguments of `setups`. A probe added later was not in the estimate, so it waits."""
    claude.require(conversation, priced=True)
    asked = list(conversation.probes.values_list("pk", flat=True))
    return ask_claude.enqueue(conversation.pk, setup=setup, probes=asked)


@jobs.work("probe")
def ask_claude(job: Job) -> None:
    conversation = Conversation.objects.filter(pk=job.subject).first()
    if conversation is None:
        return
    rows = table(conversation, setups(conversation, **job.arguments["setup"]))
    cells = [cell for cell in askable(rows) if cell.probe.pk in job.arguments["probes"]]
    # What an earlier attempt of this job paid for is not asked again.
    answers = ProbeAnswer.objects.filter(probe__conversation=conversation, created_at__gte=job.created_at)
    answered = set(answers.values_list("probe", "strategy"))
    for done, cell in enumerate(cells):
        job.report(done, len(cells))
        if (cell.probe.pk, cell.policy.strategy) not in answered:
            _save_answer(cell, claude.ask(conversation, Purpose.PROBE, **cell.request))


@transaction.atomic
def _save_answer(cell: Cell, reply: claude.Reply) -> None:
    if not Probe.objects.select_for_update().filter(pk=cell.probe.pk, question=cell.probe.question).exists():
        return  # It was deleted or reworded while Claude answered.
    charge = reply.charge
    answer = {
        "setup": cell.policy.name,
        "text": reply.text,
        "stop_reason": reply.message.stop_reason or "",
        "input_tokens": charge.input_tokens + charge.cache_read_tokens + charge.cache_write_tokens,
        "output_tokens": charge.output_tokens,
        "latency_ms": reply.latency_ms,
        "charge": charge,
        "created_at": timezone.now(),
    }
    ProbeAnswer.objects.update_or_create(probe=cell.probe, strategy=cell.policy.strategy, defaults=answer)
