import pytest

from ctxadmin.gateway.marking import Reusable
from ctxadmin.gateway.reuse import Reuse


def chat(turn, system="You sell tents.", window=1000, retrieved=""):
    said = [
        {"role": "assistant" if n % 2 else "user", "content": f"Message {n}"} for n in range(2 * turn + 1)
    ]
    said[-1]["content"] += retrieved
    return {"model": "claude-sonnet-4-6", "system": system, "messages": said[-window:]}


def marks(requests, pause=10, sessions=("s",), **options):
    now, found = 0, []
    reuse = Reuse(lambda: now)
    for number, request in enumerate(requests):
        now += pause
        found.append(reuse.reusable(sessions[number % len(sessions)], request, **options))
    return found


def test_a_history_that_grows_is_always_marked():
    assert set(marks(map(chat, range(8)))) == {Reusable()}


def test_a_process_that_relays_every_third_call_still_marks_them():
    assert set(marks(map(chat, range(0, 24, 3)), pause=600)) == {Reusable()}


@pytest.mark.parametrize("is_one_chat", [True, False])
def test_a_prompt_with_the_time_in_it_is_written_once(is_one_chat):
    found = marks((chat(n, f"It is 10:0{n}.") for n in range(8)), is_one_chat=is_one_chat)
    assert found == [Reusable(), *[Reusable(True, False, False)] * 7]


@pytest.mark.parametrize("form", [{"window": 1}, {"retrieved": " Tents are green."}])
def test_messages_that_never_come_back_as_they_were_are_written_once(form):
    assert marks(chat(n, **form) for n in range(8)) == [Reusable(), *[Reusable(True, True, False)] * 7]


def test_a_window_stops_being_marked_once_it_slides():
    assert [each.messages for each in marks(chat(n, window=5) for n in range(8))] == [True] * 4 + [False] * 4


def test_calls_that_outlast_the_cache_are_written_once_unless_other_sessions_keep_the_prompt_warm():
    assert marks(map(chat, range(6)), pause=400) == [Reusable(), *[Reusable(False, False, False)] * 5]
    shared = marks((chat(n // 2) for n in range(12)), pause=200, sessions="ab")
    assert {(each.system, each.messages) for each in shared[2:]} == {(True, False)}


def test_a_prompt_that_stops_changing_is_marked_again():
    found = marks(chat(n, f"It is 10:0{min(n, 3)}.") for n in range(8))
    assert set(found[4:]) == {Reusable()}


def test_a_prompt_that_changes_just_after_each_write_is_given_up():
    minutes = [3 * n // 4 for n in range(2, 40)]
    found = marks(chat(n, f"It is minute {minute}.") for n, minute in enumerate(minutes))
    assert not any(each.system for each in found[10:])


def test_a_session_that_only_follows_another_through_a_changing_prompt_seldom_writes_it():
    found = marks((chat(n // 2, f"It is minute {n // 2}.") for n in range(80)), sessions="ab")
    assert sum(each.system for each in found[40:]) <= 2


def test_a_prompt_that_begins_differently_each_time_is_given_up():
    found = marks(chat(n, f"{word}. You sell tents.") for n, word in enumerate("abcdefgh"))
    assert set(found[4:]) == {Reusable(True, False, False)}


def test_with_no_session_one_chats_messages_are_no_change_to_anothers():
    assert set(marks((chat(n, window=1) for n in range(8)), is_one_chat=False)) == {Reusable()}


def test_a_side_call_between_two_turns_is_no_change():
    calls = [each for n in range(4) for each in (chat(n, "You are a guardrail.", window=1), chat(n))]
    assert set(marks(calls)[1::2]) == {Reusable()}
