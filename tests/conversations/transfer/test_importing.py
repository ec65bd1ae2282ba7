import io
import json

import pytest
from django.core.management import CommandError, call_command

from conversations.formats.files import Options
from conversations.models import Conversation, Message
from conversations.transfer.importing import Tally, import_file
from costs.models import Charge, DailySpend
from tests.conversations.transfer.files import chat, import_path, jsonl, transcripts
from tests.support.claude import message

MODEL = "claude-sonnet-4-6"
USAGE = {"input_tokens": 1000, "output_tokens": 200}
BILLED = {"content": "Noted.", "model": MODEL, "usage": USAGE}  # $0.006
HEADER = "user_id,session_id,role,content,input_tokens,output_tokens\n"


@pytest.fixture
def load(db, tmp_path):
    def load(content, *options, name="chats.jsonl"):
        (tmp_path / name).write_text(content, encoding="utf-8")
        return import_path(tmp_path / name, *options)

    return load


def spent():
    [cost] = {
        sum(model.objects.exclude(cost_nanos=None).values_list("cost_nanos", flat=True))
        for model in (Charge, DailySpend, Conversation)
    }
    return cost


@pytest.mark.parametrize("session", ["s", None])
def test_a_file_adds_nothing_again_and_only_its_new_messages_once_it_has_grown(load, session):
    short = jsonl(chat("Yes", BILLED, session_id=session))
    grown = jsonl(chat("Yes", BILLED, "Yes", BILLED, session_id=session))

    assert "1 new, 0 grown, 0 unchanged. Messages added: 2." in load(short).report
    assert "0 new, 0 grown, 1 unchanged. Messages added: 0." in load(short).report
    assert "0 new, 1 grown, 0 unchanged. Messages added: 2." in load(grown).report
    assert (transcripts(), spent()) == ({session: ["Yes", "Noted."] * 2}, 12_000_000)


def test_an_older_file_takes_nothing_away(load):
    load(jsonl(chat("a", "b", "c", "d")))
    load(jsonl(chat("a", "b")))

    assert transcripts() == {"s": list("abcd")}


def test_a_reply_without_usage_has_an_unknown_cost(load):
    outcome = load(jsonl(chat("Hello", "Hi")))

    assert "whose cost is unknown: 1." in outcome.report
    assert (Charge.objects.count(), Conversation.objects.get().cost_nanos) == (0, None)


def test_openai_form_is_converted(load):
    calls = [
        {"id": "a", "type": "function", "function": {"name": "find", "arguments": '{"order": 48213}'}},
        {"id": "b", "type": "function", "function": {"name": "find", "arguments": '{"broken'}},
    ]
    usage = {"prompt_tokens": 1000, "completion_tokens": 200, "prompt_tokens_details": {"cached_tokens": 600}}
    messages = [
        {"role": "developer", "content": "Be brief."},
        {
            "role": "user",
            "content": [{"type": "image_url", "image_url": {"url": "data:image/png;base64,AAAA"}}],
        },
        {"role": "assistant", "content": None, "tool_calls": calls, "usage": usage},
        {"role": "tool", "tool_call_id": "a", "content": "Shipped"},
        {"role": "tool", "tool_call_id": "b", "content": None},
    ]
    load(
        jsonl(
            chat(messages=messages, model=MODEL, tools=[{"type": "function", "function": {"name": "find"}}])
        )
    )

    stored = Conversation.objects.get()
    assert (stored.system_prompt, stored.tools) == (
        "Be brief.",
        [{"name": "find", "input_schema": {"type": "object"}}],
    )
    assert transcripts()["s"] == [
        [{"type": "image", "source": {"type": "base64", "media_type": "image/png", "data": "AAAA"}}],
        [
            {"type": "tool_use", "id": "a", "name": "find", "input": {"order": 48213}},
            {"type": "tool_use", "id": "b", "name": "find", "input": {"arguments": '{"broken'}},
        ],
        [
            {"type": "tool_result", "tool_use_id": "a", "content": "Shipped"},
            {"type": "tool_result", "tool_use_id": "b", "content": ""},
        ],
    ]
    assert spent() == 400 * 3000 + 600 * 300 + 200 * 15_000


@pytest.mark.parametrize(
    ("record", "cause"),
    [
        (chat("Hi", user_id=None), "The record has no user_id"),
        (chat("Hi", user_id="x" * 256), "user_id: it has 256 characters; the limit is 255"),
        (chat({"content": {"text": "Hi"}}), "messages.0.content"),
        (chat(messages="Hi"), "messages: Input should be a valid list"),
        (chat(messages=["Hi"]), "messages.0"),
        (chat("Hi", {"content": "", "tool_calls": "find"}), "tool_calls must be a list"),
        (chat("Hi", {"content": "Hi", "usage": {"input_tokens": -1}}), "messages.1.usage.input_tokens"),
        (chat("Hi", created_at="0001-01-01T00:00:00Z"), "the year must be from 1970"),
        (chat("Hi", ctxadmin={"format": 2}), "ctxadmin.format"),
        ({"user_id": "u", "turns": [{"text": "Hi"}]}, "If 'turns' holds them, rename it."),
    ],
)
def test_a_bad_record_is_reported_and_the_good_ones_are_kept(load, record, cause):
    outcome = load(jsonl(chat("a", session_id="1"), record, chat("b", session_id="3")))

    [problem] = outcome.problems
    assert problem.startswith("line 2: ")
    assert cause in problem
    assert outcome.failed
    assert transcripts() == {"1": ["a"], "3": ["b"]}


def test_the_options_fill_in_only_what_a_record_lacks(load):
    records = jsonl(chat("a", user_id=None), chat("b", user_id=17, model="claude-opus-5"))

    assert not load(records, "--user", "guest", "--model", "claude-haiku-4-5").failed
    assert dict(Conversation.objects.values_list("user_id", "model")) == {
        "guest": "claude-haiku-4-5",
        "17": "claude-opus-5",
    }


def test_text_that_no_database_takes_is_stored_with_a_mark(load):
    load(json.dumps(chat("nul\x00, half \ud83d", metadata={"\x00": 1})))

    assert transcripts() == {"s": ["nul\ufffd, half \ufffd"]}
    assert Conversation.objects.get().metadata == {"\ufffd": 1}


def test_counts_on_a_question_and_its_reply_are_one_call(load):
    load(HEADER + 'u,s,user,Hello,"1,000",\nu,s,assistant,Hi,,200\n', "--model", MODEL, name="a.csv")

    assert (Charge.objects.count(), spent()) == (1, 6_000_000)


def test_a_mended_row_takes_its_place_and_corrects_its_charge(load):
    rows = HEADER + "u,s,user,a,1000,\nu,s,assistant,b,,200\nu,s,user,c,{},\nu,s,assistant,d,,200\n"
    assert load(rows.format("#REF!"), "--model", MODEL, name="a.csv").failed

    assert not load(
        rows.format(1000) + "u,s,user,e,1000,\nu,s,assistant,f,,200\n", "--model", MODEL, name="a.csv"
    ).failed

    assert (transcripts(), spent()) == ({"s": list("abcdef")}, 18_000_000)
    assert Message.objects.get(content="d").input_tokens == 1000


def test_a_log_of_calls_is_recorded_once(load):
    call = jsonl({"request": {"messages": [{"role": "user", "content": "Hello"}]}, "response": message()})

    assert "Calls recorded: 1." in load(call, "--user", "u").report
    load(call, "--user", "u")
    assert (transcripts(), spent()) == ({None: ["Hello", [{"type": "text", "text": "Noted."}]]}, 6_000_000)


def test_a_missing_or_empty_file_does_not_stop_the_next(db, tmp_path):
    (tmp_path / "empty.json").touch()
    (tmp_path / "good.jsonl").write_text(jsonl(chat("a")))

    outcome = import_path(tmp_path / "missing.csv", tmp_path / "empty.json", tmp_path / "good.jsonl")

    assert outcome.failed
    assert "No such file" in outcome.problems[0]
    assert "holds no conversations" in outcome.problems[1]
    assert transcripts() == {"s": ["a"]}


def test_an_unknown_encoding_is_named():
    with pytest.raises(CommandError, match="no text encoding called klingon"):
        call_command("import_conversations", "a.csv", "--encoding", "klingon")


@pytest.mark.parametrize("name", ["a.jsonl", "a.csv"])
def test_progress_follows_what_has_been_stored(db, name):
    text, reported = "word " * 20_000, []
    content = {
        "a.jsonl": jsonl(*(chat(text, session_id=session) for session in "abcd")),
        "a.csv": HEADER + "".join(f"u,{session},user,{text}\n" for session in "abcd"),
    }[name].encode()

    assert not list(import_file(io.BytesIO(content), name, Options(), Tally(), reported.append))

    assert [done / len(content) for done in reported] == pytest.approx([0.25, 0.5, 0.75, 1], abs=0.03)
