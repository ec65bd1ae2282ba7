"""The route that replays one conversation."""

from typing import Self
from uuid import UUID

from django.http import HttpRequest
from django.shortcuts import get_object_or_404
from ninja import Field, Router, Schema
from pydantic import model_validator

from conversations.lab import runs
from conversations.lab.candidates import FULL
from conversations.lab.replay import Miss, Outcome
from conversations.models import Conversation, LabCandidate
from conversations.policies.schemas import SettingsIn
from ctxkit import money

router = Router(tags=["Strategy lab"])


class CandidateIn(SettingsIn):
    server_edit: LabCandidate.ServerEdit | None = Field(
        None,
        description="An estimate of full history under this feature of the API, set off at `token_budget`.",
    )

    @model_validator(mode="after")
    def _edits_full_history(self) -> Self:
        if self.server_edit:
            if self.strategy not in (None, FULL):
                raise ValueError("a server_edit takes the place of a strategy")
            self.strategy = FULL
        return self


class ReplayIn(Schema):
    candidates: list[CandidateIn] = Field(min_length=1, max_length=runs.MAX_CANDIDATES_NOW)


class OutcomeOut(Schema):
    input_tokens: int = Field(description="All prompt tokens, cached or not.")
    cache_read_tokens: int
    cache_write_tokens: int
    output_tokens: int
    peak_tokens: int = Field(description="The largest prompt.")
    overflow_turns: int = Field(description="Turns with a prompt larger than the model's window.")
    cost_usd: str | None = Field(description="All in. Null where a model has no price.")
    overhead_usd: str | None = Field(description="The part of it for summary and memory calls. An estimate.")
    pays_from_turn: int | None = Field(description="From here on it has cost less than cached full history.")
    facts_kept: float | None = Field(description="From 0 to 1. Null where no fact was needed.")
    misses: list[Miss] = Field(description="`said_at` and `needed_at` are 0-based positions of messages.")


class ReplayOut(Schema):
    items: list[OutcomeOut] = Field(description="In the order of the candidates.")
    calls: int
    facts_needed: int
    billed_calls: int = Field(description="Calls with a recorded, priced charge.")
    billed_usd: str | None = Field(description="What those calls really cost.")
    unseen_tokens: int = Field(description="Billed in prompts but never recorded. Every item counts them.")
    unreplayed_calls: int = Field(description="Charged calls with no reply in the transcript. No item does.")
    side_calls: int = Field(description="Calls outside the main thread. No other figure here holds them.")
    side_calls_usd: str | None = Field(description="What those with a price cost.")


@router.post("/conversations/{id}/replay", response=ReplayOut)
def replay(request: HttpRequest, id: UUID, body: ReplayIn) -> ReplayOut:
    """Price the conversation under each candidate, and count the facts kept. No model is called."""
    conversation = get_object_or_404(Conversation, pk=id)
    policy = conversation.effective_policy
    actuals, outcomes = runs.replay_now(
        conversation,
        [each.applied_to(policy) for each in body.candidates],
        [each.server_edit or "" for each in body.candidates],
    )
    return ReplayOut(
        items=[_described(outcome, actuals.needed) for outcome in outcomes],
        calls=actuals.calls,
        facts_needed=actuals.needed,
        billed_calls=actuals.billed_calls,
        billed_usd=money.exact(actuals.billed_nanos) if actuals.billed_calls else None,
        unseen_tokens=actuals.unseen_tokens,
        unreplayed_calls=actuals.unreplayed_calls,
        side_calls=actuals.side_calls,
        side_calls_usd=money.exact(actuals.side_nanos)
        if actuals.side_calls > actuals.unpriced_side_calls
        else None,
    )


def _described(outcome: Outcome, needed: int) -> OutcomeOut:
    return OutcomeOut(
        input_tokens=outcome.input_tokens,
        cache_read_tokens=outcome.cache_read_tokens,
        cache_write_tokens=outcome.cache_write_tokens,
        output_tokens=outcome.output_tokens,
        peak_tokens=outcome.peak_tokens,
        overflow_turns=outcome.overflows,
        cost_usd=money.exact_or_none(outcome.cost_nanos),
        overhead_usd=money.exact_or_none(outcome.overhead_nanos),
        pays_from_turn=outcome.pays_from_turn,
        facts_kept=1 - len(outcome.misses) / needed if needed else None,
        misses=outcome.misses,
    )
