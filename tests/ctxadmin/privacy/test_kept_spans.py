"""What waits for the rest of its trace obeys export, erasure and retention."""

import json
import time

import pytest
from django.core.management import call_command

from conversations.models import Conversation, Feedback, KeptSpan
from ctxadmin.privacy import erasure, retention
from tests.conversations.transfer.files import import_path
from tests.support.people import signed_in_as
from tests.support.spans import export, log_export, model_span, span
from tests.support.stored import tables_holding

SAID, COMMENT, TAG = "XQZVJ said", "XQZVJ comment", "XQZVJ@example.com"


@pytest.fixture
def root(api):
    """Of a trace of Kim's that has a message and a score, and no call yet."""
    root = span({"user.id": "kim", "ctxadmin.tags": f"email:{TAG}"})
    call = model_span(traceId=root["traceId"], parentSpanId=root["spanId"])
    score = {"name": "thumbs", "score.value": 0, "explanation": COMMENT}
    score = {f"gen_ai.evaluation.{name}": value for name, value in score.items()}
    api.post("/v1/traces", export("shop", root, span({"user.id": "lee"})))
    api.post("/v1/logs", log_export("shop", call, "gen_ai.user.message", {"content": SAID}))
    api.post("/v1/logs", log_export("shop", call, "gen_ai.evaluation.result", score))
    return root


def exported(folder, user):
    call_command("export_conversations", path := folder / "export.jsonl", "--user", user)
    return path


def test_a_users_export_has_it_and_an_import_leaves_it_out(root, tmp_path):
    assert "XQZVJ" not in exported(tmp_path, "lee").read_text()
    text = (path := exported(tmp_path, "kim")).read_text()
    assert [each in text for each in (SAID, COMMENT, TAG, "lee")] == [True, True, True, False]

    outcome = import_path(path)
    assert (outcome.failed, "was left out" in outcome.report, Conversation.objects.count()) == (
        False,
        True,
        0,
    )


def test_of_a_trace_that_served_several_users_only_their_own_spans_are_exported(api, root, tmp_path):
    other = span({"user.id": "max"}, traceId=root["traceId"], parentSpanId=root["spanId"])
    api.post("/v1/traces", export("shop", other))
    [only] = json.loads(exported(tmp_path, "kim").read_text())["ctxadmin"]["recent_traces"]["spans"]
    assert only["key"].endswith(root["spanId"])
    assert "XQZVJ" not in exported(tmp_path, "max").read_text()


def test_the_privacy_page_counts_it_and_erasure_removes_it(root):
    assert "Recent spans" in signed_in_as("operator").get("/privacy/?user=kim").text
    erasure.erase("kim", actor="test", how="test")
    assert (tables_holding("XQZVJ"), Feedback.objects.count(), KeptSpan.objects.get().user_id) == (
        set(),
        0,
        "lee",
    )


def test_retention_removes_an_old_span_that_has_only_just_come(api):
    old = span({"user.id": "kim"}, startTimeUnixNano=time.time_ns() - 40 * 86_400 * 10**9)
    api.post("/v1/traces", export("shop", old, span({"user.id": "lee"})))
    retention.apply(30)
    assert KeptSpan.objects.get().user_id == "lee"
