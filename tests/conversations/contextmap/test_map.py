import json

import pytest

from conversations.context import STRATEGIES, text_of
from conversations.contextmap.strips import MAX_CELLS
from conversations.models import Policy
from tests.conversations.lab.chats import agent_source
from tests.support.chats import forgetful_chat, saved_chat
from tests.support.claude import Answer

pytestmark = pytest.mark.django_db

CALL = [{"type": "tool_use", "id": "a", "name": "look_up", "input": {}}]
RESULT = [
    {"type": "tool_result", "tool_use_id": "a", "content": f"Opening. {'filler ' * 300} parcel ZX-9911"}
]


def page(client, conversation, **query):
    response = client.get(f"{conversation.get_absolute_url()}context/", query)
    assert response.status_code == 200
    return response


def drawn(client, conversation, **query):
    return page(client, conversation, **query).context["map"]


def test_find_says_which_strategies_lose_a_fact(admin_client):
    found = {
        line.row.name: line.found_in
        for line in drawn(admin_client, forgetful_chat(30), find="48213", token_budget=300).drawn_rows
    }
    assert found["full"] == "messages"
    assert found["hybrid"] == "key facts"
    assert found["last_turns"] == found["token_window"] == found["sent"] == ""


@pytest.mark.parametrize("budget", [150, 400, 900])
def test_find_agrees_with_the_exact_request(admin_client, budget):
    filler = [f"Remark {n} about tents, pegs and guy lines." for n in range(31)]
    pinned = {"content": "Ring the bell twice.", "pinned": True}
    conversation = saved_chat(
        "Order 48213", CALL, RESULT, "Found.", pinned, *filler, system_prompt="Be Brief."
    )
    verdicts = set()
    for phrase in (
        "48213",
        "zx-9911",
        "Opening",
        "bell twice",
        "remark 3 ",
        "remark 29",
        "be brief",
        "absent",
    ):
        for line in drawn(admin_client, conversation, find=phrase, token_budget=budget).drawn_rows:
            request = line.row.request
            text = "\n".join(
                map(text_of, [request["system"], *(each["content"] for each in request["messages"])])
            )
            assert bool(line.found_in) == (phrase.strip().lower() in text.lower()), (phrase, line.row.name)
            verdicts.add(bool(line.found_in))
    assert verdicts == {True, False}


def test_the_next_message_does_not_count_as_remembering(admin_client):
    lines = drawn(admin_client, forgetful_chat(30), message="Was it 48213?", find="48213").drawn_rows
    assert {line.row.name: line.found_in for line in lines}["last_turns"] == "next message only"
    assert {line.row.name for line in lines if not line.is_remembered} == {"last_turns", "memory"}


@pytest.mark.parametrize("strategy", STRATEGIES)
def test_the_request_is_the_one_that_the_api_gives(admin_client, api, strategy):
    conversation = forgetful_chat(30)
    sizes = {"token_budget": 300} if STRATEGIES[strategy].token_budget else {}
    query = {"strategy": strategy, "upto": 41, **sizes}
    download = admin_client.get(f"{conversation.get_absolute_url()}context/request.json", query)
    fetched = api.post(f"/conversations/{conversation.pk}/context", query | {"cache": True})
    assert json.loads(download.content) == fetched.json()["request"]


def test_really_sent_is_the_recorded_call_of_that_turn(admin_client):
    recorded = drawn(admin_client, forgetful_chat(kept=3), turn=5).recorded
    assert recorded.fates == ["dropped"] * 4 + ["sent"] * 5
    assert (recorded.tokens, recorded.cost_nanos) == (1000, 6_000_000)
    assert recorded.request["messages"][-1]["content"] == "Does the tent come in colour 5?"


def test_a_link_inside_a_turn_holds_until_another_turn_is_chosen(admin_client):
    conversation = saved_chat("One", CALL, RESULT, "Found.", "Two", "Fine.")
    assert drawn(admin_client, conversation, turn=1).length == 3
    assert drawn(admin_client, conversation, turn=1, upto=1).length == 1
    assert drawn(admin_client, conversation, turn=2, upto=1).length == 5
    assert drawn(admin_client, conversation, turn=99).turn == 2


def test_the_policy_s_row_has_its_settings_until_they_are_changed(admin_client):
    conversation = saved_chat("Hi")
    Policy.objects.create(name="Short", strategy="last_turns", max_turns=2).make_default()
    opened = drawn(admin_client, conversation).opened
    assert (opened.name, opened.size, opened.is_policy) == ("last_turns", "2 turns", True)
    assert not drawn(admin_client, conversation, max_turns=3).opened.is_policy


def test_a_comparison_names_the_turns_that_only_one_has(admin_client):
    response = page(admin_client, forgetful_chat(kept=3), strategy="last_turns", compare="sent")
    assert [pane.only_here for pane in response.context["panes"]] == ["turns 3–9", ""]


def test_a_long_conversation_is_drawn_in_a_bounded_number_of_cells(admin_client):
    lines = drawn(admin_client, saved_chat(*(f"Line {n}" for n in range(601)))).drawn_rows
    assert MAX_CELLS / 2 < len(lines[0].cells) <= MAX_CELLS
    assert lines[1].fate_counts == "19 sent, 582 dropped"


def test_a_bad_setting_is_named_and_the_map_is_still_drawn(admin_client):
    response = page(admin_client, saved_chat("Hi"), token_budget="-4", strategy="nonsense")
    assert "Token budget was ignored" in response.text
    assert response.context["map"].opened.name == "auto"


@pytest.mark.parametrize("messages", [[], [{"role": "assistant", "content": "Welcome"}]])
def test_before_the_user_has_spoken_it_takes_a_next_message(admin_client, messages):
    conversation = saved_chat(messages=messages)
    assert "Nothing to send yet" in page(admin_client, conversation).text
    assert (
        text_of(drawn(admin_client, conversation, message="Hi").opened.request["messages"][-1]["content"])
        == "Hi"
    )


def test_looking_calls_no_model_and_one_click_counts(admin_client, claude):
    conversation = forgetful_chat(30)
    assert "Make a summary" in page(admin_client, conversation, token_budget=300, strategy="summary").text
    assert claude.requests == []
    claude.answers.append(Answer({"input_tokens": 1234}))
    url = f"{conversation.get_absolute_url()}context/count/?strategy=full"
    assert "1,234 tokens" in admin_client.post(url).text
    assert len(claude.requests[0]["messages"]) == 59
    claude.fail(401, reason="invalid x-api-key")
    assert "Claude answered 401: invalid x-api-key" in admin_client.post(url).text


def test_the_map_leads_to_a_larger_budget_only_where_that_is_cheaper(admin_client):
    def chat(turns):
        source = agent_source(turns)
        said = (entry.content for entry in source.history.entries)
        return saved_chat(*said, system_prompt=source.system_prompt, model=source.model)

    short, long = chat(14), chat(150)
    response = page(admin_client, short, strategy="auto", token_budget=2600)
    larger = response.context["map"].larger_budget
    followed = drawn(admin_client, short, strategy="auto", token_budget=larger.tokens)

    assert f"token_budget={larger.tokens}" in response.text
    assert (larger.calls, larger.its_nanos < larger.nanos) == (18, True)
    assert (followed.opened.context.is_truncated, followed.larger_budget) == (False, None)
    assert drawn(admin_client, long, strategy="auto", token_budget=2600).larger_budget is None
