"""Feedback by the API and from tracers."""

from datetime import timedelta

import pytest
import time_machine
from django.utils import timezone

from conversations.models import Feedback
from conversations.recording.tasks import attach_waiting_scores
from ctxadmin.models import ApiKey
from tests.conversations.recording.bots import Chat, calls_of, numbered
from tests.conversations.review.chats import flags, post, sessions_with
from tests.support.spans import attributes, export, log_export, model_span, span

EVENT = "gen_ai.evaluation.result"
LABELS = {"user.id": "u", "session.id": "s"}


def score(api, pk, value, **fields):
    return api.post(f"/conversations/{pk}/feedback", {"score": value, **fields})


def evaluation(value=0, name="thumbs", **more):
    return {"gen_ai.evaluation.name": name, "gen_ai.evaluation.score.value": value, **more}


@pytest.fixture
def send(client, api_key):
    def send(body):
        path = "/v1/logs" if "resourceLogs" in body else "/v1/traces"
        answer = client.post(path, body, "application/json", headers={"Authorization": f"Bearer {api_key}"})
        assert answer.status_code == 200
        return answer.json().get("partialSuccess", {}).get("errorMessage", "")

    return send


def test_a_bad_score_points_at_the_response_it_names_or_else_the_latest(api):
    calls = calls_of(numbered(3))
    chat = Chat(api, *calls)
    score(api, chat.id, 0.2, name="thumbs", response_id=calls[0]["response"]["id"])
    score(api, chat.id, 0)
    score(api, chat.id, 0.5, name="stars")
    assert flags(api, chat.id) == [("bad_feedback", "", 5), ("bad_feedback", "thumbs", 1)]


def test_a_changed_mind_takes_the_flag_away_and_a_retry_adds_nothing(api):
    pk = post(api, numbered(1))
    score(api, pk, 0), score(api, pk, 0)
    assert sessions_with(api, "bad_feedback") == ["s"]
    score(api, pk, 1)
    assert sessions_with(api, "bad_feedback") == []
    assert [each["score"] for each in api.get(f"/conversations/{pk}/feedback").json()["items"]] == [1, 0]


def test_a_score_may_come_before_its_call(api):
    first, second = calls_of(numbered(2))
    chat = Chat(api, first)
    assert (
        "No call with that"
        in score(api, chat.id, 0, response_id=second["response"]["id"]).json()["warnings"][0]
    )
    assert flags(api, chat.id) == [("bad_feedback", "", None)]
    chat.send(second)
    assert flags(api, chat.id) == [("bad_feedback", "", 3)]


@pytest.mark.parametrize("value", [5, -0.1, "bad", None])
def test_a_score_outside_0_to_1_is_refused(api, value):
    assert score(api, post(api, numbered(1)), value).status_code == 422


def test_a_key_that_may_only_record_can_send_it_and_not_read_it(api, client):
    path = f"/api/v1/conversations/{post(api, numbered(1))}/feedback"
    ApiKey.objects.update(scope="record")
    assert api.post(path.removeprefix("/api/v1"), {"score": 0}).status_code == 201
    assert api.get(path.removeprefix("/api/v1")).status_code == 403


def test_an_app_that_keeps_usage_only_keeps_no_comment(api):
    api.put("/apps/shop", {"usage_only": True})
    answer = score(api, post(api, [], app="shop"), 0, comment="My name is Kim").json()
    assert (answer["comment"], Feedback.objects.get().comment) == ("", "")
    assert "usage only" in answer["warnings"][0]


@pytest.mark.parametrize("form", ["event", "log", "child span", "on the trace's root"])
def test_a_tracer_s_score_reaches_its_reply(api, send, form):
    root = span(LABELS)
    call = model_span(values=LABELS, traceId=root["traceId"], parentSpanId=root["spanId"])
    if form == "event":
        call["events"] = [{"name": EVENT, "attributes": attributes(evaluation())}]
    send(export("shop", call, root))
    if form == "child span":
        send(export("shop", span(evaluation(), traceId=call["traceId"], parentSpanId=call["spanId"])))
    elif form != "event":
        assert send(log_export("shop", call if form == "log" else root, EVENT, evaluation())) == ""
    assert flags(api, Feedback.objects.get().conversation_id) == [("bad_feedback", "thumbs", 1)]


def test_a_tracer_s_score_waits_for_its_call_but_not_for_ever(api, send):
    call = model_span(values=LABELS)
    assert "before its call" in send(log_export("shop", call, EVENT, evaluation()))
    send(log_export("shop", span({}), EVENT, evaluation()))
    send(export("shop", call))
    attach_waiting_scores()
    assert (sessions_with(api, "bad_feedback"), Feedback.objects.count()) == (["s"], 2)
    with time_machine.travel(timezone.now() + timedelta(hours=7)):
        attach_waiting_scores()
    assert Feedback.objects.count() == 1


def test_a_score_follows_its_call_to_the_user_that_a_late_span_names(api, send):
    root = span(LABELS)
    events = [{"name": EVENT, "attributes": attributes(evaluation())}]
    send(export("shop", model_span(traceId=root["traceId"], parentSpanId=root["spanId"], events=events)))
    send(export("shop", root))
    attach_waiting_scores()
    assert sessions_with(api, "bad_feedback") == ["s"]


@pytest.mark.parametrize(
    ("fields", "stored"),
    [
        (evaluation(0, "toxicity"), [1]),
        (evaluation(4, **{"gen_ai.evaluation.score.label": "Fail"}), [0]),
        (evaluation(4), []),
    ],
)
def test_a_scale_that_is_not_ours_is_converted_or_reported(send, fields, stored):
    call = model_span(values=LABELS, events=[{"name": EVENT, "attributes": attributes(fields)}])
    assert ("was left out" in send(export("shop", call))) == (not stored)
    assert list(Feedback.objects.values_list("score", flat=True)) == stored
