from datetime import timedelta

import pytest
from django.core.files.uploadedfile import SimpleUploadedFile
from django.urls import reverse
from django.utils import timezone

from conversations.models import Conversation, Upload, UploadChunk
from conversations.transfer import forms, uploads
from tests.conversations.transfer.files import chat, jsonl, transcripts
from tests.support.people import signed_in_as

pytestmark = pytest.mark.django_db


@pytest.fixture
def operator():
    return signed_in_as("operator")


def upload(client, content, name="chats.jsonl", **options):
    file = SimpleUploadedFile(name, content.encode(options.get("encoding", "utf-8")))
    return client.post(reverse("transfer:index"), {"file": file, **options})


def test_a_worker_imports_the_file_and_then_deletes_its_bytes(operator, run_jobs, monkeypatch, settings):
    settings.FILE_UPLOAD_MAX_MEMORY_SIZE = 0
    monkeypatch.setattr(uploads, "CHUNK_BYTES", 16)
    report = upload(operator, jsonl(chat("订单", "Hi"), chat({"role": "<b>", "content": "?"}))).url
    assert "The import goes on" in operator.get(report).text
    assert UploadChunk.objects.count() > 1

    run_jobs()

    page = operator.get(report).text
    assert transcripts() == {"s": ["订单", "Hi"]}
    assert "Replies with no usage, whose cost is unknown: 1." in page
    assert "not &#x27;&lt;b&gt;&#x27;" in page
    assert not UploadChunk.objects.exists()
    assert "chats.jsonl" in operator.get(reverse("transfer:index")).text


def test_the_options_reach_the_reader(operator, run_jobs):
    table = "role;content;date\nuser;Café;01.02.2026\n"
    upload(operator, table, "a.csv", user="guest", encoding="cp1252", date_order="day-first")
    run_jobs()

    assert list(Conversation.objects.values_list("user_id", "title", "created_at__month")) == [
        ("guest", "Café", 2)
    ]


def test_a_long_list_of_problems_is_cut_and_says_so(operator, run_jobs, monkeypatch):
    monkeypatch.setattr(uploads, "PROBLEMS_KEPT", 2)
    report = upload(operator, "1\n2\n3\n").url
    run_jobs()

    assert "These are the first 2." in operator.get(report).text


@pytest.mark.parametrize(
    ("content", "name", "cause"),
    [
        ("PAR1", "chats.parquet", "Parquet is not read"),
        ("", "a.csv", "is empty"),
        ("a" * 11, "a.csv", "the limit is"),
    ],
)
def test_a_file_that_cannot_be_read_is_refused_at_once(operator, monkeypatch, content, name, cause):
    monkeypatch.setattr(forms, "MAX_UPLOAD_BYTES", 10)

    assert cause in upload(operator, content, name).text
    assert not Upload.objects.exists()


def test_a_stopped_import_keeps_no_bytes(operator, run_jobs):
    upload(operator, jsonl(chat("Hello")))

    page = operator.post(reverse("transfer:cancel", args=[Upload.objects.get().pk]), follow=True).text
    run_jobs()

    assert "stopped early" in page
    assert (UploadChunk.objects.count(), Conversation.objects.count()) == (0, 0)


def test_only_an_upload_that_never_arrived_is_discarded(operator):
    upload(operator, jsonl(chat("Waiting")), "waiting.jsonl")
    for name, hours in [("arriving", 0), ("broken off", 2)]:
        began = timezone.now() - timedelta(hours=hours)
        Upload.objects.create(name=name, size=1, created_at=began).chunks.create(data=b"x")

    uploads.discard_leftovers()

    assert set(UploadChunk.objects.values_list("upload__name", flat=True)) == {"waiting.jsonl", "arriving"}


def test_a_viewer_cannot_import():
    assert upload(signed_in_as("viewer"), jsonl(chat("Hello"))).status_code == 403
