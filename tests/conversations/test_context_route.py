import anthropic
import pytest

from conversations.context import STRATEGIES
from conversations.models import Conversation, Policy
from ctxadmin.models import ApiKey
from ctxkit.models import Job
from tests.conftest import ApiClient
from tests.support.chats import order_chat, saved_chat

pytestmark = pytest.mark.django_db


def fetch(api, conversation, **body):
    return api.post(f"/conversations/{conversation.pk}/context", body)


def queued():
    return set(Job.objects.values_list("kind", flat=True))


def test_a_context_is_the_arguments_of_a_call_and_stores_no_message(api):
    chat = saved_chat("Hi", "Hello", system_prompt="Be brief.", model="claude-haiku-4-5")

    answer = fetch(api, chat, strategy="full", message="Where is my order?", max_tokens=50).json()

    assert answer["request"] == {
        "model": "claude-haiku-4-5",
        "max_tokens": 50,
        "system": "Be brief.",
        "messages": [
            {"role": "user", "content": "Hi"},
            {"role": "assistant", "content": "Hello"},
            {"role": "user", "content": "Where is my order?"},
        ],
    }
    assert (answer["fates"], answer["over_budget"], answer["strategy"]) == (["sent", "sent"], False, "full")
    assert 10 < answer["tokens"] < 30
    assert chat.messages.count() == 2


@pytest.mark.parametrize("strategy", STRATEGIES)
def test_the_sdk_sends_the_request_as_it_is(api, claude, strategy):
    tools = [{"name": "find", "input_schema": {"type": "object"}}]
    chat = order_chat(system_prompt="Be brief.", tools=tools)
    request = fetch(api, chat, strategy=strategy, token_budget=900, cache=True).json()["request"]

    anthropic.Anthropic(api_key="sk-ant-test", base_url=claude.url).messages.create(**request)

    assert claude.requests == [request]


def test_the_policy_applies_unless_a_strategy_is_named(api):
    chat = order_chat()
    chat.policy = Policy.objects.create(name="Short", strategy="last_turns", max_turns=2, cache=False)
    chat.save()
    assert len(fetch(api, chat).json()["request"]["messages"]) == 3
    assert len(fetch(api, chat, max_messages=5).json()["request"]["messages"]) == 5
    assert len(fetch(api, chat, strategy="last_turns").json()["request"]["messages"]) == 19


def test_a_request_needs_no_body(api):
    answer = api.generic("POST", f"/conversations/{saved_chat('Hi').pk}/context")
    assert (answer.json()["strategy"], answer.json()["token_budget"]) == ("auto", 12_000)


def test_upto_ends_at_the_last_user_message_before_it(api):
    answer = fetch(api, saved_chat("One", "Two", "Three", "Four", "Five"), strategy="full", upto=4).json()
    assert [said["content"] for said in answer["request"]["messages"]] == ["One", "Two", "Three"]
    assert answer["fates"] == ["sent", "sent", "sent", "dropped"]


@pytest.mark.parametrize(
    ("said", "body"), [([], {}), ([{"role": "assistant", "content": "Hello"}], {}), (["Hi"], {"upto": 0})]
)
def test_with_nothing_to_answer_the_refusal_says_what_to_send(api, said, body):
    answer = fetch(api, saved_chat(*said), **body)
    assert answer.status_code == 400
    assert "`message`" in answer.json()["detail"]


@pytest.mark.parametrize(
    "body",
    [
        {"strategy": "psychic"},
        {"token_budget": 0},
        {"max_turns": -1},
        {"max_tokens": 10**30},
        {"upto": -1},
        {"message": " "},
        {"message": []},
        {"message": [{"text": "No type"}]},
        {"message": 5},
    ],
)
def test_a_bad_setting_is_refused_by_name(api, body):
    answer = fetch(api, saved_chat("Hi"), **body)
    assert answer.status_code == 422
    assert next(iter(body)) in str(answer.json()["detail"])


def test_a_key_that_may_only_record_gets_no_context():
    recorder = ApiClient(headers={"Authorization": f"Bearer {ApiKey.issue('bot', 'record')[1]}"})
    assert fetch(recorder, saved_chat("Hi")).status_code == 403


@pytest.mark.parametrize(
    ("body", "kinds"),
    [
        ({"token_budget": 600}, {"summarise", "remember"}),
        ({"strategy": "summary", "token_budget": 600}, {"summarise"}),
        ({"strategy": "recall", "token_budget": 600}, {"summarise", "remember"}),
        ({"strategy": "summary"}, set()),
        ({"strategy": "memory"}, {"remember"}),
        ({"strategy": "token_window", "token_budget": 600}, set()),
        ({"token_budget": 600, "upto": 50}, set()),
    ],
)
def test_a_fetch_queues_only_the_work_that_its_settings_use(api, claude, body, kinds):
    fetch(api, order_chat(), **body)
    assert queued() == kinds
    assert claude.requests == []


def test_without_a_key_recall_keeps_its_room_for_messages(api):
    fetch(api, order_chat(), strategy="recall", token_budget=600)
    assert queued() == set()


@pytest.mark.parametrize(
    ("body", "kinds"), [({}, {"remember"}), ({"strategy": "last_turns"}, set()), ({"upto": 1}, set())]
)
def test_later_messages_follow_the_settings_of_the_last_fetch(
    api, django_capture_on_commit_callbacks, body, kinds
):
    chat = saved_chat("Hi", "Hello")
    fetch(api, chat, **body)
    with django_capture_on_commit_callbacks(execute=True):
        said = {"role": "user", "content": "My order number is 48213."}
        api.post(f"/conversations/{chat.pk}/messages", {"messages": [said]})
    assert queued() == kinds


def test_the_bots_betas_join_those_that_the_request_needs(api, claude):
    chat = saved_chat("Hi", [{"type": "compaction", "content": "A greeting."}])
    answer = fetch(api, chat, message="Well?", betas=["context-1m-2025-08-07"]).json()
    assert answer["betas"] == ["context-1m-2025-08-07", "compact-2026-01-12"]
    assert answer["request"]["extra_headers"] == {"anthropic-beta": ",".join(answer["betas"])}
    anthropic.Anthropic(api_key="sk-ant-test", base_url=claude.url).messages.create(**answer["request"])
    assert claude.requests[0]["context_management"] == {"edits": [{"type": "compact_20260112"}]}


@pytest.mark.parametrize(
    ("prompts", "window", "is_kept"),
    [("AAA", 9, True), ("ABB", 9, False), ("AAB", 9, False), ("AAA", 3, False)],
)
def test_thinking_is_kept_only_if_the_recorded_requests_were_this_prefix(api, prompts, window, is_kept):
    said, model = [], "claude-opus-5-5"
    for turn, prompt in enumerate(prompts):
        said.append({"role": "user", "content": f"Question {turn}"})
        thought = {"type": "thinking", "thinking": "Hm.", "signature": f"signed-{turn}"}
        reply = {"role": "assistant", "content": [thought, {"type": "text", "text": f"Answer {turn}"}]}
        response = reply | {
            "id": f"msg_{turn}",
            "model": model,
            "usage": {"input_tokens": 9, "output_tokens": 9},
        }
        request = {"model": model, "system": f"You are bot {prompt}.", "messages": said[-window:]}
        call = {"user_id": "u", "session_id": "s", "agent": "main", "request": request, "response": response}
        assert api.post("/calls", call).status_code < 300
        said.append(reply)
    request = fetch(api, Conversation.objects.get(), strategy="full", message="And?").json()["request"]
    assert len(request["messages"]) == 7
    assert ("signed-" in str(request)) == is_kept


def test_a_policys_reply_size_holds_for_a_named_strategy_too(api):
    chat = order_chat(3)
    Policy.objects.filter(pk=Policy.objects.default().pk).update(max_tokens=3000)
    assert fetch(api, chat).json()["request"]["max_tokens"] == 3000
    assert fetch(api, chat, strategy="full").json()["request"]["max_tokens"] == 3000
    assert fetch(api, chat, max_tokens=7).json()["request"]["max_tokens"] == 7
