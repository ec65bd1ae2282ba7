"""The calls that really happened in a conversation."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field
from itertools import groupby
from typing import Any

from django.db.models import F

from conversations.context import count_text, text_of
from conversations.models import Conversation
from conversations.models.prompts import PartTexts
from costs.models.charge import MAIN_AGENT, Charge, Purpose


@dataclass(frozen=True)
class Sent:
    """What a request held: runs of stored messages, and text that the bot added or changed."""

    spans: Sequence[range]
    texts: Sequence[str]
    added_tokens: int = 0  # Of those texts, beyond the conversation's own system prompt.


@dataclass(frozen=True)
class Recorded:
    """The main thread's calls are keyed by the position of their reply."""

    cost_nanos: dict[int, int] = field(default_factory=dict)
    output_tokens: dict[int, int] = field(default_factory=dict)
    sent: dict[int, Sent] = field(default_factory=dict)
    side_costs: Sequence[int | None] = ()  # Of the other calls, which no strategy changes. None: unpriced.
    prompt_tokens: dict[int, int] = field(default_factory=dict)
    main_charges: int = 0  # With those whose reply was replaced, or never recorded.


def calls_of(conversation: Conversation) -> Recorded:
    messages = conversation.messages.current()
    charged = messages.filter(role="assistant", charge__is_partial=False)
    prompt = F("charge__input_tokens") + F("charge__cache_read_tokens") + F("charge__cache_write_tokens")
    charges = list(charged.values_list("position", "charge__cost_nanos", "charge__output_tokens", prompt))
    chat = Charge.objects.filter(conversation_id=conversation.pk, purpose=Purpose.CHAT)
    return Recorded(
        {position: nanos for position, nanos, _, _ in charges if nanos is not None},
        {position: tokens for position, _, tokens, _ in charges},
        _requests(conversation),
        list(chat.exclude(agent=MAIN_AGENT).values_list("cost_nanos", flat=True)),
        {position: tokens for position, _, _, tokens in charges},
        chat.filter(agent=MAIN_AGENT, is_partial=False).count(),
    )


def _requests(conversation: Conversation) -> dict[int, Sent]:
    answered = conversation.exchanges.filter(reply__superseded=False, reply__conversation=conversation)
    exchanges = list(
        answered.order_by("pk").values_list("reply__position", "details", "held", "extra", "prompt")
    )
    if not exchanges:
        return {}
    texts = {digest: _text(value) for digest, value in conversation.fragments.values_list("digest", "value")}
    stretches = list(_stretches(conversation))
    parts, requests, own_prompt = PartTexts(), {}, count_text(conversation.system_prompt)
    parts.load(prompt for *_, prompt in exchanges)
    for position, details, held, extra, prompt in exchanges:
        if details and details.get("content_cut"):
            continue  # Nobody knows what it held.
        inserted, altered = dict(extra.get("inserted", [])), dict(extra.get("altered", []))
        spans = [
            range(max(run.start, serials.start) + shift, min(run.stop, serials.stop) + shift)
            for run in _without(held, sorted(altered))
            for serials, shift in stretches
            if run.start < serials.stop and serials.start < run.stop
        ]
        if details and details.get("server_history"):
            spans = [range(position)]
        digests = [extra.get("head"), *inserted.values(), *altered.values()]
        own = [texts[digest] for digest in digests if digest in texts]
        system = parts.join({"system": prompt["system"]}) if prompt and "system" in prompt else None
        # A record in the system prompt is added text too. 0.1.0 kept that prompt in the head.
        prompts = [_text(system)] if system else []
        added = sum(map(count_text, [*prompts, *own])) - (own_prompt if prompts or "head" in extra else 0)
        requests[position] = Sent(spans, [*prompts, *own], max(added, 0))
    return requests


def _stretches(conversation: Conversation) -> Iterator[tuple[range, int]]:
    """Runs of serials whose messages still stand in that order, each with what turns them into positions."""
    pairs = conversation.messages.current().values_list("serial", "position")
    for shift, group in groupby(pairs, lambda pair: pair[1] - pair[0]):
        serials = [serial for serial, _ in group]
        yield range(serials[0], serials[-1] + 1), shift


def _without(held: list[list[int]], gaps: list[int]) -> Iterator[range]:
    for first, last in held:
        for gap in gaps:
            if first <= gap <= last:
                yield range(first, gap)
                first = gap + 1
        yield range(first, last + 1)


def _text(fragment: dict[str, Any]) -> str:
    """A fragment is a request's head, with its system prompt, or a message."""
    return text_of(fragment.get("system") or fragment.get("content") or "")
