"""Reading the digests that `match` needs. The caller holds the users' locks."""

from collections import Counter, defaultdict
from collections.abc import Collection, Hashable, Iterator, Sequence
from dataclasses import dataclass, field
from operator import attrgetter
from typing import Any
from uuid import UUID

from django.db.models import Exists, F, OuterRef, Q

from conversations.formats.records import MAX_MESSAGES, UNKNOWN_USER
from conversations.models import Conversation, Exchange, Message, Redaction
from conversations.recording import agents
from conversations.recording.drafts import BARE_FAILURES, Draft
from conversations.recording.match import NewCall, redactions, side_calls, unnamed
from conversations.recording.match.calls import AgentRoles, Call, Traits
from conversations.recording.match.messages import Incoming, MessageRef
from conversations.recording.match.repeats import FAILURE, Identity, Report
from conversations.recording.match.sessions import Session
from conversations.recording.match.transcript import Transcript
from costs.models import Charge
from ctxkit.selects import MOST_LISTED, Select, lists, placeholders

LOOKBACK = 1000  # Messages further back than this, beyond a request's own length, are not searched for.
MOST_CALLS = 400  # Of a session's newest, as evidence.
REVISABLE_CALLS = 300  # Older ones stay in their threads, since the calls before them are out of sight.
OLDER_MAIN_CALLS = 5
CANDIDATES = 5
READ_EARLY_FROM = 3000  # Messages.

ReadEarly = dict[Hashable, list[MessageRef]]

_CHARGES, _CONVERSATIONS = Select(Charge), Select(Conversation)
_MESSAGES = Select(
    Message,
    [
        *("id", "serial", "role", "digest", "form", "created_at", "position", "turn"),
        *("after_gap", "superseded", "tokens", "charge_id", "conversation_id"),
    ],
)
_CALLS = Select(
    Exchange, ["id", "created_at", "traits", "is_main", "label", "reply_id", "agent_id", "conversation_id"]
)


@dataclass
class Known:
    """The calls that were reported before."""

    charges: dict[Report, Charge] = field(default_factory=dict)
    exchanges: dict[Report, Exchange] = field(default_factory=dict)

    @property
    def reports(self) -> list[Report]:
        return list(self.charges | self.exchanges)


def known_calls(identities: Sequence[Identity], *, by_alias: Collection[str] = ()) -> Known:
    """`by_alias` are keys that an earlier report may have given as its alias."""
    keys = {key for identity in identities for key in identity.keys}
    failures = {key.removeprefix(FAILURE) for key in keys if key.startswith(FAILURE)}
    charges = [
        charge
        for column, values in (("key", keys), ("alias > '' AND alias", by_alias))
        for listed, some in lists(values)
        for charge in _CHARGES.objects(f"{column} IN {listed}", *some)
    ]
    reports = {charge.pk: Report(charge.key, charge.alias, charge.user_id) for charge in charges}
    known = Known({reports[charge.pk]: charge for charge in charges})
    exchanges = Exchange.objects.annotate(user_id=F("conversation__user_id")) if charges or failures else None
    for exchange in _where_in(exchanges, "charge", reports):
        reports[exchange.charge_id].has_exchange = True
        known.exchanges[reports[exchange.charge_id]] = exchange
    for exchange in _where_in(exchanges, "failure_key", failures):
        known.exchanges[Report(FAILURE + exchange.failure_key, "", exchange.user_id, True)] = exchange
    return known


def conversations_of(calls: Sequence[NewCall]) -> list[Conversation]:
    """The conversations that these calls name, and those that calls with no session id may belong to."""
    named = {(call.identity.user_id, call.session_id) for call in calls if call.session_id}
    found = []
    for listed, pairs in lists(named):
        users, sessions = zip(*pairs, strict=True)
        rows = _CONVERSATIONS.objects(f"user_id IN {listed} AND session_id IN {listed}", *users, *sessions)
        found += [each for each in rows if (each.user_id, each.session_id) in named]
    found += _candidates([call for call in calls if call.needs_exchange and not call.session_id])
    return list({each.pk: each for each in found}.values())


def read_early(conversations: Sequence[Conversation], *, tail: int) -> ReadEarly:
    """Read long transcripts before the lock is taken. `open_drafts` uses those that are unchanged."""
    offsets = {each.pk: max(0, each.message_count - tail) for each in conversations}
    messages = _messages(offsets)
    return {_version(each, offsets[each.pk]): messages[each.pk] for each in conversations}


def open_drafts(
    conversations: Sequence[Conversation],
    *,
    tail: int,
    with_calls: bool = True,
    early: ReadEarly | None = None,
) -> list[Draft]:
    """Each with its last `tail` messages."""
    offsets = {each.pk: max(0, each.message_count - tail) for each in conversations}
    read = {each.pk: (early or {}).get(_version(each, offsets[each.pk])) for each in conversations}
    messages = _messages(
        {each.pk: offsets[each.pk] for each in conversations if each.next_serial and not read[each.pk]}
    )
    messages.update({pk: found for pk, found in read.items() if found})
    calls = _call_rows(list(offsets)) if with_calls else {}
    roles = agents.roles_by_id({row[-1] for rows in calls.values() for row in rows})
    drafts = []
    for conversation in conversations:
        pk = conversation.pk
        session = Session(
            conversation.user_id,
            conversation.session_id or "",
            conversation.app,
            conversation.last_updated,
            Transcript(
                messages[pk], offset=offsets[pk], next_serial=conversation.next_serial, read_text=_text
            ),
            redactions=read_redactions(conversation),
            holds_bare_failures=conversation.title == BARE_FAILURES,
        )
        _add_calls(session, calls.get(pk, []), roles, is_whole=len(calls.get(pk, [])) < MOST_CALLS)
        drafts.append(Draft(conversation, session))
    return drafts


def open_whole(conversation: Conversation, *, settle_old_calls: bool) -> Draft:
    [draft] = open_drafts([conversation], tail=MAX_MESSAGES, with_calls=False)
    rows = [row[:-1] for row in _CALLS.rows("conversation_id = %s ORDER BY id DESC", conversation.pk.hex)]
    roles = agents.roles_by_id({row[-1] for row in rows})
    _add_calls(draft.session, rows, roles, is_whole=len(rows) < MOST_CALLS or not settle_old_calls)
    return draft


def _add_calls(
    session: Session, rows: Sequence[Sequence[Any]], roles: dict[int, AgentRoles], *, is_whole: bool
) -> None:
    """`rows` are the newest first."""
    for age, (pk, at, evidence, is_main, label, _, agent_id) in enumerate(rows):
        call = Call(
            at=at, agent=roles.get(agent_id, AgentRoles()), label=label, is_main=is_main, exchange_id=pk
        )
        call.traits = evidence and Traits(evidence[0], tuple(evidence[1]), *evidence[2:])
        if call.traits:
            call.is_timed, call.continues = call.traits.is_timed, call.traits.continues
        call.is_settled = not is_whole and age >= REVISABLE_CALLS
        session.calls.append(call)
    session.calls.sort(key=attrgetter("at", "exchange_id"))
    transcript, replies = session.transcript, {row[5] for row in rows}
    transcript.answered = {
        each for each in [*transcript.messages, *transcript.superseded] if each.id in replies
    }
    if not is_whole:  # No call is expected to arrive so late.
        oldest = min((each.position for each in transcript.answered), default=len(transcript))
        transcript.answered |= {each for each in transcript.messages if each.position < oldest}
    session.has_transcript = len(transcript) > 0 and not any(
        call.is_main and call.traits for call in session.calls
    )


def read_redactions(conversation: Conversation) -> list[redactions.Redaction]:
    rows = (
        Redaction.objects.filter(conversation=conversation).select_related("message")
        if conversation.revision
        else []
    )
    return [
        redactions.Redaction(
            row.digest,
            row.before,
            row.after,
            [redactions.Quote(*quote) for quote in row.quotes],
            Incoming.of(row.message.role, row.message.body) if row.message else None,
        )
        for row in rows
    ]


def _version(conversation: Conversation, offset: int) -> Hashable:
    """Each write to a conversation's messages or their charges changes one of these."""
    counts = (
        conversation.next_serial,
        conversation.revision,
        conversation.cost_nanos,
        conversation.unpriced_calls,
    )
    return conversation.pk, offset, counts


def _messages(offsets: dict[UUID, int]) -> dict[UUID, list[MessageRef]]:
    """Conversations that are read whole share a query."""
    whole = [pk.hex for pk, offset in offsets.items() if not offset]
    queries = [(f"conversation_id IN {listed}", some) for listed, some in lists(whole)]
    queries += [("conversation_id = %s AND position >= %s", [pk.hex, at]) for pk, at in offsets.items() if at]
    found: dict[UUID, list[MessageRef]] = defaultdict(list)
    for condition, parameters in queries:
        for *row, pk in _MESSAGES.rows(condition, *parameters):
            found[pk].append(MessageRef(*row))
    for messages in found.values():
        messages.sort(key=attrgetter("position"))
    return found


def _text(message: MessageRef) -> str:
    return Message.objects.values_list("content", flat=True).get(pk=str(message.id))


def _call_rows(pks: list[UUID]) -> dict[UUID, list[Sequence[Any]]]:
    """Each conversation's newest calls. Several share a query, unless one of them has too many."""
    found: dict[UUID, list[Sequence[Any]]] = defaultdict(list)
    if not pks:
        return found
    if len(pks) > MOST_LISTED:
        return _call_rows(pks[::2]) | _call_rows(pks[1::2])
    theirs, ids = f"conversation_id IN {placeholders(pks)}", [pk.hex for pk in pks]
    rows = _CALLS.rows(f"{theirs} ORDER BY id DESC LIMIT %s", *ids, MOST_CALLS)
    if len(rows) == MOST_CALLS and len(pks) > 1:
        return _call_rows(pks[::2]) | _call_rows(pks[1::2])
    if len(rows) == MOST_CALLS:  # A long tool loop must not hide the main thread.
        older = f"{theirs} AND is_main AND id < %s ORDER BY id DESC LIMIT %s"
        rows += _CALLS.rows(older, *ids, rows[-1][0], OLDER_MAIN_CALLS)
    for *row, pk in rows:
        found[pk].append(row)
    return found


def _candidates(calls: Sequence[NewCall]) -> Iterator[Conversation]:
    """Several calls of a batch may go on from the same canned reply, and each needs a conversation."""
    counts = Counter((call.identity.user_id, call.app) for call in calls)
    for user_id, app, (condition, order) in {
        (call.identity.user_id, call.app, clue): None for call in calls for clue in _clues(call)
    }:
        chats = Conversation.objects.filter(condition, user_id=user_id, session_id=None, app=app)
        yield from chats.order_by(*order, "-last_updated")[
            : min(unnamed.ALIKE, CANDIDATES + counts[user_id, app])
        ]


def _clues(call: NewCall) -> Iterator[tuple[Q, tuple[Any, ...]]]:
    """Conditions that its conversation may meet, each with what ranks the conversations that do."""
    if not call.messages:
        yield Q(title=BARE_FAILURES), ()
        return
    # Many chats may share a canned reply, and those that have gone on since are less likely.
    since = F("message_count") - F("messages__position")
    for digests in [[call.continues]] if call.continues is not None else unnamed.clues(call):
        yield Q(messages__digest__in=tuple(digests)), (since,)
    yield Q(redactions__digest__in=tuple(call.digests[-unnamed.MOST_REPLIES :])), ()
    recent = Q(last_updated__gte=call.at - unnamed.SIDE_CALL_WITHIN)
    if unnamed.is_known_side(call):
        yield recent, ()
    elif len(call.real) == 1:  # A failed first try, or a side call, may have opened it.
        opened = Q(message_count=0) | _with_side_calls(call)
        yield Q(failed_calls__gt=0, message_count=1) | (recent & opened), ()
    elif side_calls.may_be_side(call) and (condition := _with_side_calls(call)):
        yield recent & condition, ()


def _with_side_calls(call: NewCall) -> Q:
    """Chats that it may be a side call of, or the reverse. A bot with one prompt has none to load."""
    if call.identity.user_id == UNKNOWN_USER:
        return Q()
    if call.agent.learnt and side_calls.may_be_side(call):
        return Q(message_count__gt=0)
    return ~Q(Exists(Exchange.objects.filter(conversation=OuterRef("pk"), is_main=True, agent=call.agent.id)))


def _where_in(rows: Any, column: str, values: Collection[Any]) -> list[Any]:
    """The rows of a queryset whose column has one of these values, however many."""
    return [row for _, some in lists(values) for row in rows.filter(**{f"{column}__in": some})]
