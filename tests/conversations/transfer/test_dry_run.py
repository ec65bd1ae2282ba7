"""`--dry-run`, and the preview on the upload page."""

import gzip

import pytest
from django.core.files.uploadedfile import SimpleUploadedFile
from django.db import connection
from django.test.utils import CaptureQueriesContext
from django.urls import reverse
from django.utils import timezone

from conversations.formats.files import Options
from conversations.models import App, Conversation, Upload, UploadChunk
from conversations.transfer import erasure, uploads
from costs.models import Alert, Budget, Charge
from tests.conversations.recording.bots import Chat, call, calls_of, numbered
from tests.conversations.transfer.files import billed, chat, import_path, jsonl, transcripts
from tests.conversations.transfer.test_uploads import upload
from tests.support.people import signed_in_as
from tests.support.stored import tables, tables_holding

pytestmark = pytest.mark.django_db

UNCLEAR = "Ref,Enquiry,Outcome\n1,Is it <b>open</b>?,Yes it is.\n"


@pytest.fixture
def operator():
    return signed_in_as("operator")


def test_a_dry_run_reports_what_the_import_then_does_and_only_reads(api, import_records, tmp_path):
    live = calls_of(numbered(3), session_id="live")
    Chat(api, live[0])
    import_records(chat("Hello", billed("Hi")), chat("Same", "Fine", session_id="same"))
    Budget.objects.create(scope=Budget.Scope.USER, user_id="u", daily_nanos=1)
    records = [
        chat("Hello", billed("Good day", 20)),
        chat("Same", "Fine", session_id="same"),
        chat({"role": "narrator", "content": "?"}),
        *live,
        *live,
        *calls_of(numbered(2), session_id="new", user_id="v", system="You sell tea."),
    ]
    before = tables()

    with CaptureQueriesContext(connection) as queries:
        dry = import_records(*records, options=["--dry-run"])

    assert {query["sql"].split()[0] for query in queries} == {"SELECT"}
    assert tables() == before
    charged = Charge.objects.latest("pk").pk
    real = import_records(*records)
    assert dry.report.splitlines()[:-1] == real.report.splitlines()[:-1]
    assert (dry.problems, dry.failed) == (real.problems, True)
    assert "1 new, 2 grown, 1 unchanged. Messages added: 9. Calls recorded: 4. Refused: 1." in dry.report
    assert "kept as earlier versions: 1." in dry.report
    assert f"Charges added: {Charge.objects.filter(pk__gt=charged).count()}." in dry.report
    assert Alert.objects.exists()


def test_a_dry_run_of_two_files_counts_what_they_share_once(tmp_path):
    (path := tmp_path / "a.jsonl").write_text(jsonl(chat("Hello", billed("Hi"))))

    report = import_path(path, path, "--dry-run").report

    assert [line.strip() for line in report.splitlines() if "Cost" in line] == [
        "Charges added: 1. Cost: $0.00045.",
        "Charges added: 0. Cost: $0.00.",
    ]


def test_a_dry_run_knows_a_call_that_was_recorded_for_another_user(api, import_records):
    Chat(api, live := call(["Hello"], "Hi"))

    assert "Charges added: 0." in import_records(live | {"user_id": "v"}, options=["--dry-run"]).report


def test_a_dry_run_adds_no_messages_for_an_app_that_keeps_usage_only(import_records):
    App.configure("quiet", usage_only=True)

    report = import_records(chat("Hello", billed("Hi"), app="quiet"), options=["--dry-run"]).report

    assert "Messages added: 0." in report
    assert "Charges added: 1." in report


def test_a_previewed_file_is_imported_without_being_uploaded_again(operator, run_jobs):
    report = upload(operator, jsonl(chat("Hello", billed("Hi"))), preview="").url
    run_jobs()
    uploads.discard_leftovers()

    page = operator.get(report).text
    assert "Nothing has been imported yet" in page
    assert "$0.00045" in page
    assert not Conversation.objects.exists()

    operator.post(report)
    run_jobs()

    assert transcripts() == {"s": ["Hello", "Hi"]}
    assert not UploadChunk.objects.exists()
    assert "no longer waiting" in operator.post(report, follow=True).text


def test_unclear_columns_are_shown_with_a_guess_that_can_be_changed(operator, run_jobs):
    report = upload(operator, UNCLEAR, "a.csv").url
    run_jobs()

    page = operator.get(report)
    assert page.context["form"].sample.fields == ["", "question", "answer"]
    assert "Is it &lt;b&gt;open&lt;/b&gt;?" in page.text
    assert "Choose a question and an answer" in operator.post(report, {"column_1": "question"}).text

    operator.post(
        report, {"column_0": "session_id", "column_1": "answer", "column_2": "question", "user": "u"}
    )
    run_jobs()

    assert transcripts() == {"1": ["Yes it is.", "Is it <b>open</b>?"]}


@pytest.mark.parametrize("ending", ["discarded", "expired", "erased"])
def test_a_preview_that_ends_keeps_none_of_its_text(operator, run_jobs, ending):
    report = upload(operator, "user,question,answer\nc-17,Zanzibar?,Yes.\n", "a.csv", preview="").url
    run_jobs()
    assert "Zanzibar" in operator.get(report).text

    if ending == "discarded":
        operator.post(reverse("transfer:cancel", args=[Upload.objects.get().pk]))
    elif ending == "expired":
        Upload.objects.update(kept_until=timezone.now())
        uploads.discard_leftovers()
    else:
        erasure.stop_uploads_naming("c-17")

    assert not tables_holding("Zanzibar")
    assert "no longer waiting" in operator.post(report, follow=True).text


def test_an_erasure_finds_its_user_in_a_packed_file_that_is_waiting():
    packed = gzip.compress(jsonl(chat("Hello", user_id="c-17")).encode())
    uploads.receive(SimpleUploadedFile("a.jsonl.gz", packed), Options(), "ana", is_preview=True)

    assert [erasure.stop_uploads_naming(user_id) for user_id in ("c-1", "c-17")] == [0, 1]
    assert not UploadChunk.objects.exists()
