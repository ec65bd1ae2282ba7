"""Langfuse's and LangSmith's own scores, as their SDKs post them and as their exports hold them."""

from base64 import b64encode
from datetime import timedelta

import pytest
import time_machine
from django.core.management import call_command
from django.utils import timezone

from conversations.arrivals.tally import tally
from conversations.models import App, Conversation, Feedback, KeptSpan, Upload
from conversations.recording.tasks import attach_waiting_scores
from ctxadmin.models import ApiKey
from tests.conversations.formats.exports.support import SONNET, as_csv, load, zipped
from tests.conversations.recording.bots import numbered, talk
from tests.conversations.review.chats import flags
from tests.conversations.transfer.files import import_path, jsonl
from tests.support.people import signed_in_as
from tests.support.spans import export, model_span, span

pytestmark = pytest.mark.django_db

LABELS = {"user.id": "u", "session.id": "s"}
AT = "2026-12-01T09:00:0{}Z".format


@pytest.fixture
def send(client):
    """Posts as Langfuse's SDKs do, with a key that may only record as the secret key."""
    pair = b64encode(f"pk-lf-1:{ApiKey.issue('bot', 'record')[1]}".encode()).decode()
    return lambda path, body: client.post(
        f"/api/public/{path}", body, "application/json", headers={"Authorization": f"Basic {pair}"}
    )


def flagged(api):
    return [flag[1:] for flag in flags(api, Conversation.objects.get().pk)]


def scores():
    return list(Feedback.objects.order_by("pk").values_list("name", "score"))


@pytest.mark.parametrize("subject", ["trace", "observation", "session"])
@pytest.mark.parametrize("when", ["before its call", "at once", "days later"])
def test_a_posted_score_reaches_its_reply(api, send, subject, when):
    call = model_span(values=LABELS | {"gen_ai.response.id": "msg_1"})
    about = {
        "trace": {"traceId": call["traceId"]},
        "observation": {"traceId": call["traceId"], "observationId": call["spanId"]},
        "session": {"sessionId": "s"},
    }
    score = [{"name": "thumbs", "value": 0.0, "dataType": "BOOLEAN", "comment": "No.", **about[subject]}]
    if when == "before its call":
        send("scores", score)
    assert send("otel/v1/traces", export("shop", call)).json() == {}
    if when == "days later":
        KeptSpan.objects.all().delete()
    if when == "before its call":
        attach_waiting_scores()
    else:
        assert send("scores", score).status_code == 202
    assert (flagged(api), Feedback.objects.get().comment) == ([("thumbs", 1)], "No.")


def test_a_traces_score_waits_for_its_last_main_call(api, send):
    root = span(LABELS)
    under = {"traceId": root["traceId"], "parentSpanId": root["spanId"]}
    send("otel/v1/traces", export("shop", model_span("One", LABELS, **under)))
    send("scores", {"traceId": root["traceId"], "name": "thumbs", "value": 0})
    last, title = (
        model_span("Two", LABELS, **under),
        model_span("Title", {"ctxadmin.agent": "title"}, **under),
    )
    send("otel/v1/traces", export("shop", last, title, root))
    attach_waiting_scores()
    assert Feedback.objects.get().message.content == "assistant: Two"


def test_the_answer_names_each_score_that_was_left_out(send):
    given = [
        {"name": "tone", "value": "Bad"},
        {"name": "toxicity", "value": 1},
        {"name": "stars", "value": 4},
        {"name": "topic", "value": "1"},
        {"name": "note", "value": "good", "dataType": "TEXT"},
        {"name": "run", "value": 1, "traceId": None, "datasetRunId": "r"},
    ]
    answer = send("scores", [{"traceId": "a" * 32, **each} for each in given] + [7])
    assert (answer.status_code, answer.json()["accepted"], answer.json()["rejected"]) == (207, 2, 5)
    assert "'stars' was left out" in answer.json()["errors"][0]["message"]
    assert scores() == [("tone", 0), ("toxicity", 0)]
    assert send("scores", {"traceId": "a", **given[2]}).status_code == 400
    assert send("scores", [{}] * 1001).status_code == 413


def test_an_older_sdks_batch_gives_its_scores_and_no_other_event_is_taken_in_silence(send):
    score = {"id": "1", "type": "score-create", "body": {"traceId": "t", "name": "thumbs", "value": 1}}
    answer = send(
        "ingestion", {"batch": [{"id": "2", "type": "generation-create", "body": {}}, score]}
    ).json()
    assert [[each["id"] for each in answer[name]] for name in ("successes", "errors")] == [["1"], ["2"]]
    assert scores() == [("thumbs", 1)]


def test_a_wrong_secret_key_and_another_of_langfuses_routes_are_refused(client, send):
    wrong = {"Authorization": f"Basic {b64encode(b'pk:sk-lf-1').decode()}"}
    assert client.post("/api/public/scores", [], "application/json", headers=wrong).status_code == 401
    assert send("media", {}).status_code == 404


def test_a_waiting_score_keeps_no_comment_where_its_app_may_keep_usage_only(send):
    App.configure("clinic", usage_only=True)
    send("scores", {"traceId": "t", "name": "thumbs", "value": 0, "comment": "I am ill."})
    assert Feedback.objects.get().comment == ""


def test_a_score_whose_call_never_comes_is_counted(send):
    send("scores", {"traceId": "t", "name": "thumbs", "value": 0})
    with time_machine.travel(timezone.now() + timedelta(hours=7)):
        attach_waiting_scores()
        tally.write()
        assert "call never came" in signed_in_as("operator").get(App(name="").get_absolute_url()).text


def generation(turn):
    *sent, reply = talk(*numbered(turn + 1))
    ids = {"id": f"g{turn}", "traceId": f"t{turn}", "type": "GENERATION", "userId": "u", "sessionId": "s"}
    usage = {"input": 100, "output": 10 + turn}
    return {
        **ids,
        "startTime": AT(turn),
        "model": SONNET,
        "input": sent,
        "output": reply,
        "usageDetails": usage,
    }


def langfuse_score(**fields):
    return {
        "name": "thumbs",
        "value": 0,
        "source": "API",
        "dataType": "NUMERIC",
        "timestamp": AT(5),
        **fields,
    }


GENERATIONS = [generation(0), generation(1)]
BLOB = {"name": "thumbs", "value": 0, "source": "API", "data_type": "BOOLEAN", "string_value": "False"}


@pytest.mark.parametrize(
    ("file", "position"),
    [
        ({"data": [langfuse_score(traceId="t0")]}, 1),
        (
            as_csv([BLOB | {"trace_id": "t0", "observation_id": "g0", "session_id": "", "timestamp": AT(5)}]),
            1,
        ),
        ([langfuse_score(subject={"kind": "observation", "id": "g0", "traceId": "t0"})], 1),
        ([langfuse_score(dataType="BOOLEAN", value=False, subject={"kind": "session", "id": "s"})], 3),
        (
            [{"id": "t0", "timestamp": AT(0), "observations": GENERATIONS[:1], "scores": [langfuse_score()]}],
            1,
        ),
    ],
    ids=["API", "blob storage", "API 3", "a session's", "in its trace"],
)
@pytest.mark.parametrize("is_zipped", [True, False], ids=["zipped with its calls", "after its calls"])
def test_langfuses_exported_score_reaches_its_reply_once(api, file, position, is_zipped):
    if not is_zipped:
        load(GENERATIONS)
    content = zipped({"a": file, "b": GENERATIONS}) if is_zipped else file
    assert "added as feedback: 1." in load(content)
    assert "added as feedback" not in load(content)
    assert flagged(api) == [("thumbs", position)]


def test_the_report_counts_the_scores_that_were_left_out():
    unmapped = langfuse_score(name="topic", traceId="t0", dataType="CATEGORICAL", stringValue="billing")
    report = load([*GENERATIONS, unmapped, langfuse_score(traceId="elsewhere")])
    assert ("'topic' was left out" in report, "whose call is not here" in report, scores()) == (
        True,
        True,
        [],
    )


def test_the_newest_of_a_files_scores_counts_whatever_their_order(api):
    records = [langfuse_score(traceId="t0", value=1, timestamp=AT(9)), langfuse_score(traceId="t0")]
    for _ in range(2):
        load([*GENERATIONS, *records])
    assert (flagged(api), len(scores())) == ([], 2)


def runs(**root):
    sent, reply = talk(*numbered(1))
    metadata = {"user_id": "u", "thread_id": "s", "ls_model_name": SONNET}
    shared = {"trace_id": "r", "start_time": AT(0), "extra": {"metadata": metadata}}
    model = {"inputs": {"messages": [sent]}, "outputs": reply, "prompt_tokens": 100, "completion_tokens": 10}
    return [
        {**shared, "id": "r", "run_type": "chain", **root},
        {**shared, "id": "m", "run_type": "llm", "parent_run_id": "r", **model},
    ]


STATS = {"thumbs": {"n": 2, "avg": 0.25, "values": {}}, "tone": {"n": 1, "avg": None, "values": {"good": 1}}}
FEEDBACK = {"id": "f", "run_id": "r", "trace_id": "r", "key": "thumbs", "score": False, "created_at": AT(5)}


@pytest.mark.parametrize("form", [list, as_csv], ids=["JSON", "CSV"])
def test_langsmiths_averages_are_read_unless_the_feedback_itself_is_there(api, form):
    load(form(runs(feedback_stats=STATS)))
    assert (scores(), flagged(api)) == ([("thumbs", 0.25), ("tone", 1)], [("thumbs", 1)])
    Feedback.objects.all().delete()
    load(zipped({"a": form([FEEDBACK]), "b": form(runs(feedback_stats=STATS))}))
    assert scores() == [("thumbs", 0), ("tone", 1)]


def test_a_dry_run_counts_scores_and_undoing_removes_them(api, tmp_path):
    load(GENERATIONS)
    (path := tmp_path / "scores.jsonl").write_text(jsonl(langfuse_score(traceId="t0")))
    assert "added as feedback: 1." in import_path(path, "--dry-run").report
    assert scores() == []
    for _ in range(2):
        import_path(path)
    left = []
    for upload in Upload.objects.order_by("pk")[1:]:
        call_command("undo_import", upload.pk, "--yes")
        left.append(flagged(api))
    assert left == [[("thumbs", 1)], []]


@pytest.mark.parametrize("cell", ["0.25", " 0.25 ", "0,25"])
def test_a_score_is_read_as_a_spreadsheet_saves_it(cell):
    load(GENERATIONS)
    load(as_csv([langfuse_score(traceId="t0", value=cell)]))
    assert scores() == [("thumbs", 0.25)]
