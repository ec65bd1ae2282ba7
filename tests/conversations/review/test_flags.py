"""Flags of stored conversations: how they come, go and filter."""

import pytest

from conversations.analysis.flags import checking, finding
from conversations.analysis.tasks import flag_conversations
from conversations.models import Conversation, Flag, Message
from conversations.recording import redacting
from tests.conversations.recording.bots import Chat, call, calls_of, numbered, talk
from tests.conversations.review.chats import failed_lookup, flags, post, sessions_with, used
from tests.support.claude import message


def stopped(reason, **fields):
    return call(["Hello"], "", **fields) | {"response": message("Well", stop_reason=reason)}


def test_each_flag_filters_the_api_and_the_list_at_once(api, admin_client):
    post(api, failed_lookup(), "tool_error")
    post(api, ["Let me talk to a human", "No."], "wants_human")
    post(api, ["Hi", *(each for _ in range(3) for each in used("Nothing."))], "loop")
    api.post(f"/conversations/{post(api, ['Hi', 'Hello'], 'bad_feedback')}/feedback", {"score": 0})
    Chat(api, stopped("refusal", session_id="refusal"), stopped("max_tokens", session_id="cut_off"))
    post(api, numbered(3), "sound")
    for flag in ["tool_error", "refusal", "cut_off", "loop", "wants_human", "bad_feedback"]:
        assert sessions_with(api, flag) == [flag]
        rows = admin_client.get(f"/conversations/?flag={flag}").context["rows"]
        assert [row.conversation.session_id for row in rows] == [flag]
    assert [sessions_with(api, flag) for flag in ["forgot", "near_window", "failed", "secret"]] == [[]] * 4


def test_another_flag_is_refused(api):
    assert api.get("/conversations?flag=angry").status_code == 422


def test_recording_leaves_the_work_to_a_sweep(api):
    post(api, failed_lookup())
    assert (Flag.objects.count(), checking.count_due()) == (0, 1)
    flag_conversations()
    assert (Flag.objects.get().message.position, checking.count_due()) == (2, 0)


def test_the_api_says_how_many_it_had_no_time_for(api, monkeypatch):
    monkeypatch.setattr("conversations.filters.CATCH_UP_SECONDS", 0)
    for number in range(3):
        post(api, failed_lookup(), f"s{number}")
    answer = api.get("/conversations?flag=tool_error").json()
    assert (len(answer["items"]), answer["unchecked"]) == (1, 2)


def test_a_call_s_flags_point_at_its_messages(api):
    failure = call(
        ["Hello", "Well", "Go on"], "", minute=1, response=None, error={"type": "overloaded_error"}
    )
    chat = Chat(api, stopped("max_tokens", minute=0), failure)
    assert flags(api, chat.id) == [("cut_off", "", 1), ("failed", "overloaded_error", 2)]


def test_a_side_call_that_is_cut_short_is_no_flag(api):
    chat = Chat(api, call(["Hi"], "Hello", agent="main"), stopped("max_tokens", agent="title"))
    assert flags(api, chat.id) == []


def sub_agent(*said):
    return calls_of(["Look up the order.", *said, "No luck."], timed=False, agent="researcher")


def test_a_tool_that_fails_inside_a_sub_agent_is_flagged_at_its_turn(api, admin_client):
    chat = Chat(api, call(["Hi"], "Hello", agent="main"))
    flag_conversations()
    chat.send(*sub_agent(*used("Shipped."), *used("Down.", "search", is_error=True)))
    assert flags(api, chat.id) == [("tool_error", "search", 1)]

    flag = Flag.objects.get()
    chat.send(call(["Hi", "Hello", *numbered(30), "Well?"], "Sorry.", agent="main"))
    assert flags(api, chat.id) == [("tool_error", "search", 1)]
    chat.send(call(["Hi", "Hello", *numbered(30), "Well?", "Sorry.", "Bye"], "Bye", agent="main"))
    assert (flags(api, chat.id), Flag.objects.get()) == ([("tool_error", "search", 1)], flag)
    assert "in researcher" in admin_client.get(flag.get_absolute_url()).text


def test_a_sub_agent_can_loop_but_three_that_do_the_same_do_not(api):
    chat = Chat(api, call(["Hi"], "Hello", agent="main"))
    for _ in range(3):
        chat.send(*sub_agent(*used("Nothing.", "search")))
    assert flags(api, chat.id) == []
    chat.send(*sub_agent(*(each for _ in range(3) for each in used("Nothing."))))
    assert flags(api, chat.id) == [("loop", "lookup_order", 1)]


def test_a_guardrail_that_reads_a_failed_tool_does_not_flag_it_again(api):
    said = failed_lookup()
    chat = Chat(api, *calls_of(said, agent="main"), call(said[:3], "Safe.", agent="guardrail"))
    assert flags(api, chat.id) == [("tool_error", "lookup_order", 2)]


def test_forgetting_and_secrets_are_flags_too(api):
    said = [
        "My order number is 48213.",
        "Found it.",
        *numbered(2),
        "Cancel it.",
        "What is your order number?",
    ]
    assert flags(api, Chat(api, *calls_of(said, window=2)).id) == [("forgot", "", 6)]
    assert flags(api, post(api, ["Hi", "Hello", "My password is hunter22!"], "t")) == [("secret", "", 2)]


@pytest.mark.parametrize("at_once", [3, 1000])
def test_checking_as_it_grows_finds_what_checking_it_whole_does(api, monkeypatch, at_once):
    monkeypatch.setattr(finding, "MESSAGES_AT_ONCE", at_once)
    said = ["Hi", *(each for _ in range(4) for each in used("Down.", is_error=True)), "Sorry.", "HUMAN"]
    growing = post(api, [], "growing")
    for each in talk(*said):
        api.post(f"/conversations/{growing}/messages", {"messages": [each]})
        flag_conversations()
    assert flags(api, growing) == flags(api, post(api, said, "whole"))
    assert [kind for kind, _, _ in flags(api, growing)] == ["loop", *["tool_error"] * 4, "wants_human"]


def test_an_edit_takes_its_flag_away_and_leaves_the_others_their_review(api):
    pk = post(api, [*failed_lookup(), "Get me a human"])
    flag_conversations()
    Flag.objects.update(resolved_by="kim")
    edited = Message.objects.get(position=4)
    edited.content = "Thanks"
    redacting.edit(edited)
    assert flags(api, pk) == [("tool_error", "lookup_order", 2)]
    assert (Flag.objects.get().resolved_by, Conversation.objects.get().flag_kinds) == ("kim", ["tool_error"])


def test_a_message_that_comes_during_a_check_is_not_missed(api):
    pk = post(api, ["Hi", "Hello"])
    [read] = finding.find([Conversation.objects.get()])
    api.post(f"/conversations/{pk}/messages", {"messages": talk("Get me a human")})
    checking._save([read])
    assert flags(api, pk) == [("wants_human", "", 2)]


def test_two_checks_at_once_add_a_flag_once(api):
    post(api, failed_lookup())
    for read in list(finding.find([Conversation.objects.get()] * 2)):
        checking._save([read])
    assert (Flag.objects.count(), Conversation.objects.get().unchecked_changes) == (1, 0)
