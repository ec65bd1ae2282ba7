"""Whether a call with no session id, which carries none of a chat's replies, is still part of that chat.

Either the call is a side call of the chat, or what has passed for the chat so far is a side call of this one.
A wrong yes hides a chat in another, so being close in time is never enough.
"""

from collections.abc import Iterator
from typing import NamedTuple

from conversations.context import starts_turn
from conversations.recording.match.calls import DISTINCTIVE, Call
from conversations.recording.match.sessions import Session
from conversations.recording.match.threads import SIDE_MARGIN, is_plainly_side

QUOTED = 80  # The characters that are looked for, since a side call may quote only a message's opening.
SEARCHED = 20_000  # Characters at each end of a message.


class _Quote(NamedTuple):
    is_distinctive: bool
    is_same_question: bool  # Both are questions, and they open alike.


def may_be_side(call: Call) -> bool:
    """Calls with no prompt are all one agent's, so a main agent's call may be a side call too."""
    return call.given_role is None and (not call.agent.learnt or is_plainly_side(call))


def belongs(call: Call, session: Session) -> bool:
    main = [each for each in session.calls if each.is_main]
    if not (main and call.traits and (latest := main[-1].traits)):
        return False
    excess = call.traits.side_score - latest.side_score
    if call.agent.id in {each.agent.id for each in main}:
        if not (call.agent.learnt and may_be_side(call) and excess >= SIDE_MARGIN):
            return False
        return any(each.is_distinctive and not each.is_same_question for each in _quotes(call, session))
    is_proven = any(_is_known_main(each, session) for each in main)
    if may_be_side(call):
        has_called = any(each.agent.id == call.agent.id for each in session.calls)
        if has_called or (is_proven and latest.calls_tool):
            return True
    elif is_proven:
        return False
    is_one_known = is_proven or not may_be_side(call)
    looks_side = excess >= SIDE_MARGIN or (excess <= -SIDE_MARGIN and not is_proven)
    is_plain = looks_side and is_plainly_side(call if excess > 0 else main[-1])
    # One question may be put to two bots in turn, and a short one may be in another text by chance.
    return any(
        (is_one_known or looks_side or not each.is_same_question) if each.is_distinctive else is_plain
        for each in _quotes(call, session)
    )


def _is_known_main(call: Call, session: Session) -> bool:
    agent = call.agent
    return bool(call.given_role or agent.learnt or (agent.id and session.learnt.get(agent.id)))


def _quotes(call: Call, session: Session) -> Iterator[_Quote]:
    """Where the call's question holds one of the chat's first or latest messages, or is held in one."""
    questions = [each for each in call.messages if starts_turn(each.role, each.content)]
    transcript = session.transcript
    asked = [each for each in transcript.messages if each.starts_turn]
    for question in questions[-1:]:
        for message in dict.fromkeys([*asked[-1:], *transcript.messages[-1:], *asked[:1]]):
            short, long = sorted([question.text.strip(), transcript.text_of(message).strip()], key=len)
            if short and any(short[:QUOTED] in end for end in (long[:SEARCHED], long[-SEARCHED:])):
                opens_alike = message.role == "user" and long.startswith(short[:QUOTED])
                yield _Quote(len(short) >= DISTINCTIVE, opens_alike)
