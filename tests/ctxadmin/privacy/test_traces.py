"""An erased user's words are in no table and no file, by whatever route they came."""

import json
import logging
import threading
from pathlib import Path

import pytest
import time_machine
from django.contrib.sessions.models import Session
from django.core.files.uploadedfile import SimpleUploadedFile
from django.db import connection
from django.utils import timezone

from conversations import deletion
from conversations.formats.files import Options
from conversations.models import Conversation, SyncSource, Upload, UploadChunk
from conversations.search import indexing
from conversations.transfer import erasure as imports
from conversations.transfer import uploads
from costs.models import Charge
from costs.tasks import deliver_alerts
from ctxadmin.models import AuditEntry
from ctxadmin.privacy import erasure, traces
from ctxkit import jobs, slices
from ctxkit.models import Job
from ctxkit.redaction import LogFormatter, without_values
from tests.support.chats import saved_chat
from tests.support.stored import tables_holding

USER, WORD = "zq-customer@example.com", "XQZVJ"


def upload(content, name="chats.jsonl", **options):
    data = content.encode(options.get("encoding") or "utf-8")
    return uploads.receive(SimpleUploadedFile(name, data), Options(**options), "ana")


def record(user_id, text="Hello", **fields):
    return json.dumps({"user_id": user_id, "messages": [{"role": "user", "content": text}], **fields}) + "\n"


def erase(user_id=USER):
    return erasure.erase(user_id, actor="ana", how="test")


def span(text):
    said = json.dumps([{"role": "user", "parts": [{"type": "text", "content": text}]}])
    attributes = {
        "gen_ai.operation.name": "chat",
        "gen_ai.request.model": "claude-sonnet-4-6",
        "gen_ai.input.messages": said,
        "gen_ai.output.messages": said.replace('"user"', '"assistant"'),
        "user.id": USER,
    }
    fields = {
        "traceId": "ab" * 16,
        "spanId": "cd" * 8,
        "startTimeUnixNano": str(int(timezone.now().timestamp() * 1e9)),
        "attributes": [{"key": key, "value": {"stringValue": value}} for key, value in attributes.items()],
    }
    return {"resourceSpans": [{"scopeSpans": [{"spans": [fields]}]}]}


def test_words_planted_by_every_route_are_in_no_table_or_file(
    transactional_db, customer, api, admin_client, claude, run_jobs, settings, tmp_path, monkeypatch
):
    settings.EMAIL_BACKEND, settings.EMAIL_FILE_PATH = (
        "django.core.mail.backends.filebased.EmailBackend",
        tmp_path,
    )
    monkeypatch.setattr(indexing, "CHARACTERS_AT_ONCE", 1000)
    monkeypatch.setitem(jobs.registry, "broken", jobs.Work("broken", jobs.SLOW, lambda job: int(WORD)))
    chat = customer(USER, WORD, turns=4, tags={"customer": WORD}, metadata={"note": WORD})
    url = chat.get_absolute_url()
    request = {"model": "claude-sonnet-4-6", "messages": [{"role": "user", "content": WORD}]}
    posts = {
        "/calls": {
            "user_id": USER,
            "key": WORD,
            "request": request,
            "error": {"status": 400, "message": WORD},
        },
        "/conversations": json.loads(record(USER, WORD * 300, title=WORD, metadata={"note": WORD})),
        "/v1/traces": span(WORD),
        f"/conversations/{chat.pk}/context": {"message": WORD},
    }
    for path, body in posts.items():
        assert api.post(path, body).status_code < 300
    for _ in range(5):
        claude.reply(f"It is {WORD}.")
    assert WORD in admin_client.post(f"{url}try/", {"message": WORD, "strategy": "full"}).text
    admin_client.post(f"{url}probes/ask/?strategies=full")
    admin_client.post("/lab/new/", {"user": USER, "q": WORD, "limit": 1})
    admin_client.get("/conversations/", {"q": WORD, "user": USER})
    admin_client.post(f"/admin/conversations/fact/{chat.facts.get().pk}/delete/", {"post": "yes"})
    bad = [record(USER, created_at=WORD), json.dumps({"user_id": USER, WORD: [1]}) + "\n"]
    upload("".join([record(USER, WORD), *bad]), f"{USER}.jsonl")
    upload(f"role,content,input_tokens\n{WORD},Hi,1\nuser,Hi,it's {WORD}\n", "rows.csv", user=USER)
    SyncSource.objects.create(name="app", problems={str(chat.pk): f"role: not {WORD!r}."})
    jobs.registry["broken"].enqueue("all")
    run_jobs()
    deliver_alerts()
    upload(record(USER, WORD, session_id="waiting"))

    def files_holding(text):
        folders = [tmp_path, Path(settings.DATA_DIR)]
        files = (path for folder in folders for path in folder.rglob("*") if path.is_file())
        return {path.suffix for path in files if text.lower().encode() in path.read_bytes().lower()}

    assert tables_holding(WORD) >= {
        "conversations_probeanswer",
        "conversations_syncsource",
        "conversations_uploadchunk",
        "costs_charge",
        "ctxkit_job",
        "django_admin_log",
    }
    assert ".log" in files_holding(USER)

    erase()
    run_jobs()

    assert tables_holding(WORD) == tables_holding(USER) == set()
    assert files_holding(WORD) == files_holding(USER) == set()
    assert not any("_messages" in session.get_decoded() for session in Session.objects.all())


def test_a_report_keeps_its_lines_and_causes(db, run_jobs):
    saved_chat("Hello", user_id=USER)
    job = upload("session,role,content\ns,Dear Bob,Hi\n1.23457E+17,user,Hi\n", "a.csv", user="other").job
    run_jobs()
    erase()
    job.refresh_from_db()
    assert [(problem["line"], problem["cause"]) for problem in job.result["problems"]] == [
        (2, "role: Input should be 'user', 'assistant' or 'system', not [removed]."),
        (3, "A spreadsheet has rounded the id [removed]. Save that column as text."),
    ]


@pytest.mark.parametrize(
    ("user_id", "content", "encoding"),
    [
        ("用户😀/7", record("用户😀/7"), ""),
        ("a/é", '{"user_id": "a\\/\\u00E9"}', ""),
        ('Jo "J" Müller', 'user,role,content\n"Jo ""J"" Müller",user,Hi\n', "cp1252"),
        ("17", '{"user_id": 17}', "utf-16"),
    ],
)
def test_a_waiting_upload_that_names_the_user_fails_and_says_why(
    db, run_jobs, monkeypatch, admin_client, user_id, content, encoding
):
    monkeypatch.setattr(uploads, "CHUNK_BYTES", 5)
    monkeypatch.setattr(SimpleUploadedFile, "chunks", lambda file, size: iter(lambda: file.read(size), b""))
    theirs = upload(content, encoding=encoding)
    upload(record(f"x{user_id}0"))

    erase(user_id)
    assert not theirs.chunks.exists()
    run_jobs()

    assert [chat.user_id for chat in Conversation.objects.all()] == [f"x{user_id}0"]
    assert imports.STOPPED in admin_client.get(f"/import/{theirs.pk}/").text


def test_an_import_that_is_running_stops_before_the_user_is_erased(transactional_db, monkeypatch):
    upload("".join(record(USER, f"{WORD} {number}", session_id=str(number)) for number in range(5)))
    began, is_stopped, import_file = threading.Event(), threading.Event(), uploads.import_file

    def import_slowly(*arguments):
        began.set()
        assert is_stopped.wait(30)
        return import_file(*arguments)

    def work():
        jobs.run_next(jobs.SLOW)
        connection.close()

    monkeypatch.setattr(uploads, "import_file", import_slowly)
    monkeypatch.setattr(imports, "sleep", lambda seconds: (is_stopped.set(), worker.join()))
    (worker := threading.Thread(target=work)).start()
    assert began.wait(30)
    erase()

    assert not worker.is_alive()
    assert tables_holding(WORD) == set()
    assert (Upload.objects.get().job.error, UploadChunk.objects.count()) == (imports.STOPPED, 0)


@pytest.mark.parametrize("finisher", ["the operator", "a worker"])
@pytest.mark.parametrize("step", [(slices.locks, "pause"), (traces, "remove")], ids=["early", "late"])
def test_an_interrupted_erasure_is_finished(db, run_jobs, monkeypatch, step, finisher):
    monkeypatch.setattr(slices, "MAX_WEIGHT", 5000)
    saved_chat(*({"content": f"{WORD} {n}", "usage": {"input_tokens": 5}} for n in range(12)), user_id=USER)
    Job.objects.create(kind="sync", subject="all", state="failed", error=f"KeyError: {WORD!r}")
    with monkeypatch.context() as patched, pytest.raises(ZeroDivisionError):  # noqa: PT012
        patched.setattr(*step, lambda: 1 / 0)
        erase()
    assert tables_holding(WORD)

    if finisher == "the operator":
        erase()
    else:
        with time_machine.travel(timezone.now() + deletion.RESUME_AFTER):
            while jobs.due(jobs.SLOW).exclude(kind="scrub").exists():
                jobs.run_next(jobs.SLOW)
    assert tables_holding(WORD) == tables_holding(USER) == set()
    assert (Charge.objects.count(), AuditEntry.objects.about(USER).get().actor) == (12, "ana")


@pytest.mark.parametrize(
    ("error", "kept"),
    [
        (f"""The header's {"it's " + WORD!r} is not a time.""", "The header's [removed] is not a time."),
        (f"Cut short: '{WORD} and", "Cut short: [removed]"),
        (f"bad [type=int, input_value={{...{WORD}'}}]\nmore", "bad [type=int, input_value=[removed]\nmore"),
        (f"duplicate key\nDETAIL:  Key (id)=({WORD}\n{WORD}).", "duplicate key\nDETAIL: [removed]"),
    ],
)
def test_an_error_loses_the_values_that_it_quotes(error, kept):
    assert without_values(error) == kept


def test_a_logged_traceback_has_its_lines_and_no_quoted_value():
    [formatter] = [h.formatter for h in logging.getLogger().handlers if isinstance(h.formatter, LogFormatter)]
    try:
        try:
            int(WORD)
        except ValueError:
            WORD.missing()
    except AttributeError as error:
        logged = formatter.formatException((type(error), error, error.__traceback__))
    assert WORD not in logged
    assert "int(WORD)" in logged
    assert "'str' object has no attribute 'missing'" in logged
