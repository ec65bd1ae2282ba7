"""Tables with a question column and an answer column, and tables whose columns are unclear."""

from pathlib import Path

import pytest
from django.core.management import CommandError, call_command

from conversations.models import Conversation
from costs.models import Charge
from tests.conversations.transfer.files import import_path, transcripts
from tests.conversations.transfer.test_readers import problems, read, said

pytestmark = pytest.mark.django_db

CASES = Path(__file__).parents[2] / "cases"
PAIR = [("user", "Is it open?"), ("assistant", "Yes.")]


@pytest.fixture
def import_table(tmp_path):
    def run(table, *options):
        (tmp_path / "a.csv").write_text(table)
        return import_path(tmp_path / "a.csv", "--user", "u", *options)

    return run


@pytest.mark.parametrize(
    ("name", "expected"),
    [
        ("20-clocks-go-back.csv", ["Is it open?", "Yes."]),
        ("21-question-and-answer-columns.csv", ["Is it dimmable?", "Yes."]),
    ],
)
def test_the_question_comes_first(name, expected):
    assert not import_path(CASES / name, "--user", "u").failed
    assert list(transcripts().values()) == [expected]


def test_a_table_that_runs_from_newest_to_oldest_at_night_is_still_turned_round():
    [found] = read(
        "role,content,date\nassistant,Yes.,2026-11-01 01:30\nuser,Is it open?,2026-11-01 01:29", "a.csv"
    )

    assert said(found) == PAIR


@pytest.mark.parametrize(
    "header",
    [
        "Question,Answer",
        "Questions,Answers",
        "prompt,completion",
        "prompt,response",
        "instruction,output",
        "input,output",
        "query,response",
        "user,assistant",
        "User,Bot",
        "Context,Response",
        "User Message,Bot Response",
        "问题,回答",
    ],
)
def test_the_usual_names_are_recognised(header):
    [found] = read(f"{header}\nIs it open?,Yes.\n", "a.csv")

    assert (said(found), found.fields["user_id"]) == (PAIR, None)


@pytest.mark.parametrize("header", ["user,question,answer", "user,message,reply", "user_id,user,bot"])
def test_a_user_column_is_the_id_where_another_holds_the_question(header):
    [found] = read(f"{header}\ncustomer-17,Is it open?,Yes.\n", "a.csv")

    assert (said(found), found.fields["user_id"]) == (PAIR, "customer-17")


def test_an_instruction_is_followed_by_its_input():
    first, second = read("instruction,input,output\nTranslate.,Hallo,Hello\nGreet.,,Hi\n", "a.csv")

    assert [said(first)[0][1], said(second)[0][1]] == ["Translate.\n\nHallo", "Greet."]


def test_rows_without_a_session_are_separate_chats_and_are_added_once(import_table):
    header = "question,answer,model,prompt_tokens,completion_tokens\n"
    rows = ["Hi,Hello,claude-sonnet-4-6,10,2\n"] * 2 + ["Open?,Yes.,claude-sonnet-4-6,100,20\n"]

    assert "3 new" in import_table(header + "".join(rows)).report
    assert "1 new, 0 grown, 3 unchanged" in import_table(header + "Hi,Hey,,,\n" + "".join(rows[::-1])).report
    assert sorted(Charge.objects.values_list("cost_nanos", flat=True)) == [60_000, 60_000, 600_000]
    assert set(Conversation.objects.values_list("message_count", flat=True)) == {2}


def test_the_pairs_of_a_session_are_one_chat_in_the_order_of_their_times(import_table):
    import_table("session,timestamp,query,response\ns,2026-03-14 09:05,3,4\ns,2026-03-14 09:00,1,2\n")

    assert transcripts() == {"s": ["1", "2", "3", "4"]}


def test_a_blank_side_is_left_out_and_a_row_with_neither_is_refused():
    items = read("session,question,answer\ns,,Welcome\ns,Anyone?,\ns,,\n", "a.csv")

    assert problems(items) == ["line 4: The row has neither a question nor an answer."]
    assert said(items[-1]) == [("assistant", "Welcome"), ("user", "Anyone?")]


def test_columns_that_are_not_read_are_named(import_table):
    outcome = import_table("flags,instruction,intent,response\nB,Cancel it,cancel,Done.\n")

    assert "Columns that were not read: 'flags', 'intent'." in outcome.report


@pytest.mark.parametrize(
    ("header", "options", "cause"),
    [
        ("Ref,Enquiry,Outcome", [], "or both a question and an answer column"),
        ("question,answer,response", [], "The answer could be in any of 'answer', 'response'."),
        ("question,answer,note", ["--column", "user_id=Client"], "has no column 'Client'"),
    ],
)
def test_an_unclear_table_is_refused_with_its_columns_and_the_flag(import_table, header, options, cause):
    [problem] = import_table(f"Chats, March\n{header}\n1,Is it open?,Yes.\n", *options).problems

    assert cause in problem
    assert f"Its columns are {', '.join(map(repr, header.split(',')))}." in problem
    assert "--column question=NAME" in problem
    assert not Conversation.objects.exists()


def test_the_flag_names_columns_and_can_leave_one_unread(import_table):
    flags = ["--column", "question=enquiry", "--column", "answer=Outcome", "--column", "user_id="]
    import_table("Outcome;Enquiry;user\nYes.;Is it open?;staff\n", *flags)

    assert list(transcripts().values()) == [["Is it open?", "Yes."]]
    assert Conversation.objects.get().user_id == "u"


@pytest.mark.parametrize(
    ("flags", "cause"),
    [
        (["Enquiry"], "Write FIELD=NAME"),
        (["quest=Enquiry"], "no field 'quest'"),
        (["question=A", "answer=A"], "only one field"),
        (["question=A", "question=B"], "Only one column"),
        (["question=A", "content=B"], "cannot mix"),
    ],
)
def test_a_mapping_that_makes_no_sense_is_refused(flags, cause):
    with pytest.raises(CommandError, match=cause):
        call_command("import_conversations", "a.csv", *(f"--column={flag}" for flag in flags))


@pytest.mark.parametrize("delimiter", ",;\t")
def test_a_log_with_no_header_has_numbered_columns_and_keeps_its_first_row(import_table, delimiter):
    table = 'Open?|"Yes.\nCome in."|2026-03-14 09:00:00\nLate?|No.|2026-03-14 09:05:00\n'.replace(
        "|", delimiter
    )

    [problem] = import_table(table).problems
    import_table(table, "--column", "question=Column 1", "--column", "answer=Column 2")

    assert "Its columns are 'Column 1', 'Column 2', 'Column 3'." in problem
    assert sorted(transcripts().values()) == [["Late?", "No."], ["Open?", "Yes.\nCome in."]]
    assert {each.created_at.date().isoformat() for each in Conversation.objects.all()} == {"2026-03-14"}


def test_a_send_time_column_dates_the_row():
    [found] = read("send_time,question,reply\n2026-03-14 09:00,Is it open?,Yes.\n", "a.csv")

    assert found.fields["messages"][0]["created_at"].day == 14
