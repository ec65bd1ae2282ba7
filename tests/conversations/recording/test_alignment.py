"""What was really sent: each message is kept once, and each call knows which of them it lacked."""

import pytest

from conversations.formats.records import CallIn
from conversations.models import Conversation, Fragment, Message
from conversations.recording.calls import record_calls
from tests.conversations.recording.bots import Chat, call, calls_of, first_sent, numbered

ORDERS = [(0, 1, 3, 2), (0, 3, 1, 2), (1, 0, 3, 2), (2, 0, 3, 1), (3, 0, 1, 2), (3, 1, 2, 0), (3, 2, 1, 0)]
MARKER = {"cache_control": {"type": "ephemeral"}}


def cuts(said, window):
    return [list(range(first_sent(at, window))) for at in range(1, len(said), 2)]


def replaced():
    return list(Message.objects.filter(superseded=True).order_by("serial").values_list("content", flat=True))


@pytest.mark.parametrize("session_id", ["s", None])
@pytest.mark.parametrize("window", [None, 2, 3])
def test_each_message_is_kept_once_and_each_call_knows_what_it_lacked(api, window, session_id):
    said = numbered(6)
    chat = Chat(api, *calls_of(said, window=window, session_id=session_id))

    assert chat.said == said
    assert chat.dropped == cuts(said, window)
    assert Message.objects.count() == len(said)


def test_a_bot_that_sends_only_the_newest_message_drops_all_the_others(api):
    chat = Chat(api, *calls_of(numbered(3), window=1))

    assert chat.said == numbered(3)
    assert chat.dropped == [[], [0, 1], [0, 1, 2, 3]]


def test_a_bot_may_keep_the_opening_and_cut_the_middle(api):
    said = numbered(5)
    chat = Chat(api, *calls_of(said[:8]), call(said[:2] + said[6:9], said[9]))

    assert chat.said == said
    assert chat.dropped[-1] == [2, 3, 4, 5]


def test_a_chat_that_is_first_seen_halfway_keeps_all_that_its_request_held(api):
    assert Chat(api, *calls_of(numbered(4))[2:]).said == numbered(4)


@pytest.mark.parametrize(("window", "timed"), [(None, False), (1, False), (2, True), (2, False), (3, True)])
@pytest.mark.parametrize(
    "said",
    [
        ["Hi", "Order 1?", "yes", "Refund?", "yes", "To the card?", "yes", "Done."],
        ["Hi", "Hello.", "a", "OK", "b", "OK", "c", "OK", "d", "OK"],
        ["Hi", "Hello.", "yes", "OK", "yes", "OK", "yes", "OK", "yes", "OK", "Bye", "Bye."],
        ["Hi", "Hello.", "a", "A", "b", "B", "a", "A", "b", "B", "c", "C"],
        ["yes", "A", "b", "B", "yes", "A", "c", "C"],
    ],
    ids=["answer", "reply", "turn", "two turns", "opening"],
)
def test_the_same_words_said_twice_are_two_messages(api, said, window, timed):
    chat = Chat(api, *calls_of(said, window=window, timed=timed))

    assert chat.said == said
    assert chat.dropped == cuts(said, window)
    assert replaced() == []


def test_a_moved_cache_marker_or_a_string_for_a_block_is_the_same_message(api):
    def marked(text):
        return [{"type": "text", "text": text, **MARKER}]

    chat = Chat(
        api,
        call([marked("One")], "1"),
        call(["One", "1", marked("Two")], "2"),
        call([[{"type": "text", "text": "One"}], marked("1"), "Two", "2\n", "Three"], "3"),
    )

    assert chat.said == ["One", "1", "Two", "2", "Three", "3"]
    assert chat.dropped == [[], [], []]
    assert Message.objects.count() == 6


def test_a_reply_is_known_again_without_its_thinking_or_its_call_ids(api):
    thinking = {"type": "thinking", "thinking": "Look it up.", "signature": "abc"}
    use = {"type": "tool_use", "id": "toolu_1", "name": "track", "input": {"a": 1, "b": 2}}
    again = {**use, "id": "call_0", "input": {"b": 2, "a": 1}}
    result = {"type": "tool_result", "tool_use_id": "call_0", "content": "Leeds"}
    chat = Chat(api, call(["Where?"], [thinking, use]), call(["Where?", [again], [result]], "In Leeds."))

    assert chat.said == ["Where?", [thinking, use], [result], "In Leeds."]
    assert chat.dropped == [[], []]


def test_a_shortened_tool_result_is_kept_whole_and_shown_as_it_was_sent(api):
    use = [{"type": "tool_use", "id": "t", "name": "track", "input": {}}]
    whole, short = (
        [{"type": "tool_result", "tool_use_id": "t", "content": c}] for c in ("Leeds " * 50, "[cut]")
    )
    chat = Chat(
        api, *calls_of(["Where?", use, whole, "Leeds."]), call(["Where?", use, short, "Leeds.", "Ta"], "OK")
    )

    assert chat.said == ["Where?", use, whole, "Leeds.", "Ta", "OK"]
    assert chat.sent(-1) == ["Where?", use, short, "Leeds.", "Ta"]


@pytest.mark.parametrize(("kept", "session_id"), [(0, "s"), (1, "s"), (2, "s"), (1, None)])
@pytest.mark.parametrize("words", ["Summary so far: turn {}", "<context>The user asked {} things.</context>"])
def test_an_injected_summary_is_part_of_the_request_and_not_of_the_transcript(api, words, kept, session_id):
    said = numbered(7)
    requests = {at: [words.format(at), "Understood.", *said[at - 1 - 2 * kept : at]] for at in (9, 11, 13)}
    chat = Chat(api, *calls_of(said[:8], timed=False, session_id=session_id))
    chat.send(*(call(sent, said[at], session_id=session_id) for at, sent in requests.items()))

    assert chat.said == said
    assert chat.dropped[4:] == [list(range(at - 1 - 2 * kept)) for at in requests]
    assert [chat.sent(number) for number in (4, 5, 6)] == list(requests.values())


def test_a_summary_may_stand_where_the_question_before_a_kept_reply_was(api):
    said = numbered(5)
    chat = Chat(api, *calls_of(said[:8]), call(["So far: three questions.", *said[5:9]], said[9]))

    assert chat.said == said
    assert chat.dropped[-1] == [0, 1, 2, 3, 4]
    assert chat.sent(-1) == ["So far: three questions.", *said[5:9]]


def test_a_summary_may_be_put_in_front_of_the_oldest_question_that_is_kept(api):
    said = numbered(4)
    sent = [f"So far: two questions.\n\n{said[4]}", *said[5:7]]
    chat = Chat(api, *calls_of(said[:6]), call(sent, said[7]))

    assert (chat.said, chat.dropped[-1], chat.sent(-1)) == (said, [0, 1, 2, 3], sent)


def test_a_summary_may_stand_between_the_opening_and_the_recent_turns(api):
    said = numbered(5)
    sent = [*said[:2], "Since then: two questions.", "Understood.", *said[6:9]]
    chat = Chat(api, *calls_of(said[:8]), call(sent, said[9]))

    assert (chat.said, chat.dropped[-1], chat.sent(-1)) == (said, [2, 3, 4, 5], sent)


def test_a_summary_that_takes_the_place_of_one_turn_has_dropped_that_turn(api):
    said = numbered(4)
    chat = Chat(api, *calls_of(said[:6]), call(["Summary: one question.", "Noted.", *said[2:7]], said[7]))

    assert (chat.said, chat.dropped[-1]) == (said, [0, 1])


@pytest.mark.parametrize("session_id", ["s", None])
def test_context_that_a_bot_adds_to_its_newest_message_alone_does_not_fork_the_chat(api, session_id):
    said = numbered(4)
    sent = [[*said[: at - 1], f"<docs>Page {at}</docs> {said[at - 1]}"] for at in (1, 3, 5, 7)]
    chat = Chat(api, *(call(each, said[len(each)], session_id=session_id) for each in sent))

    assert [text.rpartition("</docs> ")[2] for text in chat.said] == said
    assert chat.dropped == [[], [], [], []]
    assert [chat.sent(number) for number in range(4)] == sent


@pytest.mark.parametrize("strategy", ["last_turns", "summary", "memory", "hybrid", "recall"])
def test_a_context_that_we_built_adds_only_its_new_turn(api, strategy):
    said = [f"{text} is about parcel P-{4800 + n}. " * 8 for n, text in enumerate(numbered(30))]
    chat = Chat(api, call(said[:-1], said[-1]))
    settings = {"strategy": strategy, "token_budget": 2500, "cache": True, "message": "And P-4803?"}
    context = api.post(f"/conversations/{chat.id}/context", settings).json()
    chat.send(call([], "Found it.", request=context["request"]))

    assert chat.said == [*said, "And P-4803?", "Found it."]
    assert Conversation.objects.get().system_prompt == "Be brief."
    fates = context["fates"]
    assert {at for at, fate in enumerate(fates) if fate == "dropped"} <= set(chat.dropped[-1])
    assert chat.dropped[-1]
    assert not {fates[at] for at in chat.dropped[-1]} & {"sent", "shortened"}


@pytest.mark.parametrize(("turns", "window"), [(1, None), (3, None), (4, 2)])
def test_a_regenerated_reply_replaces_the_first_which_is_kept(api, turns, window):
    said = numbered(turns)
    better = [*said[:-1], "Better.", "Thanks", "Bye."]
    chat = Chat(api, *calls_of(said, window=window, timed=False))
    chat.send(*calls_of(better, window=window, timed=False)[-2:])

    assert (chat.said, replaced()) == (better, [said[-1]])
    assert len(chat.exchanges) == turns + 2
    assert Conversation.objects.get().message_count == len(better)


def test_a_regenerated_reply_with_the_same_words_is_one_message_and_two_charges(api):
    chat = Chat(api, *calls_of(numbered(2), timed=False), calls_of(numbered(2), timed=False)[-1])

    assert (chat.said, replaced()) == (numbered(2), [])
    assert api.get("/spend").json()["calls"] == len(chat.exchanges) == 3


def test_going_back_to_the_first_reply_restores_it(api):
    said = numbered(3)
    first, second, third = calls_of(said, timed=False)
    chat = Chat(api, first, second, call(said[:3], "Worse."), third)

    assert (chat.said, replaced()) == (said, ["Worse."])


@pytest.mark.parametrize("edited", [2, 4, 6])
def test_an_edited_question_replaces_all_that_followed_it(api, edited):
    said = numbered(4)
    chat = Chat(api, *calls_of(said), call([*said[:edited], "I meant this"], "I see."))

    assert chat.said == [*said[:edited], "I meant this", "I see."]
    assert replaced() == said[edited:]
    assert chat.dropped == [[]] * 5


@pytest.mark.parametrize(("window", "timed"), [(None, False), (2, True), (2, False), (3, False)])
def test_calls_may_arrive_in_any_order(api, window, timed):
    for number, order in enumerate([*ORDERS, (3, 0, 4, 7, 5, 1, 6, 2), (5, 1, 2, 7, 3, 0, 6, 4)]):
        said = numbered(len(order))
        calls = calls_of(said, window=window, timed=timed, session_id=f"s{number}")
        chat = Chat(api, *(calls[at] for at in order))

        assert (chat.said, chat.dropped) == (said, cuts(said, window)), order
    assert replaced() == []


def test_a_late_call_gives_its_reply_its_own_time_and_cost(api):
    first, second = calls_of(numbered(2))
    Chat(api, second, first)

    times = Message.objects.current().values_list("created_at__minute", "output_tokens")
    assert [(minute, tokens is not None) for minute, tokens in times] == [
        (1, False),
        (1, True),
        (3, False),
        (3, True),
    ]


def test_a_late_call_whose_reply_was_regenerated_does_not_undo_the_newer_one(api):
    said = numbered(3)
    chat = Chat(api, *calls_of(said), call(said[:3], "First try.", minute=2))

    assert (chat.said, replaced()) == (said, ["First try."])


def test_a_changed_system_prompt_stays_one_chat_and_each_call_keeps_its_own(api):
    said = numbered(3)
    prompts = ["Be brief.", [{"type": "text", "text": "Be kind.", **MARKER}], "Be brief."]
    calls = [call(said[:at], said[at], system=prompts[at // 2], minute=at) for at in (1, 5, 3)]
    chat = Chat(api, *calls)

    assert chat.said == said
    assert [chat.request(number)["system"] for number in range(3)] == prompts
    assert Conversation.objects.get().system_prompt == "Be brief."
    assert not Fragment.objects.exists()


@pytest.mark.parametrize("batch", [1, 8, 24])
def test_with_no_session_id_chats_that_open_alike_stay_apart(db, batch):
    chats = [["Hi", "Hello.", f"Order {n}", f"Found {n}.", "Thanks", "Bye."] for n in range(8)]
    turns = zip(*(calls_of(said, session_id=None) for said in chats), strict=True)
    records = [CallIn.model_validate(each) for turn in turns for each in turn]
    for start in range(0, len(records), batch):
        record_calls(records[start : start + batch])

    stored = ([each.content for each in chat.messages.current()] for chat in Conversation.objects.all())
    assert sorted(stored) == chats


@pytest.mark.parametrize("other", [{"user_id": "v"}, {"app": "staging"}])
def test_with_no_session_id_a_call_never_joins_the_chat_of_another_user_or_app(api, other):
    first, second = calls_of(numbered(2), session_id=None)

    assert Chat(api, first).id != Chat(api, {**second, **other}).id


def test_with_no_session_id_calls_may_arrive_in_any_order(api):
    said = numbered(4)
    for number, order in enumerate(ORDERS):
        calls = calls_of(said, session_id=None, user_id=f"u{number}")
        chat = Chat(api, *(calls[at] for at in order))

        assert (chat.said, chat.dropped) == (said, [[]] * 4), order


def test_with_no_session_id_a_regenerated_reply_stays_in_its_chat(api):
    said = numbered(3)
    chat = Chat(api, *calls_of(said, session_id=None), call(said[:5], "Better.", session_id=None))

    assert (chat.said, Conversation.objects.count()) == ([*said[:5], "Better."], 1)


def test_two_users_may_use_one_session_id(api):
    assert Chat(api, call(["Hi"], "Hello.")).id != Chat(api, call(["Hi"], "Hello.", user_id="v")).id


def test_live_calls_go_on_from_an_imported_chat(api):
    said = numbered(3)
    first, second, third = calls_of(said, window=2, timed=False)
    api.post("/conversations", {"user_id": "u", "session_id": "s", "messages": second["request"]["messages"]})
    chat = Chat(api, second, third, first)

    assert (chat.said, chat.dropped) == (said, cuts(said, 2))
