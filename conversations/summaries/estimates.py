"""What summarising would cost, worked out before any call is made."""

import math
from dataclasses import dataclass

from django.db.models import Sum
from django.utils import timezone

from conversations import claude
from conversations.context import count_text, default_factor, summary_tokens
from conversations.models import Conversation
from conversations.summaries import by_claude, prompts, reading, rolling
from costs import pricing


@dataclass(frozen=True)
class Estimate:
    conversation: Conversation
    messages: int = 0
    tokens: int = 0
    model: str = ""  # Empty: the extractive summariser.
    cost_nanos: int | None = 0


def estimate(conversation: Conversation) -> Estimate:
    """The next summary's cost, supposing that each answer is as long as it is allowed to be."""
    step = rolling.plan(conversation)
    if step.is_empty:
        return Estimate(conversation)
    count = step.end - step.start
    messages = conversation.messages.current().filter(position__gte=step.start, position__lt=step.end)
    tokens = messages.aggregate(tokens=Sum("tokens", default=0))["tokens"]
    if not claude.available(conversation):
        return Estimate(conversation, count, tokens)

    policy = conversation.effective_policy
    answer = summary_tokens(conversation.context_settings())
    transcript = tokens + count * reading.TAG_TOKENS
    calls = math.ceil(transcript / prompts.CHUNK_TOKENS)
    carried = count_text(step.previous.text) + (calls - 1) * answer
    prompt = count_text(by_claude.instructions(policy, answer)) + (transcript + carried) / calls
    usage = {
        "input_tokens": round(prompt * default_factor(policy.effective_summary_model)),
        "output_tokens": answer,
    }
    each = pricing.cost_of(policy.effective_summary_model, usage, timezone.now())
    return Estimate(
        conversation, count, tokens, policy.effective_summary_model, None if each is None else each * calls
    )
