"""A file that is imported after another: mended, in another encoding, or from another day."""

import pytest

from conversations.models import Conversation, Message
from costs.models import Charge
from tests.conversations.transfer.files import chat, import_path, jsonl, transcripts

HEADER = "user_id,session_id,role,content,created_at,model,input_tokens,output_tokens"
MODEL = "claude-sonnet-4-6"
GREETING = ["Hello", "Hello! How can I help?"]


@pytest.fixture
def load(db, tmp_path):
    def load(content, *options, encoding="utf-8", name="chats.csv"):
        (tmp_path / name).write_text(content, encoding=encoding)
        return import_path(tmp_path / name, *options)

    return load


def table(said, start=None, session="s"):
    """With `start`, a day and an hour, the messages are a minute apart."""
    rows = []
    for at, text in enumerate(said):
        role, counts = ("assistant", ",200") if at % 2 else ("user", "1000,")
        time = f"2026-12-{start}:{at:02}" if start else ""
        rows.append(f"u,{session},{role},{text},{time},{MODEL},{counts}")
    return "\n".join([HEADER, *rows])


def spend():
    return list(Charge.objects.values_list("cost_nanos", "is_partial"))


@pytest.mark.parametrize("start", [None, "01 09"])
@pytest.mark.parametrize("first_try", [[], ["--encoding", "cp437"]], ids=["refused", "garbled"])
@pytest.mark.parametrize("accented", [{0}, {1}, {5}, {0, 3}, {2, 3}, {0, 1, 5}, {1, 2, 4}])
def test_a_windows_file_read_again_in_its_own_encoding_gives_the_file(load, accented, first_try, start):
    plain = ["Hi", "Hello", "Yes", "Noted", "Yes", "Bye"]
    said = [f"{text} café" if at in accented else text for at, text in enumerate(plain)]
    load(table(said, start), *first_try, encoding="cp1252")

    assert not load(table(said, start), "--encoding", "cp1252", encoding="cp1252").failed

    assert transcripts() == {"s": said}
    assert spend() == [(6_000_000, False)] * 3


@pytest.mark.parametrize("order", [1, -1], ids=["in order", "second day first"])
@pytest.mark.parametrize("second", ["02 09", "01 10"], ids=["next day", "an hour later"])
@pytest.mark.parametrize("rest", [[], ["Where is my lamp?", "On its way."]], ids=["greeting only", "more"])
def test_another_days_file_with_the_same_greeting_is_appended(load, rest, second, order):
    days = [([*GREETING, *rest], "01 09"), ([*GREETING, "Cancel the tent.", "Done."], second)]
    for _ in range(2):
        for day in days[::order]:
            assert "superseded" not in load(table(*day)).report

    assert transcripts() == {"s": days[0][0] + days[1][0]}
    assert Charge.objects.count() == Message.objects.count() // 2


def test_a_file_of_both_days_adds_only_the_second(load):
    first, second = table([*GREETING, "a", "b"], "01 09"), table([*GREETING, "c", "d"], "02 09")
    load(first)

    assert "Messages added: 4." in load(first + second.removeprefix(HEADER)).report
    assert transcripts() == {"s": [*GREETING, "a", "b", *GREETING, "c", "d"]}


def test_what_a_file_supersedes_is_reported(load, api):
    load(table([*GREETING, "a", "b"]))

    assert "superseded, kept as earlier versions: 2." in load(table([*GREETING, "c", "d"])).report
    assert api.post("/conversations", chat(*GREETING, "e")).json()["superseded"] == 2


def test_usage_that_names_no_model_is_unpriced_and_flagged_until_one_is_named(load):
    file = table(GREETING).replace(MODEL, "")

    assert "names no model, unpriced until imported with one: 1." in load(file).report
    assert (spend(), Conversation.objects.get().unpriced_calls) == ([(None, False)], 1)

    assert "no model" not in load(file, "--model", MODEL).report
    assert (spend(), Conversation.objects.get().unpriced_calls) == ([(6_000_000, False)], 0)


@pytest.mark.parametrize(("model", "cost"), [(None, None), ("claude-haiku-4-5", 2_000_000)])
def test_appended_usage_has_the_conversations_model_only_if_that_was_named(api, model, cost):
    pk = api.post("/conversations", chat("Hi", model=model)).json()["id"]
    reply = {"role": "assistant", "content": "Hello", "usage": {"input_tokens": 1000, "output_tokens": 200}}
    api.post(f"/conversations/{pk}/messages", {"messages": [reply]})

    assert spend() == [(cost, False)]


@pytest.mark.parametrize(
    ("given", "left", "cost"),
    [("1000,", ",", 3_000_000), (",200", ",", 3_000_000), ("1000,", "0,", 3_000_000)],
)
def test_usage_with_an_empty_count_is_partial_until_it_is_filled_in(load, given, left, cost):
    assert "marked partial: 1." in load(table(GREETING).replace(given, left)).report
    assert spend() == [(cost, True)]

    load(table(GREETING))
    assert spend() == [(6_000_000, False)]


def test_two_users_rows_with_one_short_response_id_are_two_charges(load):
    reply = {
        "content": "Hello",
        "model": MODEL,
        "charge_key": "1",
        "usage": {"input_tokens": 1, "output_tokens": 1},
    }
    for _ in range(2):
        load(jsonl(*(chat("Hi", reply, user_id=user) for user in "uv")), name="chats.jsonl")

    assert sorted(Charge.objects.values_list("user_id", flat=True)) == ["u", "v"]


@pytest.mark.parametrize(
    "second", [[*GREETING, "Thanks", "Bye."], [*GREETING, "a", "b", "Thanks", "Bye.", "c", "d"]]
)
def test_a_second_day_in_the_first_days_words_is_appended_and_charged(load, second):
    first = [*GREETING, "a", "b", "Thanks", "Bye."]
    load(table(first, "01 09"))
    load(table(second, "02 09"))

    assert (transcripts(), Charge.objects.count()) == ({"s": first + second}, len(first + second) // 2)


def test_the_same_file_in_another_time_zone_adds_nothing(load):
    load(table([*GREETING, "a", "b"], "01 09"))

    assert "1 unchanged" in load(table([*GREETING, "a", "b"], "01 14")).report


@pytest.mark.parametrize("start", [None, "01 09"])
def test_a_file_that_was_garbled_in_every_message_is_replaced(load, start):
    said = [f"Réponse numéro {number}" for number in range(4)]
    for encoding in ("cp437", "cp1252"):
        load(table(said, start), "--encoding", encoding, encoding="cp1252")

    assert (transcripts(), Charge.objects.count()) == ({"s": said}, 2)


def test_chats_with_no_id_and_one_greeting_are_not_all_compared_with_each_other(
    load, django_assert_max_num_queries
):
    def chats(numbers):
        return jsonl(*(chat(*GREETING, f"Question {number}", "Bye.", session_id=None) for number in numbers))

    load(chats(range(60)), name="chats.jsonl")

    with django_assert_max_num_queries(50):
        load(chats([60]), name="chats.jsonl")
