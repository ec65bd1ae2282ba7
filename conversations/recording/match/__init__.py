"""From what is stored and what has arrived, to a plan. Nothing here reads a database or a clock.

This is the one place that decides whether a call is a repeat (`repeats`), which conversation (`unnamed`) and
thread (`threads`) it belongs to, and which messages are new (`placing` for calls, `merging` for files).
"""

from collections import defaultdict
from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from typing import Generic, TypeVar

from conversations.formats.records import UNKNOWN_USER
from conversations.recording.match import repeats, unnamed
from conversations.recording.match.calls import Call
from conversations.recording.match.repeats import Identity, Report, Reports
from conversations.recording.match.sessions import Session
from conversations.recording.match.unnamed import Unnamed


@dataclass(eq=False, kw_only=True)
class NewCall(Call):
    identity: Identity
    session_id: str = ""
    app: str = ""
    needs_exchange: bool = True  # False for a bare charge.


C = TypeVar("C", bound=NewCall)


@dataclass
class Decision(Generic[C]):
    """What to do with one call. A call that is filed has its thread and its placement set."""

    call: C
    first: Report
    is_repeat: bool
    is_filed: bool = False
    session: Session | None = None


class State:
    """The stored reports and conversations that some calls may concern. `match` brings it up to date."""

    def __init__(self, reports: Iterable[Report] = (), sessions: Sequence[Session] = ()) -> None:
        self.reports = Reports(reports)
        self.named = {(each.user_id, each.session_id): each for each in sessions if each.session_id}
        self._unnamed: dict[tuple[str, str], Unnamed] = {}
        for session in sessions:
            if not session.session_id:
                digests = [*session.transcript.digests, *(each.digest for each in session.redactions)]
                self.unnamed(session.user_id, session.app).note(session, digests)

    def unnamed(self, user_id: str, app: str) -> Unnamed:
        if (user_id, app) not in self._unnamed:
            self._unnamed[user_id, app] = Unnamed(user_id, app)
        return self._unnamed[user_id, app]


def match(state: State, calls: Sequence[C], *, into: Session | None = None) -> list[Decision[C]]:
    """One decision for each call. Calls given `into` a session answer its last message."""
    # Of two reports of one call, the one that knows the user is taken as the first.
    by_precedence = sorted(calls, key=lambda call: (call.identity.user_id == UNKNOWN_USER, call.at))
    decisions = {call: _check_repeat(state.reports, call) for call in by_precedence}
    waiting: dict[Session, list[Call]] = defaultdict(list)
    for call in sorted(calls, key=lambda call: call.at):
        decision = decisions[call]
        if not decision.is_filed:
            continue
        session = decision.session = into or _session_of(state, call)
        decision.call = session.redacted(call)
        if into or session.session_id:
            waiting[session].append(decision.call)
        else:  # The next call may go on from this one, so it cannot wait.
            session.file([decision.call])
            state.unnamed(session.user_id, session.app).note(
                session, call.digests[-2 * unnamed.MOST_REPLIES :]
            )
    for session, new in waiting.items():
        session.file(new, answers_last=into is not None)
    for call, decision in decisions.items():
        if not (decision.is_filed or decision.first.has_exchange):
            decision.session = into or state.named.get((call.identity.user_id, call.session_id))
    return [decisions[call] for call in calls]


def _check_repeat(reports: Reports, call: C) -> Decision[C]:
    """A repeat is filed only if it brings what the first report lacked: its messages, or its user."""
    user_id = call.identity.user_id
    first, is_repeat = reports.first(call.identity)
    is_theirs = first.user_id in (UNKNOWN_USER, user_id)
    is_wanted = not first.has_exchange or (repeats.names_the_user(first, user_id) and bool(call.messages))
    is_filed = call.needs_exchange and is_theirs and is_wanted
    if is_filed:
        first.has_exchange, first.user_id = True, user_id
    return Decision(call, first, is_repeat, is_filed)


def _session_of(state: State, call: NewCall) -> Session:
    user_id = call.identity.user_id
    if not call.session_id:
        return state.unnamed(user_id, call.app).find(call)
    if (user_id, call.session_id) not in state.named:
        state.named[user_id, call.session_id] = Session(user_id, call.session_id, call.app, call.at)
    return state.named[user_id, call.session_id]
