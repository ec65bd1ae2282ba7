"""`match` gives the same transcript and the same charges for any order, any repeat and any cut history."""

from datetime import UTC, datetime, timedelta

from hypothesis import given, settings
from hypothesis import strategies as st

from conversations.context import text_of
from conversations.formats.records import MessageIn
from conversations.recording.match import merging
from conversations.recording.match.transcript import Transcript
from conversations.recording.prepare import prepare_messages
from tests.conversations.recording.matching import Matched
from tests.support.agents import FEATURES, Bot, traffic

NOW = datetime(2026, 12, 29, tzinfo=UTC)
PROMPT = "You help the customers of a sample shop with their orders and returns."


@st.composite
def chats(draw):
    """Some turns use a tool, and the customer often answers with the same word."""
    messages = []
    for turn in range(draw(st.integers(1, 6))):
        asked = f"What about the item on line {turn} of my order?"
        question = draw(st.sampled_from(["yes", asked])) if turn else asked
        messages.append({"role": "user", "content": question})
        for step in range(draw(st.integers(0, 2))):
            use = {"type": "tool_use", "id": f"t{turn}{step}", "name": "find", "input": {"at": [turn, step]}}
            result = {"type": "tool_result", "tool_use_id": use["id"], "content": "Found."}
            messages += [{"role": "assistant", "content": [use]}, {"role": "user", "content": [result]}]
        messages.append({"role": "assistant", "content": f"That is settled, as you asked in turn {turn}."})
    return messages


@st.composite
def deliveries(draw, calls):
    """The calls in any order, some of them twice, in batches of any size."""
    arrived = draw(st.permutations(calls + draw(st.lists(st.sampled_from(calls), max_size=4))))
    size = draw(st.sampled_from([1, 1, 3, len(arrived)]))
    return [arrived[start : start + size] for start in range(0, len(arrived), size)]


def sent_by(bot, messages):
    return traffic(bot, PROMPT, messages, user_id="u", session_id="s")


def check(matched, messages, calls):
    assert matched.said == [(each["role"], text_of(each["content"])) for each in messages]
    assert sorted(matched.charged) == sorted(call["response"]["id"] for call in calls)


WINDOWS = st.sampled_from([None, 1, 2, 3])
FEATURE_SETS = st.frozensets(st.sampled_from(FEATURES))


@settings(max_examples=200)
@given(chats(), WINDOWS, st.data())
def test_a_simple_bots_calls_give_its_chat(messages, window, data):
    calls = sent_by(Bot(frozenset(), 0, window), messages).calls
    matched = Matched(*data.draw(deliveries(calls)))

    check(matched, messages, calls)
    assert matched.dropped == Matched(*([call] for call in calls)).dropped


@settings(max_examples=100)
@given(chats(), WINDOWS, FEATURE_SETS, st.integers(0, 50), st.data())
def test_labelled_side_calls_change_nothing(messages, window, features, style, data):
    calls = sent_by(Bot(features, style, window), messages).labelled()

    check(Matched(*data.draw(deliveries(calls))), messages, calls)


@settings(max_examples=100)
@given(chats(), WINDOWS, FEATURE_SETS, st.integers(0, 50), st.data())
def test_unlabelled_calls_give_one_answer_however_they_arrive(messages, window, features, style, data):
    calls = sent_by(Bot(features, style, window), messages).calls
    in_order, matched = Matched(calls), Matched(*data.draw(deliveries(calls)))

    assert [call.is_main for call in matched.session.calls] == [
        call.is_main for call in in_order.session.calls
    ]
    assert matched.said == in_order.said
    assert sorted(matched.charged) == sorted(in_order.charged)


@given(st.lists(st.sampled_from("abc"), min_size=1, max_size=12), st.booleans(), st.data())
def test_a_file_with_its_refused_rows_mended_gives_the_whole_chat(texts, is_timed, data):
    rows = [
        MessageIn(role=("user", "assistant")[at % 2], content=text, created_at=NOW + timedelta(hours=at))
        if is_timed
        else MessageIn(role=("user", "assistant")[at % 2], content=text)
        for at, text in enumerate(texts)
    ]
    transcript = Transcript()
    for file in ([row for row in rows if data.draw(st.booleans())], rows, rows):
        merged = merging.merge(transcript, prepare_messages(file), NOW, has_calls=False)

    assert [each.incoming.text for each in transcript.messages] == texts
    assert (merged.superseded, transcript.superseded) == (0, [])
