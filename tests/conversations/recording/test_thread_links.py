"""Calls whose replies read alike, or whose times mislead, still form threads that have a beginning."""

from datetime import UTC, datetime, timedelta

from hypothesis import example, given
from hypothesis import strategies as st

from conversations.recording.match import threads
from conversations.recording.match.calls import CUT_AWAY, Call, Traits

START = datetime(2026, 1, 1, tzinfo=UTC)
replies = st.integers(1, 4)


def call(number, reply, carried):
    traits = Traits(reply, tuple(carried), number, True, False, False, 1, 1, 0, 50)
    return Call(at=START + timedelta(seconds=number), traits=traits)


@given(st.lists(st.tuples(replies, st.lists(replies | st.just(CUT_AWAY), max_size=2)), max_size=6))
@example([(1, [2]), (2, [1])])
@example([(1, [2]), (2, [CUT_AWAY])])
def test_no_call_descends_from_itself(shapes):
    calls = [call(number, *shape) for number, shape in enumerate(shapes)]
    nodes = [threads._Node(each, each.traits, order) for order, each in enumerate(calls)]
    threads._link(nodes)
    for node in nodes:
        steps = 0
        while node and steps <= len(nodes):
            node, steps = node.parent, steps + 1
        assert node is None
