"""Finding the conversation of a call that has no session id."""

from collections import defaultdict, deque
from collections.abc import Iterable
from datetime import timedelta
from heapq import nlargest
from operator import attrgetter

from conversations.formats.records import UNKNOWN_USER
from conversations.recording.match import placing, side_calls
from conversations.recording.match.alignment import CONTINUES_BONUS, Match
from conversations.recording.match.calls import DISTINCTIVE, Call, Traits
from conversations.recording.match.sessions import Session

ALIKE = 100  # Conversations that are compared for one message, which may be a canned reply.
MOST_REPLIES = 50
LATEST = 3  # Conversations that a call is compared with, if it may be a side call.
SIDE_CALL_WITHIN = timedelta(minutes=5)


def clues(call: Call) -> list[list[int]]:
    """Digests of messages that identify the call's conversation, the likeliest first."""
    replies = [message.digest for message in call.history if message.role == "assistant"]
    # A bot that unwraps its replies sends none back as stored, so the last turn is known by its question.
    answered = [
        each for each in call.messages[-3:-2] if each.role == "user" and len(each.text) >= DISTINCTIVE
    ]
    newest = replies[-2:] + [message.digest for message in answered]
    return list(filter(None, (newest, replies[-MOST_REPLIES:-2])))  # The second is for late calls.


def is_known_side(call: Call) -> bool:
    return (call.agent.learnt if call.given_role is None else call.given_role) is False


class Unnamed:
    """The conversations of one user and app that have no session id."""

    def __init__(self, user_id: str, app: str) -> None:
        self._user_id, self._app = user_id, app
        self._sessions: dict[Session, None] = {}
        self._holding: dict[int, deque[Session]] = defaultdict(lambda: deque(maxlen=ALIKE))

    def note(self, session: Session, digests: Iterable[int]) -> None:
        self._sessions[session] = None
        for digest in digests:
            if session not in self._holding[digest]:
                self._holding[digest].append(session)

    def find(self, call: Call) -> Session:
        """The conversation that it belongs to, which may be a new one."""
        is_bare_failure = not call.messages
        if is_bare_failure:
            found = next((each for each in self._sessions if each.holds_bare_failures), None)
        else:
            found = self._continued(call) or self._of_the_moment(call)
        return found or Session(self._user_id, "", self._app, call.at, holds_bare_failures=is_bare_failure)

    def _continued(self, call: Call) -> Session | None:
        retried = [call.digests[:1]] if len(call.real) == 1 else []  # Its first try may have failed.
        followed = [] if call.continues is None else self._holding[call.continues]
        if followed:
            return followed[-1]
        for digests in [*clues(call), *retried]:
            sessions = dict.fromkeys(session for digest in digests for session in self._holding[digest])
            if [digests] == retried and digests not in clues(call):
                sessions = dict.fromkeys(each for each in sessions if len(each.transcript) == 1)
            matches = [(each, placing.compare(each.transcript, each.redacted(call))) for each in sessions]
            if likely := [(each, match) for each, match in matches if _is_same_chat(each, call, match)]:
                return max(likely, key=lambda pair: (pair[1].score, pair[0].last_updated))[0]
        return None

    def _of_the_moment(self, call: Call) -> Session | None:
        """A side call joins the user's latest conversation, and a main call one that has only side calls."""
        if self._user_id == UNKNOWN_USER:
            return None
        recent = [
            session
            for session in self._sessions
            if abs(call.at - session.last_updated) <= SIDE_CALL_WITHIN and not session.holds_bare_failures
        ]
        by_time = attrgetter("last_updated")
        if sure := [
            each for each in recent if is_known_side(call) or (each.calls and not len(each.transcript))
        ]:
            return max(sure, key=by_time)
        return next(
            (each for each in nlargest(LATEST, recent, by_time) if side_calls.belongs(call, each)), None
        )


def _is_same_chat(session: Session, call: Call, match: Match) -> bool:
    """Two chats often open alike, so one that branches off is another chat, unless a side call is why."""
    sent = len(session.redacted(call).real)
    if match.continues:
        return match.score >= CONTINUES_BONUS + min(2, sent - 1)
    if match.claims or len(match.pairs) == sent >= 3:
        return True
    latest = next((each for each in reversed(session.calls) if each.is_main and each.traits), None)
    carried = call.traits.carried[:1] if call.traits else ()
    if not (call.traits and any(each.traits and each.traits.reply in carried for each in session.calls)):
        return False
    if session.needs_refiling or (latest is not None and latest.agent.id != call.agent.id):
        return True
    if session.user_id == UNKNOWN_USER or abs(call.at - session.last_updated) > SIDE_CALL_WITHIN:
        return False
    main = (each.traits for each in session.calls if each.is_main and each.traits)
    rivals = [each for each in main if each.carried[:1] == carried]
    # With no rival, it goes on from a reply that it has unwrapped, or that a late instruction displaced.
    return not rivals or any(_may_be_instruction(call.traits, each) for each in rivals)


def _may_be_instruction(one: Traits, other: Traits) -> bool:
    """Whether, of two calls that go on from one reply, either may be a side call under the main prompt."""
    likelier, suspect = sorted([one, other], key=attrgetter("side_score"))
    return suspect.is_long_question and suspect.side_score > likelier.side_score
