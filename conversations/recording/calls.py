"""Recording model calls. Their messages, exchanges, charges, totals and alerts are committed together."""

from collections.abc import Sequence
from copy import copy
from dataclasses import dataclass
from itertools import count
from uuid import UUID, uuid4

from django.db import IntegrityError, connection
from django.utils.functional import cached_property

from conversations.analysis import forgetting
from conversations.formats.records import CallIn
from conversations.models import Conversation, Exchange
from conversations.recording import (
    agents,
    billing,
    editing,
    exchanges,
    failures,
    feedback,
    gateway_notes,
    journal,
    loading,
    prompts,
    refiling,
    slicing,
    store,
    usage_only,
)
from conversations.recording.charges import Charges
from conversations.recording.drafts import Draft
from conversations.recording.match import Decision, State, match, redactions, unnamed
from conversations.recording.match.repeats import FAILURE, Report, response_prefix
from conversations.recording.match.sessions import Session
from conversations.recording.prepare import PreparedCall, prepare_calls, rounded
from costs import ledger
from costs.models import Charge
from ctxkit import bulk
from ctxkit.group_commit import GroupCommit

MOST_CONFLICTS = 3


@dataclass
class RecordedCall:
    record: CallIn
    charge: Charge | None
    duplicate: bool
    conversation_id: UUID | None

    @cached_property
    def conversation(self) -> Conversation | None:
        return Conversation.objects.filter(pk=self.conversation_id).first() if self.conversation_id else None


def record_calls(
    records: Sequence[CallIn], *, is_sample: bool = False, into: Conversation | None = None
) -> list[RecordedCall]:
    """A call given `into` a conversation answers its last stored message, so only the reply is new."""
    if not records:
        return []
    calls = prepare_calls([usage_only.kept_of_call(record) for record in records], is_sample=is_sample)
    for call in calls if into else []:
        call.label = True
    batch = _commit(calls, into, is_sample)
    forgetting.check_due(batch.needing_analysis)
    return batch.recorded


def record_call(record: CallIn) -> RecordedCall:
    """Record a live call. It may share its transaction with those that other threads have at that moment."""
    [call] = prepare_calls([usage_only.kept_of_call(record)])
    size = sum(map(slicing.size_of, filter(None, [*call.messages, call.reply])))
    recorded, needing_analysis = _live_calls.run(call, size)
    forgetting.check_due(needing_analysis & {recorded.conversation_id})
    return recorded


def _commit_live(calls: list[PreparedCall]) -> list[tuple[RecordedCall, set[UUID]]]:
    batch = _commit(calls, None, is_sample=False)
    return [(recorded, batch.needing_analysis) for recorded in batch.recorded]


_live_calls = GroupCommit(_commit_live, max_size=slicing.SLICE_CHARACTERS)


def _commit(calls: list[PreparedCall], into: Conversation | None, is_sample: bool) -> "_Batch":
    def conversations() -> list[Conversation]:
        return [into] if into else loading.conversations_of(calls)

    users, conflicts = {call.record.user_id for call in calls}, 0
    tail = loading.LOOKBACK + max(len(call.messages) for call in calls)
    for attempt in count():
        large: list[Draft] = []
        early = loading.read_early(conversations(), tail=tail) if tail > loading.READ_EARLY_FROM else {}
        try:
            with ledger.locked(*users):
                keys = [call.identity.key for call in calls if call.charge]
                unkeyed = [key for key in keys if not response_prefix(key)]
                known = loading.known_calls([call.identity for call in calls], by_alias=unkeyed)
                # The first report of a call may have named another user, or none.
                if others := {report.user_id for report in known.reports} - users:
                    users |= others
                    continue
                opened = loading.open_drafts(conversations(), tail=tail, early=early)
                batch = _Batch(calls, known, opened, answers_last=into is not None, is_sample=is_sample)
                if attempt < slicing.MOST_HEAD_STARTS:
                    large = list(filter(slicing.needs_head_start, batch.drafts.values()))
                if not large:
                    batch.save()
                    return batch
        except IntegrityError:
            # Under another user's lock, a writer has stored the same key or deleted a shared prompt part.
            conflicts += 1
            if conflicts == MOST_CONFLICTS or connection.in_atomic_block:
                raise
        for draft in large:
            slicing.head_start(draft)
    raise AssertionError


class _Batch:
    """Some calls, matched against what is stored."""

    def __init__(
        self,
        calls: list[PreparedCall],
        known: loading.Known,
        opened: list[Draft],
        *,
        answers_last: bool,
        is_sample: bool,
    ) -> None:
        self._known, self._adopts_setup, self._is_sample = known, not answers_last, is_sample
        self._charges = Charges(known.charges)
        by_session = {draft.session: draft for draft in opened}
        state = State(known.reports, list(by_session))
        self._decisions = match(
            state, list(map(copy, calls)), into=opened[0].session if answers_last else None
        )
        self.drafts: dict[Session, Draft] = {}
        for decision in sorted(self._decisions, key=lambda decision: decision.call.at):
            if (session := decision.session) and session not in self.drafts:
                self.drafts[session] = by_session.get(session) or self._start(
                    session, decision.call, is_sample
                )
        self.needing_analysis: set[UUID] = set()

    def _start(self, session: Session, call: PreparedCall, is_sample: bool) -> Draft:
        draft = Draft.start(session, call.at, wanted_id=session.session_id, is_sample=is_sample)
        if any(each.conversation.pk == draft.conversation.pk for each in self.drafts.values()):
            draft.conversation.pk = uuid4()
        return draft

    @property
    def recorded(self) -> list[RecordedCall]:
        homes: dict[Report, UUID | None] = {
            first: exchange.conversation_id for first, exchange in self._known.exchanges.items()
        }
        homes |= {each.first: self._draft(each).conversation.pk for each in self._decisions if each.is_filed}
        recorded = []
        for decision in self._decisions:
            charge = self._charges.of(decision.first)
            home = homes.get(decision.first) or (charge.conversation_id if charge else None)
            recorded.append(RecordedCall(decision.call.record, charge, decision.is_repeat, home))
        return recorded

    def save(self) -> None:
        filed = sorted((each for each in self._decisions if each.is_filed), key=lambda each: each.call.at)
        for decision in sorted(self._decisions, key=lambda decision: decision.is_repeat):
            self._charge(decision)
        self._charges.insert()
        requests = exchanges.Requests()
        rows = {decision.call: self._exchange(decision, requests) for decision in filed}
        store.save(list(self.drafts.values()))
        gateway_notes.enrol((self._draft(each), each.call.record.gateway) for each in filed)
        misfiled = self._known.exchanges
        journal.note_repeated_calls(misfiled.values())
        moved = [misfiled[each.first] for each in filed if each.first in misfiled]
        feedback.detach(moved)
        editing.discard_calls(moved)
        for decision in filed:
            requests.describe(rows[decision.call], self._draft(decision), decision.call)
        requests.save()
        bulk.insert(list(rows.values()))
        failures.count([(row, call.app) for call, row in rows.items()], is_sample=self._is_sample)
        journal.note_calls(rows[each.call] for each in filed if each.first not in misfiled)
        self._charges.amend()
        # A call with its session and its reply has met any posted message of its own in the transcript.
        unmet = (
            each
            for each in self._decisions
            if not (each.is_repeat or (each.call.session_id and each.call.reply))
        )
        billing.replace_rows([charge for each in unmet if (charge := self._charges.of(each.first))])
        self.needing_analysis |= {row.conversation_id for row in rows.values() if row.needs_analysis}
        for decision in filed:
            self._recheck_later_calls(decision)
        for session, draft in self.drafts.items():
            if session.needs_refiling:
                refiling.refile(Conversation.objects.get(pk=draft.conversation.pk), settle_old_calls=True)
                self.needing_analysis.add(draft.conversation.pk)
        agents.learn(self.drafts)

    def _draft(self, decision: Decision[PreparedCall]) -> Draft:
        assert decision.session
        return self.drafts[decision.session]

    def _charge(self, decision: Decision[PreparedCall]) -> None:
        call, draft = decision.call, self._draft(decision) if decision.session else None
        if not decision.is_filed:
            call.is_main = not unnamed.is_known_side(call)
        if call.charge:
            self._charges.report(
                decision.first, call.charge, draft, agent=call.agent_name, is_filed=decision.is_filed
            )
        if draft:
            draft.tags.append(call.record.tags)

    def _exchange(self, decision: Decision[PreparedCall], requests: exchanges.Requests) -> Exchange:
        """Start the call's exchange, and note its outcome in the conversation."""
        call, draft, charge = decision.call, self._draft(decision), self._charges.of(decision.first)
        record, conversation, split = call.record, draft.conversation, call.split
        if (system := redactions.scrub(draft.session.redactions, call.head.get("system"))) != call.head.get(
            "system"
        ):
            split = prompts.split(call.head | {"system": system}, ())
        exchange = Exchange(
            conversation_id=conversation.pk,
            charge_id=charge.pk if charge else None,
            failure_key=None if charge else call.identity.key.removeprefix(FAILURE) or None,
            agent_id=call.agent.id,
            label=call.label,
            prompt=requests.use(draft, split),
            details=record.details or None,
            model=record.model,
            stop_reason=record.response.stop_reason if record.response else "",
            latency_ms=rounded(record.latency_ms),
            first_token_ms=rounded(record.first_token_ms),
            error=record.error and record.error.model_dump(),
            gateway_outcome=record.gateway.outcome or None if record.gateway else None,
            created_at=call.at,
        )
        conversation.app = conversation.app or record.app
        conversation.slowest_ms = max(conversation.slowest_ms, exchange.latency_ms or 0)
        conversation.failed_calls += record.error is not None
        if call.is_main:
            if self._adopts_setup and draft.session.is_newest(call):
                exchanges.adopt_setup(draft, record.model, call.head, split.pieces)
            gateway_notes.follow_policy(draft, call)
            exchanges.note_window(draft, exchange.stop_reason, exchange.error, charge)
        if charge and (reply := call.placement.reply):
            if reply.charge_id not in (None, charge.pk):
                self._charges.replace_row(reply.charge_id)
                journal.note_replaced_row(reply.charge_id, charge)
            draft.billed[reply] = charge
        return exchange

    def _recheck_later_calls(self, decision: Decision[PreparedCall]) -> None:
        """A call that arrives late may bring the fact that one of those after it missed."""
        draft, reply = self._draft(decision), decision.call.placement.reply
        if (
            reply
            and decision.call.placement.is_late
            and forgetting.mark_due(draft.conversation, after=reply.position)
        ):
            self.needing_analysis.add(draft.conversation.pk)
