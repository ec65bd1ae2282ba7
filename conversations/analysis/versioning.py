"""Finding the prompt versions of new calls, beside the stored calls around them.

New calls can show that a line of earlier ones lasts, or varies after all. Those are then moved.
"""

from collections import defaultdict
from collections.abc import Hashable, Iterable, Sequence
from dataclasses import dataclass, field
from typing import NamedTuple
from uuid import UUID

from conversations import hash_sets
from conversations.analysis import families, lasting_lines, outlines
from conversations.analysis.lasting_lines import SEVERAL, Lines, Sighting
from conversations.analysis.one_offs import Use
from conversations.analysis.stored_calls import Reader, StoredCall
from conversations.models import CallProfile, Conversation, PromptVersion
from ctxkit.caches import Cache

MOST_CALLS = 1500  # On each side of the new ones.
MOST_PROMPTS = 200  # The same, counting each once for a conversation.
MOST_VERSIONS = 200  # The newest, whose lines are known to last.

_lines: Cache[int, bytes] = Cache(max_bytes=10_000_000)  # By their wording.


class _Seen(NamedTuple):
    exchange_id: int
    conversation_id: UUID
    wording: int
    family: int | None
    version_id: int | None  # None for a new call.
    setup: int
    exchange__model: str
    read_tokens: int
    missed_tokens: int


@dataclass
class Versions:
    """The outcome for one series. Versions are unsaved, and are known by their digests."""

    by_prompt: dict[tuple[UUID, int], PromptVersion] = field(
        default_factory=dict
    )  # Conversation and wording.
    moved: dict[tuple[UUID, int], str] = field(default_factory=dict)  # Stored prompts, each with its user.
    families: dict[int | None, int] = field(default_factory=dict)  # See `families.merged`.
    uses: list[Use] = field(default_factory=list)  # Of the new calls and those around them, in time order.
    missed: set[int] = field(default_factory=set)  # The ids of the stored ones that missed the cache.


def find(calls: Sequence[StoredCall], reader: Reader) -> Versions:
    """The calls are of one series, and in time order."""
    first = calls[0]
    seen, is_everything = _around(calls)
    lines = _lines_of(seen, calls, reader)
    users = dict(
        Conversation.objects.filter(pk__in={each.conversation_id for each in seen}).values_list(
            "pk", "user_id"
        )
    )
    users |= {call.exchange.conversation_id: call.user_id for call in calls}
    seen = [each for each in seen if each.wording in lines and each.conversation_id in users]
    stored = {
        each.pk: each
        for each in PromptVersion.objects.filter(series=first.series).order_by("-last_seen")[:MOST_VERSIONS]
    }
    known = {hash_sets.unpack(each.lines) for each in stored.values() if each.is_settled}
    by_user = len(set(users.values())) >= SEVERAL or any(each.has_many_users for each in stored.values())
    by_call = is_everything and not known and len(users) < SEVERAL
    if not is_everything:  # A version that reaches past what was read cannot be judged from its last calls.
        ends = (stored.get(each.version_id or 0) for each in (seen[0], seen[-1]))
        known |= {hash_sets.unpack(each.lines) for each in ends if each}

    def owner(each: _Seen) -> Hashable:
        return (
            users[each.conversation_id] if by_user else each.exchange_id if by_call else each.conversation_id
        )

    found = Versions(families=families.merged({each.family for each in seen}))
    found.missed = {each.exchange_id for each in seen if each.missed_tokens}
    found.uses = [
        Use(
            each.exchange_id,
            each.conversation_id,
            users[each.conversation_id] if by_user else each.conversation_id,
            each.exchange__model,
            each.setup,
            each.wording,
            len(lines[each.wording]),
            each.read_tokens > 0,
        )
        for each in seen
    ]
    sightings = [
        Sighting(
            lines[each.wording],
            found.families.get(each.family, each.family),
            each.conversation_id,
            owner(each),
        )
        for each in seen
    ]
    members = defaultdict(list)
    for each, sighting, version in zip(
        seen, sightings, lasting_lines.lasting_lines(sightings, known), strict=True
    ):
        members[version].append((each, sighting))
    for version, own in members.items():
        is_settled = lasting_lines.is_settled([sighting for _, sighting in own])
        row = _version(first, version, is_settled=is_settled, has_many_users=is_settled and by_user)
        for each, _ in own:
            prompt = each.conversation_id, each.wording
            found.by_prompt[prompt] = row
            if each.version_id in stored and stored[each.version_id].digest != row.digest:
                found.moved[prompt] = users[each.conversation_id]
    return found


def _version(call: StoredCall, lines: Lines, **state: bool) -> PromptVersion:
    return PromptVersion(
        series=call.series,
        app=call.app,
        agent=call.agent,
        is_sample=call.is_sample,
        digest=outlines.digest_of(sorted(lines)),
        lines=hash_sets.pack(lines),
        first_seen=call.at,
        last_seen=call.at,
        **state,
    )


def _around(calls: Sequence[StoredCall]) -> tuple[list[_Seen], bool]:
    """The calls among the stored ones near them, in time order, and whether those are all that there are."""
    first, ids = calls[0], {call.pk for call in calls}
    stored = CallProfile.objects.filter(series=first.series, exchange__isnull=False)
    earlier = stored.filter(created_at__lt=first.at).order_by("-created_at").values_list(*_Seen._fields)
    later = (
        stored.filter(created_at__gte=first.at)
        .order_by("created_at")
        .values_list("created_at", *_Seen._fields)
    )
    before = [_Seen(*row) for row in earlier[:MOST_CALLS]]
    after = {_Seen(*row): at for at, *row in later[:MOST_CALLS] if row[0] not in ids}
    kept_before, kept_after = _nearest(before), _nearest(after)
    times = {each: after[each] for each in kept_after}
    times |= {_new(call): call.at for call in calls}
    seen = [*reversed(kept_before), *sorted(times, key=lambda each: (times[each], each.exchange_id))]
    is_everything = len(kept_before) == len(before) < MOST_CALLS and len(kept_after) == len(
        after
    ) < MOST_CALLS - len(ids)
    return seen, is_everything


def _new(call: StoredCall) -> _Seen:
    exchange, read = call.exchange, call.charge.cache_read_tokens if call.charge else 0
    prompt = exchange.conversation_id, call.outline.wording, exchange.agent_id
    return _Seen(call.pk, *prompt, None, call.setup, exchange.model, read, 0)


def _nearest(seen: Iterable[_Seen]) -> list[_Seen]:
    kept, prompts = [], set()
    for each in seen:
        prompts.add((each.conversation_id, each.wording))
        if len(prompts) > MOST_PROMPTS:
            break
        kept.append(each)
    return kept


def _lines_of(seen: Sequence[_Seen], calls: Sequence[StoredCall], reader: Reader) -> dict[int, Lines]:
    """By wording."""
    new = {call.outline.wording: call.outline for call in calls}
    found = {wording: outline.tools.lines | outline.system.lines for wording, outline in new.items()}
    examples = {each.wording: each.exchange_id for each in seen if each.wording not in found}
    cached = {wording: packed for wording in examples if (packed := _lines.get(wording)) is not None}
    unread = {pk: wording for wording, pk in examples.items() if wording not in cached}
    found |= {unread[pk]: lines for pk, lines in reader.lines(unread).items()}
    for wording, lines in found.items():
        _lines.set(wording, hash_sets.pack(lines), size=4 * len(lines))
    return found | {wording: hash_sets.unpack(packed) for wording, packed in cached.items()}
