"""`POST /calls`: charges, repeats, failures, odd input and limits."""

import json

import pytest

from conversations.formats.records import CallIn
from conversations.models import Conversation, Exchange, Message
from conversations.recording.calls import record_calls
from conversations.recording.match import transcript
from costs import ledger
from costs.models import Charge
from tests.conversations.recording.bots import Chat, call, calls_of, numbered
from tests.support.claude import message
from tests.support.stored import tables

RATE_LIMITED = {"status": 429, "type": "rate_limit_error", "message": "Slow down."}


def failed(sent, error=RATE_LIMITED, **fields):
    return call(sent, "", response=None, error=error, **fields)


def test_a_call_is_priced_and_shows_in_its_chat_and_in_spend(api):
    answer = api.post("/calls", call(["Hi"], "Hello.", app="shop", latency_ms=812.4, minute=0)).json()

    chat = Conversation.objects.get()
    assert answer == {"cost_usd": "0.006", "duplicate": False, "conversation_id": str(chat.pk)}
    assert (chat.title, chat.app, chat.cost_nanos, chat.slowest_ms) == ("Hi", "shop", 6_000_000, 812)
    [exchange] = api.get(f"/conversations/{chat.pk}/exchanges").json()["items"]
    assert (exchange["stop_reason"], exchange["latency_ms"], exchange["cost_usd"]) == (
        "end_turn",
        812,
        "0.006",
    )
    [day] = api.get("/spend").json()["days"]
    assert (day["date"], day["cost_usd"], day["calls"]) == ("2026-12-01", "0.006", 1)


@pytest.mark.parametrize("session_id", ["s", None])
def test_a_call_sent_again_changes_nothing(api, session_id):
    first, second = calls_of(numbered(2), session_id=session_id)
    chat = Chat(api, first, second)
    before = tables()

    answer = api.post("/calls", first).json()

    assert answer == {"cost_usd": "0.006", "duplicate": True, "conversation_id": chat.id}
    assert tables() == before


def test_with_no_request_only_the_charge_is_recorded(api):
    answer = api.post("/calls", {"user_id": "u", "session_id": "s", "response": message()}).json()

    assert answer == {"cost_usd": "0.006", "duplicate": False, "conversation_id": None}
    assert not Conversation.objects.exists()


def test_a_bare_charge_counts_towards_the_chat_that_it_names(api):
    chat = Chat(api, call(["Hi"], "Hello."), call([], "More.", request=None))

    assert (chat.said, Conversation.objects.get().cost_nanos) == (["Hi", "Hello."], 12_000_000)


def test_a_request_that_follows_its_bare_charge_adds_the_messages_and_no_cost(api):
    whole = call(["Hi"], "Hello.")
    chat = Chat(api, {**whole, "request": None}, whole)

    assert chat.said == ["Hi", "Hello."]
    assert Conversation.objects.get().cost_nanos == Charge.objects.get().cost_nanos == 6_000_000


def test_a_model_with_no_price_is_unpriced_and_not_free(api):
    answer = api.post("/calls", call(["Hi"], "", response=message(model="house-model-9"))).json()

    chat = Conversation.objects.get()
    assert (answer["cost_usd"], chat.cost_nanos, chat.unpriced_calls) == (None, None, 1)


def test_calls_with_no_response_id_are_told_apart_by_their_keys(api):
    bare = {"user_id": "u", "response": message(id=None)}
    repeats = [api.post("/calls", {**bare, "key": key}).json()["duplicate"] for key in (None, None, "a", "a")]

    assert repeats == [False, False, False, True]


def test_the_final_usage_replaces_that_of_a_broken_stream(api):
    whole = call(["Hi"], "Hello.")
    broken = {**whole["response"], "usage": {"input_tokens": 1000, "output_tokens": 1}}
    Chat(api, {**whole, "response": broken, "partial": True})
    assert Charge.objects.get().is_partial

    Chat(api, whole)

    assert not Charge.objects.get().is_partial
    assert Conversation.objects.get().cost_nanos == 6_000_000
    assert Exchange.objects.get().reply.output_tokens == 200


def test_an_empty_reply_is_billed_and_makes_no_empty_message(api):
    chat = Chat(api, call(["Hi"], "", response=message(content=[], stop_reason="refusal")))

    assert chat.said == ["Hi"]
    assert [(each["stop_reason"], each["cost_usd"]) for each in chat.exchanges] == [("refusal", "0.006")]


def test_a_request_comes_back_as_it_was_sent(api):
    odd = [{"zeta": 1, "type": "hologram", "alpha": {"b": [1.5, None], "a": True}}]
    sent = call([odd], odd)
    sent["request"] |= {"tools": [{"name": "t", "input_schema": {}}], "thinking": {"type": "adaptive"}}
    chat = Chat(api, sent)

    assert chat.request(0) == sent["request"]
    assert json.dumps(chat.said) == json.dumps([odd, odd])


def test_exchanges_are_paged(api):
    chat = Chat(api, *calls_of(numbered(3), window=1))
    first = chat.get("exchanges?limit=2")
    second = chat.get(f"exchanges?limit=2&cursor={first['next']}")

    assert (first["items"] + second["items"], second["next"]) == (chat.exchanges, None)


@pytest.mark.parametrize("session_id", ["s", None])
@pytest.mark.parametrize("turns", [1, 3])
def test_a_failed_call_and_its_retry_share_their_question(api, turns, session_id):
    said = numbered(turns)
    *before, retry = calls_of(said, timed=False, session_id=session_id)
    chat = Chat(api, *before, failed(said[:-1], session_id=session_id), retry)

    assert chat.said == said
    assert [each["error"] for each in chat.exchanges[-2:]] == [RATE_LIMITED, None]
    assert (Conversation.objects.get().failed_calls, api.get("/spend").json()["calls"]) == (1, turns)


def test_a_question_that_failed_and_was_given_up_is_not_a_dropped_message(api):
    chat = Chat(api, call(["Hi"], "Hello."), failed(["Hi", "Hello.", "A"]), call(["Hi", "Hello.", "B"], "OK"))

    assert (chat.said, chat.dropped) == (["Hi", "Hello.", "B", "OK"], [[], [], []])


@pytest.mark.parametrize(
    ("error", "stored"),
    [
        ("Timed out", {"status": None, "type": "error", "message": "Timed out"}),
        ({"type": "error", "error": RATE_LIMITED}, RATE_LIMITED),
        (
            {"status_code": 429, "body": {"error": {"type": "rate_limit_error", "message": "Slow down."}}},
            RATE_LIMITED,
        ),
    ],
)
def test_an_error_may_be_text_or_the_apis_own_body(api, error, stored):
    assert Chat(api, failed(["Hi"], error)).exchanges[0]["error"] == stored


def test_a_failed_call_with_a_key_is_recorded_once(api):
    answers = [api.post("/calls", failed(["Hi"], key="attempt-1")).json() for _ in range(2)]

    assert [(each["cost_usd"], each["duplicate"]) for each in answers] == [("0", False), ("0", True)]
    assert Conversation.objects.get().failed_calls == 1


def test_failures_that_came_with_nothing_else_are_gathered(api):
    Chat(api, *[{"user_id": "u", "error": "Timed out"}] * 2)

    assert Conversation.objects.get().failed_calls == 2


def test_a_nul_or_half_an_emoji_is_replaced_everywhere_and_the_spend_is_kept(api):
    odd, clean = "a\x00b\ud83d", "a\ufffdb\ufffd"
    use = [{"type": "tool_use", "id": "t", "name": "n", "input": {odd: odd}}]
    labels = {"user_id": odd, "session_id": odd, "app": odd, "system": odd}
    chat = Chat(api, call([odd], use, **labels), failed([odd, use, "Next"], odd, **labels))

    assert chat.said == [clean, [{**use[0], "input": {clean: clean}}], "Next"]
    assert chat.exchanges[1]["error"]["message"] == clean
    assert api.get("/spend", {"user_id": clean}).json()["total_usd"] == "0.006"


def test_equal_times_do_not_scramble_a_chat(api):
    said = numbered(4)
    chat = Chat(api, *({**each, "created_at": "2026-12-01T09:00:00Z"} for each in calls_of(said, window=2)))

    assert chat.said == said
    assert [each["position"] for each in chat.exchanges] == [0, 2, 4, 6]


def test_an_attachment_is_stored_once_and_is_neither_counted_nor_indexed_as_text(api):
    data = "QUJD" * 250_000
    image = {"type": "image", "source": {"type": "base64", "media_type": "image/png", "data": data}}
    Chat(api, *calls_of([[image, {"type": "text", "text": "See"}], "A lamp.", "Sure?", "Yes."]))

    assert sum(str(rows).count(data) for rows in tables().values()) == 1
    assert Conversation.objects.get().token_count < 5000
    assert api.get("/conversations", {"q": "QUJDQUJD"}).json()["items"] == []


@pytest.mark.parametrize("text", ["<|endoftext|>", " " * 2_000_000 + "x"], ids=["special token", "spaces"])
def test_text_that_upsets_the_tokenizer_is_stored(api, text):
    assert Chat(api, call([text], "OK")).said == [text, "OK"]


def test_ids_may_have_255_characters_of_any_script(api):
    Chat(api, call(["Hi"], "Hello.", user_id="订" * 255, session_id="😀" * 255))

    assert Conversation.objects.filter(user_id="订" * 255, session_id="😀" * 255).exists()


def nested(depth):
    return {"type": "x", "x": nested(depth - 1)} if depth else {}


@pytest.mark.parametrize(
    ("change", "named"),
    [
        ({"user_id": None}, ["user_id"]),
        ({"user_id": "x" * 256}, ["user_id", "255", "256"]),
        ({"session_id": "x" * 256}, ["session_id", "255", "256"]),
        ({"response": None}, ["a response or an error"]),
        ({"response": message(usage=None)}, ["usage"]),
        ({"response": message(input_tokens=-1)}, ["input_tokens"]),
        ({"response": message(output_tokens=10**30)}, ["output_tokens"]),
        ({"response": message(model=None), "request": None}, ["model"]),
        ({"request": {"messages": [{"role": "narrator", "content": "Hi"}]}}, ["role"]),
        ({"request": {"messages": [{"role": "user", "content": 7}]}}, ["content"]),
        ({"request": {"messages": [{"role": "user", "content": "x"}] * 100_001}}, ["100000", "100001"]),
        ({"request": {"metadata": nested(100)}}, ["100", "101"]),
        ({"created_at": "yesterday"}, ["created_at"]),
        ({"created_at": "0001-01-01T00:00:00Z"}, ["1970"]),
        ({"latency_ms": -1}, ["latency_ms"]),
    ],
)
def test_a_bad_call_is_refused_with_its_cause_and_stores_nothing(api, change, named):
    response = api.post("/calls", call(["Hi"], "Hello.") | change)

    assert 400 <= response.status_code < 500
    detail = str(response.json()["detail"]).replace(",", "")
    assert len(detail) < 1000
    assert [word for word in named if word not in detail] == []
    assert not Conversation.objects.exists()
    assert not Charge.objects.exists()


def test_a_conversation_at_its_limit_takes_no_more(transactional_db, api, monkeypatch):
    monkeypatch.setattr(transcript, "MAX_MESSAGES", 4)
    *fitting, last = calls_of(numbered(3), window=2)
    chat = Chat(api, *fitting)

    response = api.post("/calls", last)

    assert response.status_code == 413
    assert "6 messages; a conversation's limit is 4" in response.json()["detail"]
    assert chat.said == numbered(2)


def test_a_write_that_fails_at_its_end_leaves_nothing(transactional_db, api, monkeypatch):
    monkeypatch.setattr(ledger, "amend", lambda charges: 1 / 0)

    with pytest.raises(ZeroDivisionError):
        record_calls([CallIn.model_validate(call(["Hi"], "Hello."))])

    assert (Charge.objects.count(), Message.objects.count(), api.get("/spend").json()["calls"]) == (0, 0, 0)


def test_more_calls_in_a_batch_take_no_more_than_a_few_more_queries(db, django_assert_max_num_queries):
    records = [CallIn.model_validate(each) for each in calls_of(numbered(40))]

    with django_assert_max_num_queries(30):
        record_calls(records)

    assert Message.objects.count() == 80


@pytest.mark.parametrize(
    "outcome", [{"response": message(id=None)}, {"error": "Timed out"}], ids=["ok", "failed"]
)
def test_a_key_names_a_call_for_its_own_user_only(api, outcome):
    answers = [api.post("/calls", {"user_id": user, "key": "turn-1", **outcome}).json() for user in "uvuv"]

    assert [each["duplicate"] for each in answers] == [False, False, True, True]
    assert Charge.objects.count() + Exchange.objects.count() == 2


def test_an_alias_names_a_call_for_its_own_user_only(api):
    api.post("/calls", {"user_id": "u", "response": message(), "alias": "turn-1"})
    bare = {"key": "turn-1", "response": message(id=None)}

    assert [api.post("/calls", bare | {"user_id": user}).json()["duplicate"] for user in "vu"] == [
        False,
        True,
    ]


def test_a_retry_that_succeeds_is_charged_though_it_has_its_failures_key(api):
    Chat(api, failed(["Hi"], key="turn-1"), call(["Hi"], "", response=message(id=None), key="turn-1"))

    assert (Exchange.objects.count(), Charge.objects.count()) == (2, 1)


@pytest.mark.parametrize("usage", [{"output_tokens": 200}, {"input_tokens": 1000}])
def test_usage_that_lacks_a_count_is_partial(api, usage):
    api.post("/calls", {"user_id": "u", "response": message(usage=usage)})

    assert Charge.objects.get().is_partial


def test_a_call_with_too_many_tags_is_kept_and_the_loss_is_reported(api):
    tags = {f"key{n}": "value" for n in range(33)}
    answer = api.post("/calls", call(["Hi"], "Hello.", tags=tags, first_token_ms=120)).json()

    assert "the limit is 32" in answer["warnings"][0]
    assert len(Charge.objects.get().tags) == Conversation.objects.get().tags.count() == 32
    assert Exchange.objects.get().first_token_ms == 120
