import io
import json
from datetime import UTC, datetime

import pytest

from conversations.formats import files
from conversations.formats.files import Options, Problem, base, documents
from conversations.formats.files.cells import read_count, read_time
from ctxkit.errors import Refused
from tests.conversations.transfer.files import chat, jsonl

TABLE = 'session_id,role,content\ns,user,"Café, 订单"\ns,assistant,"Two\nlines"\n'
RECORDS = [chat("Café, 订单", "Two\nlines"), chat("Hello", session_id="t")]


def read(content, name, **options):
    data = content.encode() if isinstance(content, str) else content
    return list(files.read(io.BytesIO(data), name, Options(**options)))


def said(found):
    return [(message["role"], message["content"]) for message in found.fields["messages"]]


def problems(items):
    return [str(item) for item in items if isinstance(item, Problem)]


@pytest.mark.parametrize(
    "content",
    [
        TABLE,
        TABLE.replace("\n", "\r\n").encode("utf-8-sig"),
        TABLE.encode("utf-16"),
        TABLE.replace(",", ";").replace("é;", "é,"),
        TABLE.replace(",", "\t").replace("é\t", "é,"),
        TABLE.replace(",", ", ").replace(",  ", ", "),
        "Chats of March,,\n\n" + TABLE + ",,\n\n\x1a",
        TABLE.replace("session_id,role,content", "Session ID,Speaker,Text,Notes"),
        TABLE.replace("user", " Customer").replace("assistant", "BOT"),
        TABLE.replace("s,assistant", "session_id,role,content\ns,assistant"),
    ],
)
def test_a_table_reads_the_same_however_it_was_saved(content):
    [found] = read(content, "chats.CSV")

    assert found.fields["session_id"] == "s"
    assert said(found) == [("user", "Café, 订单"), ("assistant", "Two\nlines")]


@pytest.mark.parametrize("name", ["chats.json", "chats.jsonl"])
@pytest.mark.parametrize(
    "content",
    [
        jsonl(*RECORDS),
        jsonl(*RECORDS).replace("\n", "\r\n\r\n").encode("utf-16"),
        b"".join(jsonl(record).encode("utf-8-sig") for record in RECORDS),
        json.dumps(RECORDS),
        json.dumps(RECORDS, indent=2),
        json.dumps({"conversations": RECORDS}, indent=2),
        json.dumps({"exported": "today", "items": RECORDS}),
        "\n".join(json.dumps(record, indent=1) for record in RECORDS),
    ],
)
def test_json_reads_the_same_however_it_was_laid_out(content, name):
    assert [found.fields for found in read(content, name)] == RECORDS


@pytest.mark.parametrize("chunk", range(40, 72))
def test_a_value_may_straddle_two_reads(chunk, monkeypatch):
    monkeypatch.setattr(documents, "CHUNK", chunk)
    records = [{**chat("é" * size), "n": [-1.5e-7, True, None]} for size in range(0, 90, 7)]
    text = "[\n" + ",\n".join(map(json.dumps, records)) + "\n]"

    assert [(found.line, found.fields) for found in read(text, "a.json")] == list(enumerate(records, 2))


@pytest.mark.parametrize("name", ["a.json", "a.jsonl"])
def test_a_bare_list_of_messages_is_one_conversation(name):
    for indent in (None, 2):
        [found] = read(json.dumps(RECORDS[0]["messages"], indent=indent), name)
        assert said(found) == said(files.Found(1, RECORDS[0]))


@pytest.mark.parametrize(
    ("line", "cause"),
    [
        (b'{"user_id": ', "Not valid JSON"),
        (b"42", "must be a JSON object"),
        (b'{"title": "caf\xe9"}', "not UTF-8"),
        (b'{"n": NaN}', "no number nan"),
        (b"[" * 200 + b"]" * 200, "the limit is 100"),
        (b'{"title": "' + b"x" * 2000 + b'"}', "longer than the limit of 1,000"),
        (b'{"created_at": "soon"}', "'soon' is not a time"),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_a_bad_line_costs_only_itself(line, cause, monkeypatch):
    monkeypatch.setattr(base, "MAX_RECORD_CHARACTERS", 1000)
    good = jsonl(RECORDS[0]).encode()

    before, problem, after = read(good + line + b"\n" + good, "a.jsonl")

    assert (before.line, problem.line, after.line) == (1, 2, 3)
    assert cause in problem.cause


def test_a_document_that_is_cut_off_keeps_the_records_before_the_cut():
    found, problem = read(json.dumps(RECORDS, indent=1)[:-30], "a.json")

    assert found.fields == RECORDS[0]
    assert "not read beyond this" in problem.cause


@pytest.mark.parametrize(
    ("row", "cause"),
    [
        ("s,narrator,Once", "role: Input should be 'user', 'assistant' or 'system', not 'narrator'."),
        ("Total,,", "The row has no role. If it holds totals or units, take it out."),
        ("s,user,one, two", "The row has 4 cells, and the header 3. Put its text in quotes."),
        ("s,user", "The row has only 2 of the header's 3 cells."),
        (",user,Whose?", "The row names no conversation."),
        ("1.23457E+17,user,Hi", "A spreadsheet has rounded the id 1.23457E+17. Save that column as text."),
        (
            's,user,"Open\ns,user,Lost',
            "A quote opens in this row and never closes, so the rest was not read.",
        ),
    ],
)
def test_a_bad_row_is_named_by_its_line(row, cause):
    items = read(f"{TABLE}{row}\n", "a.csv")

    assert problems(items) == [f"line 5: {cause}"]
    assert len(said(items[-1])) == 2


@pytest.mark.parametrize(
    ("content", "name", "cause"),
    [
        ("a,b\n1,2\n", "a.csv", "names both a role and a content column"),
        ("role,content,Content\n", "a.csv", "more than one content column"),
        (b"\xd0\xcf\x11\xe0", "a.xls", "Save a spreadsheet as CSV"),
        ("role,content,date\nuser,Hi,01/02/2026\n", "a.csv", "Line 2: .* day first or month first"),
    ],
)
def test_a_fault_of_the_whole_file_is_refused(content, name, cause):
    with pytest.raises(Refused, match=cause):
        read(content, name)


def test_another_encoding_is_asked_for_and_not_guessed():
    content = TABLE.encode("gb18030")

    assert "--encoding" in problems(read(content, "a.csv"))[0]
    assert said(read(content, "a.csv", encoding="gb18030")[0])[0] == ("user", "Café, 订单")


@pytest.mark.parametrize(
    "rows",
    [
        ["a,u,user,1,,", "b,u,user,x,,", "a,,assistant,2,,"],
        ["a,u,assistant,2,2026-03-14 09:01,", "a,u,user,1,2026-03-14 09:00,"],
        ["a,u,assistant,2,,10", "a,u,user,1,,9"],
    ],
    ids=["interleaved", "newest first", "numbered"],
)
def test_rows_are_put_in_order(rows):
    found = read("\n".join(["session,user,role,content,timestamp,position", *rows]), "a.csv")

    assert said(found[0]) == [("user", "1"), ("assistant", "2")]


def test_a_time_in_a_json_file_may_be_spelt_as_in_a_table():
    [found] = read(
        jsonl(chat({"content": "Hi", "created_at": "01/02/2026"})), "a.json", date_order="day-first"
    )

    assert found.fields["messages"][0]["created_at"].date().isoformat() == "2026-02-01"


@pytest.mark.parametrize(
    "text",
    [
        "2026-03-14T09:05:00Z",
        "2026-03-14 10:05:00+01",
        "14/03/2026 09:05",
        "3/14/2026 9:05 AM",
        "14.03.26 09:05",
        "2026/03/14 09:05",
        "March 14, 2026 9:05am",
        "2026年3月14日 09:05",
        "Sat, 14 Mar 2026 11:05:00 GMT+2",
        "1773479100",
        "1773479100000",
        "46095,378472222",
    ],
)
def test_each_spelling_gives_the_same_time(text):
    time = read_time(text, "")

    assert time.replace(tzinfo=time.tzinfo or UTC) == datetime(2026, 3, 14, 9, 5, tzinfo=UTC)


@pytest.mark.parametrize("text", ["09:05", "March 2026", "14 Mar 2026 09:05 CST", "31/31/2026", "9" * 30])
def test_a_time_that_would_need_a_guess_is_refused(text):
    with pytest.raises(Refused, match="is not a time"):
        read_time(text, "")


@pytest.mark.parametrize("text", [15400, "15400.0", "15,400", "15.400", "15\u202f400", "15'400", "1.54E+04"])
def test_each_spelling_gives_the_same_count(text):
    assert read_count("input_tokens", text) == 15400


@pytest.mark.parametrize("text", ["-1", "1.5", "1,54", "1.2345E+2", "#DIV/0!"])
def test_a_count_that_is_not_whole_is_refused(text):
    with pytest.raises(Refused, match="not a whole number"):
        read_count("input_tokens", text)
