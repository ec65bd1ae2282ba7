"""A trace that arrives in several batches."""

import threading
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing
from datetime import timedelta
from itertools import permutations

import pytest
from django.db import connection
from django.db.models import Sum
from django.test.utils import CaptureQueriesContext
from django.utils import timezone

from conversations.deletion import delete_conversations
from conversations.formats.otlp.receipts import Reason
from conversations.models import Conversation, Exchange, KeptSpan, Message
from conversations.recording import kept_spans
from costs.models import Alert, Budget, Charge, DailySpend
from ctxadmin.privacy import erasure
from tests.conversations.recording.otlp.spans import chat, log, receive, send_logs, under
from tests.conversations.recording.otlp.test_receiving import NANOS, llm, span

KIM = {"user.id": "kim", "session.id": "s"}


def transcripts():
    return {
        (each.user_id, each.session_id): [message.content for message in each.messages.order_by("position")]
        for each in Conversation.objects.all()
    }


def spend():
    return dict(
        DailySpend.objects.values_list("user_id").annotate(total=Sum("cost_nanos")).filter(total__gt=0)
    )


@pytest.mark.parametrize("order", list(permutations(range(4)))[::2], ids=str)
def test_labels_reach_a_call_in_whatever_order_its_ancestors_come(db, order):
    handler = span({"user.id": "kim", "ctxadmin.tags": "tenant:acme"}) | {"parentSpanId": "ab" * 8}
    session = under(handler, span({"session.id": "s"}))
    step = under(session, span({}))
    spans = [under(step, chat("Hi", "Hello.")), step, session, handler]
    for index in order:
        receive(spans[index])

    conversation, charge = Conversation.objects.get(), Charge.objects.get()
    assert (transcripts(), spend()) == ({("kim", "s"): ["Hi", "Hello."]}, {"kim": NANOS})
    assert (charge.tags, charge.conversation_id) == ({"tenant": "acme"}, conversation.pk)
    assert (conversation.tags.by_key(), conversation.cost_nanos) == ({"tenant": ["acme"]}, NANOS)
    assert conversation.exchanges.get().latency_ms == 1500


def test_a_late_user_is_alerted_on_their_budget(db):
    Budget.objects.create(scope=Budget.Scope.USER, user_id="kim", daily_nanos=NANOS // 2)
    parent, now = span(KIM), str(int(timezone.now().timestamp()) * 10**9)
    receive(under(parent, chat("Hi", "Hello.")) | {"startTimeUnixNano": now, "endTimeUnixNano": now})
    receive(parent)

    assert set(Alert.objects.values_list("user_id", flat=True)) == {"kim"}


def test_two_users_with_one_session_id_each_leave_the_unknown_user_whole(db):
    kim, lee = span({"user.id": "kim"}), span({"user.id": "lee"})
    shared = {"gen_ai.conversation.id": "s"}
    receive(under(kim, chat("I am Kim.", "Hello, Kim.", **shared)))
    receive(under(lee, chat("I am Lee.", "Hello, Lee.", **shared)))
    receive(kim)

    left = Conversation.objects.get(user_id="unknown")
    assert (left.title, left.message_count, left.cost_nanos) == ("I am Lee.", 2, NANOS)
    assert transcripts() == {
        ("kim", "s"): ["I am Kim.", "Hello, Kim."],
        ("unknown", "s"): ["I am Lee.", "Hello, Lee."],
    }
    receive(lee)
    assert transcripts()["lee", "s"] == ["I am Lee.", "Hello, Lee."]
    assert (Message.objects.count(), spend()) == (4, {"kim": NANOS, "lee": NANOS})


@pytest.mark.parametrize("order", [(0, 1), (1, 0)])
def test_turns_that_are_labelled_one_by_one_join_one_conversation(db, order):
    turns, texts = [span(KIM), span(KIM)], ["Hi", "Hello.", "Bye", "Goodbye."]
    receive(under(turns[0], chat(*texts[:2])), under(turns[1], chat(*texts)))
    for index in order:
        receive(turns[index])

    assert transcripts() == {("kim", "s"): texts}
    assert Message.objects.filter(charge__user_id="kim").count() == 2


def test_a_failed_call_moves_with_its_error(db):
    parent = span(KIM)
    failed = chat("Hi", "", **{f"gen_ai.usage.{side}_tokens": None for side in ("input", "output")})
    receive(under(parent, failed) | {"status": {"code": 2, "message": "429 Slow down"}})
    receive(parent)

    assert transcripts() == {("kim", "s"): ["Hi"]}
    assert Exchange.objects.get().error == {"status": 429, "type": "error", "message": "429 Slow down"}


def test_a_call_that_turns_out_to_be_a_tools_leaves_the_transcript(db):
    root = span(KIM)
    tool = under(root, span({"gen_ai.operation.name": "execute_tool", "gen_ai.tool.name": "ask"}))
    expert = under(tool, span({"gen_ai.operation.name": "invoke_agent", "gen_ai.agent.name": "expert"}))
    receive(
        under(root, chat("Hi", "Hello.", **KIM)), under(expert, chat("Hi", "Hello.", "And?", "So.", **KIM))
    )
    receive(expert, tool, root)

    assert transcripts() == {("kim", "s"): ["Hi", "Hello."]}
    assert sorted(Charge.objects.values_list("agent", flat=True)) == ["expert", "main"]


def test_one_trace_that_serves_two_users_does_not_mix_them(db):
    job = span({})
    kim, lee = (under(job, span({"user.id": name})) for name in ("kim", "lee"))
    receive(under(kim, chat("I am Kim.", "Hello.")), kim, under(lee, chat("I am Lee.", "Hi.")))
    assert spend() == {"kim": NANOS, "unknown": NANOS}

    receive(lee, job)
    assert spend() == {"kim": NANOS, "lee": NANOS}


def test_a_span_beside_the_call_may_name_its_user(db):
    root = span({})
    receive(under(root, span(KIM)))
    receive(under(root, chat("Hi", "Hello.")))

    assert spend() == {"kim": NANOS}


def test_a_parent_that_is_recorded_at_the_same_moment_is_not_missed(db, monkeypatch):
    parent, save = span(KIM), kept_spans.save

    def after_the_other_request(*arguments):
        monkeypatch.setattr(kept_spans, "save", save)
        receive(parent)
        return save(*arguments)

    monkeypatch.setattr(kept_spans, "save", after_the_other_request)
    receive(under(parent, chat("Hi", "Hello.")))

    assert transcripts() == {("kim", "s"): ["Hi", "Hello."]}


def test_a_retry_finishes_what_a_crash_left(db, monkeypatch):
    parent = span(KIM)
    receive(under(parent, chat("Hi", "Hello.")))
    with monkeypatch.context() as patch:
        patch.setattr(kept_spans, "save", lambda *arguments: 1 / 0)
        with pytest.raises(ZeroDivisionError):
            receive(parent)
    receive(parent)

    assert (transcripts(), spend()) == ({("kim", "s"): ["Hi", "Hello."]}, {"kim": NANOS})


@pytest.mark.parametrize("order", [None, *permutations(range(3))], ids=str)
def test_a_parent_that_repeats_its_childrens_sum_is_no_call(db, order):
    parent = chat(tokens=400)
    spans = [under(parent, chat(**KIM)), under(parent, chat(**KIM)), parent]
    for batch in [[spans[index]] for index in order] if order else [spans]:
        receive(*batch)

    assert (Charge.objects.count(), spend()) == (2, {"kim": 2 * NANOS})


@pytest.mark.parametrize("order", [None, *permutations(range(3))], ids=str)
def test_two_spans_of_a_call_make_one_charge_with_another_span_between_them(db, order):
    outer = chat("Hi", "Hello.", **KIM, **{"gen_ai.response.id": "chatcmpl-1"}) | {"parentSpanId": "ab" * 8}
    retry = under(outer, span({}))
    spans = [under(retry, chat()), retry, outer]
    for batch in [[spans[index]] for index in order] if order else [spans]:
        receive(*batch)

    assert (transcripts(), spend()) == ({("kim", "s"): ["Hi", "Hello."]}, {"kim": NANOS})


def test_a_call_that_a_tool_makes_inside_another_is_charged_too(db):
    outer = chat(**KIM)
    tool = under(outer, span({"gen_ai.operation.name": "execute_tool"}))
    for each in (under(tool, chat()), tool, outer):
        receive(each)

    assert spend() == {"kim": 2 * NANOS}


def test_the_receipt_counts_a_gap_once_and_then_its_cure(db):
    parent = span(KIM)
    call = under(parent, chat("My secret", "Hello."))
    first, again, cured = receive(call, span({"db.system": "sqlite"})), receive(call), receive(parent)

    assert (first.spans, first.calls, first.ordinary) == (2, 1, 1)
    assert first.reasons == cured.resolved == {Reason.NO_USER: 1, Reason.NO_SESSION: 1}
    assert "gen_ai.input.messages" in first.attributes[Reason.NO_USER]
    assert "secret" not in repr(first) + repr(list(KeptSpan.objects.values()))
    assert (again.calls, again.reasons, cured.reasons) == (0, {}, {})


def test_labelled_calls_and_database_spans_are_not_kept(db):
    receive(llm(), under(span({}), span({"db.system": "sqlite"})) | {"kind": 3}, span({"http.route": "/"}))

    assert (Charge.objects.count(), KeptSpan.objects.count()) == (1, 0)


def test_what_a_trace_has_said_expires_and_its_messages_sooner(api):
    receive(span(KIM))
    send_logs(api, log(chat(), "gen_ai.user.message", {"content": "Hi"}))
    left = []
    for age in (timedelta(minutes=20), timedelta(hours=1), timedelta(hours=7)):
        KeptSpan.objects.update(created_at=timezone.now() - age)
        kept_spans.delete_expired()
        left.append(KeptSpan.objects.count())

    assert left == [2, 1, 0]


def test_erasure_removes_the_traces_that_name_the_user(api):
    parent = span(KIM)
    receive(parent, span({"user.id": "lee"}))
    send_logs(api, log(under(parent, chat()), "gen_ai.user.message", {"content": "Hi"}))
    erasure.erase("kim", actor="test", how="test")

    assert list(KeptSpan.objects.values_list("user_id", flat=True)) == ["lee"]


def test_a_late_label_does_not_bring_back_a_deleted_conversation(db):
    parent = span(KIM)
    receive(under(parent, chat("Hi", "Hello.")))
    delete_conversations(Conversation.objects.all())
    receive(parent)

    assert (transcripts(), spend()) == ({}, {"kim": NANOS})


def test_labelled_calls_cost_one_query_more_than_the_writers_own(db):
    with CaptureQueriesContext(connection) as queries:
        receive(llm(), llm())

    assert sum("keptspan" in query["sql"] for query in queries) == 1


def test_two_writers_that_each_get_a_part_of_every_trace_agree(transactional_db):
    parents = [span({"user.id": f"user-{number}", "session.id": "s"}) for number in range(6)]
    calls = [under(each, chat(f"I am {number}.", f"Hello, {number}.")) for number, each in enumerate(parents)]
    together = threading.Barrier(2, timeout=30)

    def send(spans):
        with closing(connection):
            for each in spans:
                together.wait()
                receive(each)

    with ThreadPoolExecutor(2) as pool:
        list(pool.map(send, (parents, calls)))

    assert transcripts() == {(f"user-{n}", "s"): [f"I am {n}.", f"Hello, {n}."] for n in range(6)}
    assert spend() == {f"user-{n}": NANOS for n in range(6)}
